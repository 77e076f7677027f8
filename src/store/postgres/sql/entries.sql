-- Reading and changing entries.

-- Gives a row for each id, in order. A value that is longer than its limit is left out.
CREATE FUNCTION ttl_read(ids bytea[], limits bigint[])
RETURNS TABLE (now bigint, attributes bytea, size bigint, stream bytea, value bytea, envelope bytea)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT ttl_now(), e.attributes, e.size, e.stream,
        CASE WHEN e.size <= asked.max THEN e.value END,
        CASE WHEN e.size <= asked.max THEN e.envelope END
    FROM unnest(ids, limits) WITH ORDINALITY asked (id, max, place)
    LEFT JOIN LATERAL (SELECT * FROM ttl_entries WHERE id = asked.id LIMIT 1) e ON true
    ORDER BY asked.place;
END $$;

-- Applies commits that share no key, each whole or not at all, and gives the outcome of each:
-- 'applied', 'refused' or 'stream gone'.
CREATE FUNCTION ttl_commit(
    grace bigint,
    -- For each commit:
    made_at bigint[], valid_until bigint[],
    -- For each key, in the order of the ids. The action is 'put', 'delete' or 'none'.
    owners integer[], ids bytea[], checked boolean[], expected bigint[], actions text[],
    long_keys bytea[], versions bigint[], deadlines bigint[], new_attributes bytea[],
    sources bytea[], sizes bigint[], streams bytea[], payloads bytea[], envelopes bytea[],
    -- The tags of key i are all_tags[tag_ends[i] + 1 : tag_ends[i + 1]].
    tag_ends integer[], all_tags bytea[],
    -- For each event:
    event_keys integer[], event_deadlines bigint[], event_has_value boolean[]
) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    outcomes text[] := array_fill('applied'::text, ARRAY[cardinality(made_at)]);
    was_absent boolean[];
    old_streams bytea[];
    stored record;
    moment bigint;
    new_tags bytea[];
    first_number bigint;
    deleted bytea[];
