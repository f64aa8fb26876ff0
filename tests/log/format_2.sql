-- The schema of a log of format 2 in PostgreSQL.
CREATE TABLE log (identity TEXT NOT NULL, columns TEXT NOT NULL);
CREATE TABLE streams (id BIGINT PRIMARY KEY, time DOUBLE PRECISION NOT NULL);
CREATE TABLE action_sets (
    id BIGINT PRIMARY KEY, digest TEXT NOT NULL UNIQUE, definition TEXT NOT NULL);
CREATE TABLE events (
    number BIGINT PRIMARY KEY, time DOUBLE PRECISION NOT NULL, kind TEXT NOT NULL, decision BIGINT,
    data TEXT, context TEXT, action_set BIGINT REFERENCES action_sets, position TEXT,
    value DOUBLE PRECISION, doubtful INTEGER, propensity DOUBLE PRECISION, theta TEXT,
    chances TEXT, key TEXT, token TEXT);
CREATE UNIQUE INDEX asks ON events (decision) WHERE kind = 'ask';
CREATE TABLE checkpoints (
    name TEXT NOT NULL, part INTEGER NOT NULL, number BIGINT NOT NULL, content BYTEA NOT NULL,
    PRIMARY KEY (name, part));
ALTER TABLE checkpoints ALTER content SET STORAGE EXTERNAL;
CREATE TABLE format AS SELECT 2 AS version;
CREATE FUNCTION forget_checkpoints() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT AS 'BEGIN DELETE FROM checkpoints;
    UPDATE log SET identity = md5(random()::text); RETURN NULL; END';
CREATE TRIGGER on_change AFTER UPDATE OR DELETE OR TRUNCATE ON events
    EXECUTE FUNCTION forget_checkpoints();
