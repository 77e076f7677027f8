-- Streams, in chunks.

CREATE FUNCTION ttl_hold(stream_id bytea, grace bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ttl_holds (until, stream) VALUES (ttl_now() + grace, stream_id);
END $$;

-- Gives false if the chunks before this one are gone.
CREATE FUNCTION ttl_append(stream_id bytea, chunk_start bigint, chunk bytea, grace bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF chunk_start = 0 THEN
        INSERT INTO ttl_streams VALUES (stream_id, 0);
        PERFORM ttl_hold(stream_id, grace);
    END IF;
    UPDATE ttl_streams SET size = size + length(chunk) WHERE id = stream_id AND size = chunk_start;
    IF FOUND THEN
        INSERT INTO ttl_chunks VALUES (stream_id, chunk_start, chunk);
    END IF;
    RETURN FOUND;
END $$;

CREATE FUNCTION ttl_chunk(stream_id bytea, chunk_start bigint) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT data FROM ttl_chunks WHERE stream = stream_id AND start = chunk_start);
END $$;

-- Ends the holds of an upload that will never be committed.
CREATE FUNCTION ttl_abandon(stream_id bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE ttl_holds SET until = 0 WHERE stream = stream_id;
END $$;

-- Removes lapsed holds, and the streams that nothing else keeps. Gives whether there may be more.
CREATE FUNCTION ttl_reclaim() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    moment bigint := ttl_now();
    budget integer := 64;
    lapsed record;
    chunk_start bigint;
BEGIN
    -- One instance at a time does this, and it waits for no writer.
    IF NOT pg_try_advisory_xact_lock('ttl_holds'::regclass::oid::integer, 0) THEN
        RETURN false;
    END IF;
    FOR lapsed IN
        SELECT number, stream FROM ttl_holds WHERE until <= moment
        ORDER BY until LIMIT budget FOR UPDATE SKIP LOCKED
    LOOP
        PERFORM FROM ttl_streams WHERE id = lapsed.stream FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND AND EXISTS (SELECT FROM ttl_streams WHERE id = lapsed.stream);
        -- One statement, so that it sees either an entry or the hold that took its place.
        IF NOT EXISTS (SELECT FROM ttl_entries WHERE stream = lapsed.stream)
            AND NOT EXISTS (SELECT FROM ttl_holds WHERE stream = lapsed.stream AND until > moment)
        THEN
            DELETE FROM ttl_streams WHERE id = lapsed.stream;
            FOR chunk_start IN SELECT start FROM ttl_chunks WHERE stream = lapsed.stream LOOP
                DELETE FROM ttl_chunks WHERE stream = lapsed.stream AND start = chunk_start;
                budget := budget - 1;
                IF budget <= 0 THEN
                    RETURN true;
                END IF;
            END LOOP;
        END IF;
        DELETE FROM ttl_holds WHERE number = lapsed.number;
        budget := budget - 1;
    END LOOP;
    RETURN budget <= 0;
END $$;
