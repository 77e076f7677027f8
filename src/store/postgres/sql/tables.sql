-- The tables of format 1. Times are milliseconds since 1970.

CREATE TABLE ttl_format (version integer PRIMARY KEY);
INSERT INTO ttl_format VALUES (1);

-- A row with no version only locks an absent key, and never outlives its transaction.
CREATE TABLE ttl_entries (
    version bigint,
    deadline bigint,
    size bigint,
    claim bigint,
    claimed_until bigint,
    id bytea PRIMARY KEY,
    long_key bytea,
    attributes bytea,
    tags bytea[],
    stream bytea,
    value bytea,
    envelope bytea
) WITH (fillfactor = 90, autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);
CREATE INDEX ttl_entries_due ON ttl_entries (deadline, id) WHERE deadline IS NOT NULL;
CREATE INDEX ttl_entries_stream ON ttl_entries (stream) WHERE stream IS NOT NULL;

CREATE TABLE ttl_tags (tag bytea, id bytea, PRIMARY KEY (tag, id))
    WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE TABLE ttl_streams (id bytea PRIMARY KEY, size bigint NOT NULL);

CREATE TABLE ttl_chunks (stream bytea, start bigint, data bytea NOT NULL, PRIMARY KEY (stream, start));
ALTER TABLE ttl_chunks ALTER data SET STORAGE EXTERNAL;

-- A stream stays while an entry or a running hold names it. Holds are added, never extended, so
-- that the writers of two copies do not wait for each other.
CREATE TABLE ttl_holds (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    until bigint NOT NULL,
    stream bytea NOT NULL
);
CREATE INDEX ttl_holds_until ON ttl_holds (until);
CREATE INDEX ttl_holds_stream ON ttl_holds (stream, until);

CREATE TABLE ttl_log (
    one boolean PRIMARY KEY DEFAULT true CHECK (one),
    id bigint NOT NULL,
    first bigint NOT NULL DEFAULT 0,
    next bigint NOT NULL DEFAULT 0,
    events bigint NOT NULL DEFAULT 0,
    bytes bigint NOT NULL DEFAULT 0,
    settings bytea
);
INSERT INTO ttl_log (id) VALUES (hashtextextended(gen_random_uuid()::text, 0));

CREATE TABLE ttl_events (
    number bigint PRIMARY KEY,
    logged_at bigint NOT NULL,
    deadline bigint NOT NULL,
    size bigint GENERATED ALWAYS AS (length(key) + coalesce(length(value), 0)) STORED,
    key bytea NOT NULL,
    value bytea
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);

CREATE TABLE ttl_groups (id bytea PRIMARY KEY, name bytea NOT NULL, next bigint NOT NULL);

CREATE TABLE ttl_leases (
    number bigint,
    until bigint,
    attempt integer NOT NULL,
    group_id bytea REFERENCES ttl_groups ON DELETE CASCADE,
    PRIMARY KEY (group_id, number)
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);
-- Partial, or a plan made on an empty table would search it for a number, through all of the group's leases.
CREATE INDEX ttl_leases_until ON ttl_leases (group_id, until, number) WHERE until IS NOT NULL;

-- The one place that reads the clock. now() would give the start of the transaction.
CREATE FUNCTION ttl_now() RETURNS bigint LANGUAGE sql VOLATILE
    RETURN floor(date_part('epoch', clock_timestamp()) * 1000)::bigint;
