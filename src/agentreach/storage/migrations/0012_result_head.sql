-- The start of a result's JSON, as it is. Escaped within `detail`, it took a fifth more room and a second encoding.
ALTER TABLE audit ADD COLUMN head BLOB;
