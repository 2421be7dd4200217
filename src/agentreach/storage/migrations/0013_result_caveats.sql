-- A result's caveats, sealed like its data. A result without any has NULL.
ALTER TABLE results ADD COLUMN caveats BLOB;
