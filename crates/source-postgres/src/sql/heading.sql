-- What holds for the whole database, as one JSON object.
SELECT json_build_object(
    'snapshot', pg_current_snapshot()::text,
    'publication', (SELECT oid::int8::numeric * 4294967296 + xmin::text::int8 FROM pg_publication
                    WHERE pubname = '@name@' AND pubinsert AND pubupdate AND pubdelete
                      AND pubtruncate),
    'triggers', (SELECT sum(xmin::text::int8) FROM pg_event_trigger
                 WHERE starts_with(evtname, '@name@_') AND evtenabled = 'A' HAVING count(*) = 3),
    'messages_closed_by', (SELECT max(xmin::text::int8) FROM pg_proc
                           WHERE proname = 'pg_logical_emit_message' AND oid < 16384
                           HAVING NOT bool_or(has_function_privilege('public', oid, 'EXECUTE'))),
    'answered', coalesce(obj_description(to_regclass('@name@.key'), 'pg_class'), '0')::int8,
    'withdrawn', coalesce(obj_description(to_regclass('@name@.issued'), 'pg_class'), '0')::int8)