BEGIN
    -- Every writer locks in the order of the ids, so none deadlocks.
    FOR i IN 1..cardinality(ids) LOOP
        LOOP
            SELECT version, stream INTO stored FROM ttl_entries WHERE id = ids[i] FOR UPDATE;
            was_absent[i] := NOT FOUND;
            EXIT WHEN FOUND;
            INSERT INTO ttl_entries (id, deadline) VALUES (ids[i], deadlines[i]) ON CONFLICT DO NOTHING;
            EXIT WHEN FOUND;
        END LOOP;
        old_streams[i] := stored.stream;
        IF checked[i] AND stored.version IS DISTINCT FROM expected[i] THEN
            outcomes[owners[i]] := 'refused';
        ELSIF streams[i] IS NOT NULL THEN
            PERFORM FROM ttl_streams WHERE id = streams[i] AND size = sizes[i] FOR KEY SHARE;
            IF NOT FOUND THEN
                outcomes[owners[i]] := 'stream gone';
            END IF;
        END IF;
    END LOOP;

    -- The clock comes after the locks, so a write that waited past a deadline revives nothing.
    moment := ttl_now();
    FOR c IN 1..cardinality(valid_until) LOOP
        IF moment >= valid_until[c] THEN
            outcomes[c] := 'refused';
        END IF;
    END LOOP;

    -- The log's row stays locked until the commit, so events become readable in their order.
    IF cardinality(event_keys) > 0 AND 'applied' = ANY (outcomes) THEN
        SELECT next INTO STRICT first_number FROM ttl_log WHERE one FOR UPDATE;
        WITH logged AS (
            INSERT INTO ttl_events (number, logged_at, deadline, key, value)
            SELECT first_number - 1 + row_number() OVER (ORDER BY place), made_at[owners[k]], expired_at,
                coalesce(long_key, id), CASE WHEN has_value THEN value END
            FROM unnest(event_keys, event_deadlines, event_has_value)
                    WITH ORDINALITY event (k, expired_at, has_value, place),
                LATERAL (SELECT * FROM ttl_entries WHERE id = ids[k] LIMIT 1) entry
            WHERE outcomes[owners[k]] = 'applied' AND NOT was_absent[k]
            RETURNING size
        )
        UPDATE ttl_log SET next = next + added, events = events + added, bytes = bytes + added_bytes
        FROM (SELECT count(*), sum(size) FROM logged) total (added, added_bytes)
        WHERE one AND added > 0;
    END IF;

    -- A copy takes the payload as it was checked, so it is fetched before anything changes.
    FOR i IN 1..cardinality(ids) LOOP
        IF sources[i] <> ids[i] AND outcomes[owners[i]] = 'applied' THEN
            SELECT size, stream, value INTO stored FROM ttl_entries WHERE id = sources[i];
            sizes[i] := stored.size;
            streams[i] := stored.stream;
            payloads[i] := stored.value;
        END IF;
    END LOOP;

    FOR i IN 1..cardinality(ids) LOOP
        IF actions[i] = 'none' OR outcomes[owners[i]] <> 'applied' THEN
            IF was_absent[i] THEN
                deleted := array_append(deleted, ids[i]);
            END IF;
            CONTINUE;
        END IF;
        new_tags := nullif(all_tags[tag_ends[i] + 1 : tag_ends[i + 1]], '{}');
        IF actions[i] = 'delete' THEN
            deleted := array_append(deleted, ids[i]);
        ELSIF sources[i] = ids[i] THEN
            UPDATE ttl_entries SET version = versions[i], deadline = deadlines[i], claim = NULL,
                claimed_until = NULL, attributes = new_attributes[i], tags = new_tags, envelope = NULL
            WHERE id = ids[i];
            CONTINUE;
        ELSE
            UPDATE ttl_entries SET version = versions[i], deadline = deadlines[i], claim = NULL,
                claimed_until = NULL, attributes = new_attributes[i], tags = new_tags,
                long_key = long_keys[i], size = sizes[i], stream = streams[i], value = payloads[i],
                envelope = envelopes[i]
            WHERE id = ids[i];
        END IF;
        IF old_streams[i] IS NOT NULL THEN
            PERFORM ttl_hold(old_streams[i], grace);
        END IF;
    END LOOP;
    IF deleted IS NOT NULL THEN
        DELETE FROM ttl_entries WHERE id = ANY (deleted);
    END IF;
    RETURN outcomes;
END $$;

-- Removes up to `page` entries, and gives the last id if there may be more.
CREATE FUNCTION ttl_clear(low bytea, high bytea, prefix bytea, page integer, grace bigint)
RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    entry record;
    removed integer := 0;
BEGIN
    FOR entry IN
        SELECT id, stream FROM ttl_entries
        WHERE id BETWEEN low AND high AND substr(coalesce(long_key, id), 1, length(prefix)) = prefix
        ORDER BY id LIMIT page FOR UPDATE
    LOOP
        DELETE FROM ttl_entries WHERE id = entry.id;
        IF entry.stream IS NOT NULL THEN
            PERFORM ttl_hold(entry.stream, grace);
        END IF;
        removed := removed + 1;
        IF removed = page THEN
            RETURN entry.id;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION ttl_index_tags() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    each_tag bytea;
BEGIN
    FOREACH each_tag IN ARRAY coalesce(OLD.tags, '{}') LOOP
        DELETE FROM ttl_tags WHERE tag = each_tag AND id = OLD.id;
    END LOOP;
    INSERT INTO ttl_tags SELECT unnest(NEW.tags), NEW.id ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE TRIGGER ttl_retagged AFTER UPDATE OF tags ON ttl_entries FOR EACH ROW
    WHEN (OLD.tags IS DISTINCT FROM NEW.tags) EXECUTE FUNCTION ttl_index_tags();
CREATE TRIGGER ttl_untagged AFTER DELETE ON ttl_entries FOR EACH ROW
    WHEN (OLD.tags IS NOT NULL) EXECUTE FUNCTION ttl_index_tags();
