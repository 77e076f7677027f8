-- Pages of keys. Each starts at the id `low`.

CREATE TYPE ttl_listed AS (id bytea, long_key bytea, deadline bigint, now bigint);

CREATE FUNCTION ttl_keys(low bytea, high bytea, prefix bytea, page integer)
RETURNS SETOF ttl_listed LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT id, long_key, deadline, NULL::bigint FROM ttl_entries
    WHERE id BETWEEN low AND high AND substr(coalesce(long_key, id), 1, length(prefix)) = prefix
    ORDER BY id LIMIT page;
END $$;

CREATE FUNCTION ttl_tagged(low bytea, wanted bytea, page integer)
RETURNS SETOF ttl_listed LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT t.id, e.long_key, e.deadline, NULL::bigint
    FROM ttl_tags t, LATERAL (SELECT * FROM ttl_entries WHERE id = t.id LIMIT 1) e
    WHERE t.tag = wanted AND t.id >= low
    ORDER BY t.id LIMIT page;
END $$;

-- What is due by `cutoff`, or by now if that is earlier, except what `claimant` has claimed.
CREATE FUNCTION ttl_due(low_deadline bigint, low bytea, cutoff bigint, claimant bigint, page integer)
RETURNS SETOF ttl_listed LANGUAGE plpgsql AS $$
BEGIN
    cutoff := least(cutoff, ttl_now());
    RETURN QUERY
    SELECT id, long_key, deadline, cutoff FROM ttl_entries
    WHERE (deadline, id) >= (low_deadline, low) AND deadline <= cutoff
        AND claim IS DISTINCT FROM claimant
    ORDER BY deadline, id LIMIT page;
END $$;

-- As ttl_due, but takes only what no other sweeper is working on, and claims it for five seconds.
CREATE FUNCTION ttl_claim(low_deadline bigint, low bytea, cutoff bigint, claimant bigint, page integer)
RETURNS SETOF ttl_listed LANGUAGE plpgsql AS $$
DECLARE
    moment bigint := ttl_now();
BEGIN
    RETURN QUERY
    WITH claimed AS (
        UPDATE ttl_entries SET claim = claimant, claimed_until = moment + 5000
        WHERE id = ANY (ARRAY(
            SELECT id FROM ttl_entries
            WHERE (deadline, id) >= (low_deadline, low) AND deadline <= cutoff
                AND coalesce(claimed_until, 0) <= moment
            ORDER BY deadline, id LIMIT page FOR UPDATE SKIP LOCKED
        ))
        RETURNING id, long_key, deadline
    )
    SELECT id, long_key, deadline, cutoff FROM claimed ORDER BY deadline, id;
END $$;
