-- The event log. A STABLE function sees all tables at one instant.

-- An event, or with no number the end of an answer.
CREATE TYPE ttl_logged AS (
    number bigint, logged_at bigint, deadline bigint, key bytea, value bytea, attempt integer,
    next bigint, lost bigint, more boolean
);

CREATE FUNCTION ttl_status() RETURNS TABLE (
    id bigint, first bigint, next bigint, events bigint, bytes bigint, settings bytea, now bigint,
    names bytea[], positions bigint[], leases bigint[]
) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT l.id, l.first, l.next, l.events, l.bytes, l.settings, ttl_now(),
        ARRAY(SELECT g.name FROM ttl_groups g ORDER BY g.id),
        ARRAY(SELECT g.next FROM ttl_groups g ORDER BY g.id),
        ARRAY(SELECT (SELECT count(*) FROM ttl_leases WHERE group_id = g.id)
            FROM ttl_groups g ORDER BY g.id)
    FROM ttl_log l WHERE one;
END $$;

CREATE FUNCTION ttl_configure(new_settings bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE ttl_log SET settings = new_settings WHERE one AND settings IS DISTINCT FROM new_settings;
END $$;

CREATE FUNCTION ttl_page(low bigint, prefix bytea, max_events bigint, max_bytes bigint)
RETURNS SETOF ttl_logged LANGUAGE plpgsql STABLE AS $$
DECLARE
    log_end bigint := (SELECT next FROM ttl_log WHERE one);
    event record;
    seen integer := 0;
    ending ttl_logged;
BEGIN
    ending.next := log_end;
    FOR event IN SELECT * FROM ttl_events WHERE number >= low ORDER BY number LOOP
        seen := seen + 1;
        IF substr(event.key, 1, length(prefix)) = prefix THEN
            RETURN NEXT (event.number, event.logged_at, event.deadline, event.key, event.value,
                1, NULL, NULL, NULL)::ttl_logged;
            max_events := max_events - 1;
            max_bytes := max_bytes - event.size;
        END IF;
        IF max_events <= 0 OR max_bytes <= 0 OR seen = 4096 THEN
            ending.next := event.number + 1;
            EXIT;
        END IF;
    END LOOP;
    ending.lost := greatest(ending.next - low - seen, 0);
    ending.more := ending.next < log_end;
    RETURN NEXT ending;
END $$;

CREATE FUNCTION ttl_join(joined bytea, group_name bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- The lock keeps a trim from dropping what the new group starts with.
    INSERT INTO ttl_groups SELECT joined, group_name, first FROM ttl_log WHERE one FOR SHARE
    ON CONFLICT DO NOTHING;
END $$;

-- Leases the group's next event for holds[1]. Gives no row if there is no such group.
CREATE FUNCTION ttl_lease_next(asker bytea, prefix bytea, holds bigint[])
RETURNS SETOF ttl_logged LANGUAGE plpgsql AS $$
DECLARE
    low bigint := (SELECT next FROM ttl_groups WHERE id = asker);
    answer ttl_logged;
BEGIN
    -- Members poll, so one that finds nothing must lock and write nothing.
    IF low >= (SELECT next FROM ttl_log WHERE one) THEN
        RETURN NEXT answer;
        RETURN;
    END IF;
    SELECT next INTO low FROM ttl_groups WHERE id = asker FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    FOR answer IN SELECT * FROM ttl_page(low, prefix, 1, 1) LOOP
        IF answer.number IS NULL THEN
            UPDATE ttl_groups SET next = answer.next WHERE id = asker;
        ELSE
            INSERT INTO ttl_leases VALUES (answer.number, ttl_now() + holds[1], 1, asker);
        END IF;
        RETURN NEXT answer;
    END LOOP;
END $$;

-- Leases the event whose lease lapsed first, for holds[attempt] or else the last of them.
CREATE FUNCTION ttl_lease_again(asker bytea, holds bigint[])
RETURNS SETOF ttl_logged LANGUAGE plpgsql AS $$
DECLARE
    moment bigint := ttl_now();
    lapsed record;
    answer ttl_logged;
    ending ttl_logged;
BEGIN
    IF NOT EXISTS (SELECT FROM ttl_groups WHERE id = asker) THEN
        RETURN;
    END IF;
    ending.lost := 0;
    LOOP
        SELECT number, attempt + 1 AS attempt INTO lapsed FROM ttl_leases
        WHERE group_id = asker AND until <= moment
        ORDER BY until, number LIMIT 1 FOR UPDATE SKIP LOCKED;
        EXIT WHEN NOT FOUND;
        SELECT number, logged_at, deadline, key, value, lapsed.attempt INTO answer
        FROM ttl_events WHERE number = lapsed.number;
        IF FOUND THEN
            UPDATE ttl_leases SET attempt = lapsed.attempt,
                until = moment + holds[least(lapsed.attempt, cardinality(holds))]
            WHERE group_id = asker AND number = lapsed.number;
            RETURN NEXT answer;
            EXIT;
        END IF;
        DELETE FROM ttl_leases WHERE group_id = asker AND number = lapsed.number;
        ending.lost := ending.lost + 1;
        ending.more := ending.lost = 1024;
        EXIT WHEN ending.more;
    END LOOP;
    RETURN NEXT ending;
END $$;

CREATE FUNCTION ttl_ack(asker bytea, acked bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ttl_leases WHERE group_id = asker AND number = acked;
END $$;

CREATE FUNCTION ttl_delete_group(deleted bytea) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ttl_groups WHERE id = deleted;
    RETURN FOUND;
END $$;

CREATE FUNCTION ttl_trim(
    below bigint, logged_before bigint, spare_needed boolean, max_events bigint, max_bytes bigint,
    OUT dropped bigint, OUT dropped_bytes bigint
) LANGUAGE plpgsql AS $$
DECLARE
    event record;
    is_locked boolean;
    low bigint := 0;
    highest bigint;
BEGIN
    dropped := 0;
    dropped_bytes := 0;
    -- The first round only finds where to start, so that no commit waits while leased events are passed over.
    FOREACH is_locked IN ARRAY ARRAY[false, true] LOOP
        PERFORM FROM ttl_log WHERE one AND is_locked FOR UPDATE;
        -- The positions are read before the leases, so an event that is being leased is in one of them.
        IF spare_needed THEN
            below := least(below, (SELECT min(next) FROM ttl_groups));
        END IF;
        FOR event IN
            SELECT number, logged_at, size FROM ttl_events WHERE number >= low AND number < below ORDER BY number
        LOOP
            low := event.number;
            EXIT WHEN event.logged_at >= logged_before OR dropped >= max_events OR dropped_bytes >= max_bytes;
            IF spare_needed THEN
                CONTINUE WHEN EXISTS (
                    SELECT FROM ttl_groups g,
                    LATERAL (SELECT FROM ttl_leases WHERE group_id = g.id AND number = event.number LIMIT 1) l
                );
            END IF;
            EXIT WHEN NOT is_locked;
            DELETE FROM ttl_events WHERE number = event.number;
            dropped := dropped + 1;
            dropped_bytes := dropped_bytes + event.size;
            highest := event.number;
        END LOOP;
    END LOOP;
    IF dropped > 0 THEN
        UPDATE ttl_log SET first = greatest(first, highest + 1), events = events - dropped,
            bytes = bytes - dropped_bytes
        WHERE one;
    END IF;
END $$;
