-- Cancellations and answers that reached another process than the one that runs their call.
CREATE TABLE messages (address TEXT NOT NULL, body BLOB NOT NULL, expires DOUBLE PRECISION NOT NULL);
CREATE INDEX messages_address ON messages (address);
CREATE INDEX messages_expires ON messages (expires);
