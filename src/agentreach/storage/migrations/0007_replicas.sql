-- One row. `proof` is sealed with the store's key, so that another key is noticed at start. `secret` is that key, where
-- it has no other home.
CREATE TABLE store_key (id BIGINT PRIMARY KEY, proof BLOB NOT NULL, secret TEXT);

CREATE TABLE peers (process TEXT PRIMARY KEY, serving BIGINT NOT NULL, redis BIGINT NOT NULL);

CREATE TABLE slots (seq SERIAL, queue TEXT NOT NULL, process TEXT NOT NULL, ticket BIGINT NOT NULL);
CREATE INDEX slots_queue ON slots (queue, seq);
