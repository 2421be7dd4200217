-- What a result was made from, sealed like its data. One tool's own result that no mask applied to has NULL.
ALTER TABLE results ADD COLUMN provenance BLOB;
