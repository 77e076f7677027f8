-- Each function finds its tables in this schema, whoever calls it. Its plans are made once for a
-- connection, perhaps while the tables are empty, so they are held to the indexes.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'read', 'commit', 'clear', 'index_tags', 'keys', 'tagged', 'due', 'claim', 'hold', 'append',
        'chunk', 'abandon', 'reclaim', 'status', 'configure', 'page', 'join', 'lease_next',
        'lease_again', 'ack', 'delete_group', 'trim'
    ] LOOP
        EXECUTE format(
            'ALTER FUNCTION %I SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan '
            'SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off',
            'ttl_' || name
        );
    END LOOP;
END $$;
