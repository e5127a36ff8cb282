-- Takes back what default privileges gave away on the objects that this transaction made. A function
-- that was only replaced keeps its grants.
DO $body$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', object,
                               CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM (SELECT 'FUNCTION ' || oid::regprocedure, proowner,
                     coalesce(proacl, acldefault('f', proowner))
              FROM pg_proc WHERE oid <> ALL ('{@old_functions@}'::oid[])
                AND (pronamespace = '@name@'::regnamespace
                     OR oid = to_regprocedure('tjnl.checkpoint(text, text)'))
              UNION ALL SELECT 'TABLE ' || oid::regclass, relowner, relacl FROM pg_class
                        WHERE relnamespace = '@name@'::regnamespace
              UNION ALL SELECT 'SCHEMA @name@', nspowner, nspacl FROM pg_namespace
                        WHERE nspname = '@name@') objects(object, owner, acl), aclexplode(acl)
        WHERE grantee <> owner
    LOOP
        EXECUTE statement;
    END LOOP;
END $body$;
GRANT USAGE ON SCHEMA @name@ TO PUBLIC;
GRANT SELECT ON @name@.issued TO PUBLIC;
