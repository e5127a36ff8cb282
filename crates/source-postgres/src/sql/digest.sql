-- Changes whenever a catalog row that describes a lasting table does, and is far cheaper to ask for
-- than the description.
WITH temporary AS (SELECT oid FROM pg_class WHERE relpersistence = 't')
SELECT pg_current_snapshot(), count(*) || ' ' || sum(hashtextextended(xmin || kind, 0)) FROM (
    SELECT xmin::text, 'c' FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't'
    UNION ALL SELECT xmin::text, 'a' FROM pg_attribute
              WHERE attrelid >= 16384 AND attnum > 0 AND attrelid NOT IN (TABLE temporary)
    UNION ALL SELECT xmin::text, 'i' FROM pg_index
              WHERE indrelid >= 16384 AND indrelid NOT IN (TABLE temporary)
    UNION ALL SELECT xmin::text, 'h' FROM pg_inherits WHERE inhrelid NOT IN (TABLE temporary)
    UNION ALL SELECT xmin::text, 'n' FROM pg_namespace WHERE nspname NOT LIKE 'pg\_%temp\_%'
    UNION ALL SELECT xmin::text, 'e' FROM pg_enum
    UNION ALL SELECT xmin::text, 'p' FROM pg_publication
    UNION ALL SELECT xmin::text, 'r' FROM pg_publication_rel
    UNION ALL SELECT xmin::text, 't' FROM pg_event_trigger
    UNION ALL SELECT xmin::text, 'm' FROM pg_auth_members
    UNION ALL SELECT xmin::text, 'f' FROM pg_proc WHERE proname = 'pg_logical_emit_message'
    UNION ALL SELECT xmin::text, 'd' FROM pg_description
              WHERE objoid IN (to_regclass('@name@.key'), to_regclass('@name@.issued'))
) AS stamps(xmin, kind)
