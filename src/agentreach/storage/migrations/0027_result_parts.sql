-- The parts of a large sealed value of `results`, whose own column then holds only the `id`.
CREATE TABLE result_parts (
    id BLOB NOT NULL,
    number BIGINT NOT NULL,
    scope TEXT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    part BLOB NOT NULL,
    PRIMARY KEY (id, number)
);
CREATE INDEX result_parts_expires ON result_parts (expires);
