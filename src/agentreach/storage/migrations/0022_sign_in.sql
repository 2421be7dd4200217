-- For a login by company sign-in, the encrypted claims of its ID token. Its key_hash is empty.
ALTER TABLE logins ADD COLUMN claims BLOB;
