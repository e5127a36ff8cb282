-- The event triggers. They only save work: whatever they fail to do, capture finds in the catalog.
-- So they swallow every error, and wait for no lock. They run no code of the table's owner.

CREATE OR REPLACE FUNCTION @name@.ancestry(relation oid) RETURNS oid[]
LANGUAGE plpgsql STABLE AS $body$
BEGIN
    RETURN relation || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(relation)
                             WHERE relid <> relation);
END $body$;

CREATE OR REPLACE FUNCTION @name@.published(relations oid[]) RETURNS SETOF regclass
LANGUAGE plpgsql STABLE AS $body$
BEGIN
    RETURN QUERY SELECT prrelid::regclass FROM pg_publication_rel WHERE prrelid = ANY (relations)
                 AND prpubid = (SELECT oid FROM pg_publication WHERE pubname = '@name@');
END $body$;

-- Sees to it that being published does not make a table's UPDATE and DELETE fail.
CREATE OR REPLACE FUNCTION @name@.keep_writable(relation oid) RETURNS void
LANGUAGE plpgsql AS $body$
DECLARE
    line oid[] := @name@.ancestry(relation);
    is_full bool;
    has_key bool;
    has_virtual bool;
    wants_full bool;
    member regclass;
BEGIN
    IF NOT EXISTS (SELECT FROM @name@.published(line)) THEN
        RETURN;
    END IF;
    SELECT c.relreplident = 'f', @has_key@,
           EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attgenerated = 'v')
    INTO is_full, has_key, has_virtual FROM pg_class c WHERE c.oid = relation;
    SELECT c.relreplident = 'f' AND c.oid <> relation OR NOT @has_key@ OR @wants_old_rows@ INTO wants_full
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = line[cardinality(line)];
    -- A migration often adds a table's key a few statements after it made the table, or dropped one.
    IF is_full AND has_key AND NOT wants_full
       AND current_setting('tjnl.made_full_' || relation, true) = 'yes' THEN
        PERFORM set_config('tjnl.made_full_' || relation, '', false);
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY DEFAULT', relation::regclass);
        RETURN;
    END IF;
    IF NOT is_full AND NOT has_virtual AND (wants_full OR NOT has_key) THEN
        BEGIN
            EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', relation::regclass);
            is_full := true;
            PERFORM set_config('tjnl.made_full_' || relation, 'yes', false);
        EXCEPTION WHEN OTHERS THEN
        END;
    END IF;
    IF (CASE WHEN is_full THEN has_virtual ELSE NOT has_key END) THEN
        FOR member IN SELECT * FROM @name@.published(line) LOOP
            EXECUTE format('ALTER PUBLICATION @name@ DROP TABLE ONLY %s', member);
        END LOOP;
    END IF;
END $body$;

-- Publishes a new table that has no row yet, and tells capture what it is like.
CREATE OR REPLACE FUNCTION @name@.welcome(relation oid) RETURNS void
LANGUAGE plpgsql AS $body$
DECLARE
    line oid[] := @name@.ancestry(relation);
    entry json;
BEGIN
    -- A dump sets these two, and goes on to add its tables to the publication itself.
    IF pg_relation_size(relation) > 0 OR cardinality(line) = 1
       AND NOT current_setting('check_function_bodies')::bool
       AND NOT current_setting('row_security')::bool THEN
        RETURN;
    END IF;
    IF cardinality(line) = 1 THEN
        IF NOT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                       WHERE c.oid = relation AND @is_theirs@ AND (@joins@))
           OR NOT @name@.is_captured() THEN
            RETURN;
        END IF;
        EXECUTE format('ALTER PUBLICATION @name@ ADD TABLE ONLY %s', relation::regclass);
    END IF;
    IF (SELECT relkind = 'r' FROM pg_class WHERE oid = relation) THEN
        PERFORM @name@.keep_writable(relation);
    END IF;
    IF EXISTS (SELECT FROM @name@.published(line)) THEN
        entry := (@this_relation@);
        PERFORM @name@.emit(json_build_object(
            'born', json_build_array(line[cardinality(line)]::int8, entry))::text);
        -- A message bears the place of the record after it, and the server may send that one first.
        PERFORM pg_logical_emit_message(true, '@name@.flush', '');
    END IF;
END $body$;

CREATE OR REPLACE FUNCTION @name@.after_command() RETURNS event_trigger
LANGUAGE plpgsql @trigger_settings@ AS $body$
DECLARE
    command record;
    relation oid;
BEGIN
    FOR command IN
        SELECT objid, bool_or(command_tag <> 'ALTER TABLE') AS is_new, relkind, relpersistence,
               relispartition, bool_or(in_extension) AS in_extension
        FROM pg_event_trigger_ddl_commands(),
             LATERAL (SELECT * FROM pg_class WHERE oid = objid OFFSET 0) c
        WHERE classid = 'pg_class'::regclass AND relkind IN ('r', 'p') AND relpersistence <> 't'
          AND command_tag IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'ALTER TABLE')
        GROUP BY objid, relkind, relpersistence, relispartition
    LOOP
        IF command.relpersistence = 'u' THEN
            IF command.relispartition THEN
                PERFORM @name@.emit(json_build_object('unlogged', root::int8)::text)
                FROM (SELECT pg_partition_root(command.objid)::oid) top(root)
                WHERE EXISTS (SELECT FROM @name@.published(ARRAY[root]));
            END IF;
        ELSIF command.is_new AND NOT command.in_extension THEN
            PERFORM @name@.welcome(command.objid);
        ELSIF command.relkind = 'p' THEN
            -- The partition that this command attached, if it did.
            PERFORM @name@.welcome(inhrelid)
            FROM (SELECT inhrelid FROM pg_inherits WHERE inhparent = command.objid AND age(xmin) <= 0
                  ORDER BY age(xmin), cmin::text::int8 DESC LIMIT 1) newest
            WHERE (SELECT relkind = 'r' AND relpersistence = 'p' FROM pg_class WHERE oid = inhrelid);
        END IF;
        FOR relation IN
            WITH RECURSIVE family(id) AS (
                SELECT command.objid
                UNION SELECT inhrelid FROM family,
                      LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = id OFFSET 0) child)
            SELECT id FROM family, LATERAL (SELECT * FROM pg_class WHERE oid = id OFFSET 0) c
            WHERE relkind = 'r' AND CASE relreplident
                WHEN 'f' THEN current_setting('tjnl.made_full_' || id, true) = 'yes'
                           OR EXISTS (SELECT FROM pg_attribute
                                      WHERE attrelid = id AND attgenerated = 'v' OFFSET 0)
                ELSE NOT @has_key@ END
        LOOP
            PERFORM @name@.keep_writable(relation);
        END LOOP;
    END LOOP;
EXCEPTION WHEN OTHERS THEN
END $body$;

-- An index can go without an ALTER TABLE: by DROP INDEX, or with its column's type.
CREATE OR REPLACE FUNCTION @name@.after_drop() RETURNS event_trigger
LANGUAGE plpgsql @trigger_settings@ AS $body$
BEGIN
    IF tg_tag <> 'ALTER TABLE' AND EXISTS (
        SELECT FROM pg_event_trigger_dropped_objects() WHERE NOT is_temporary
        AND (object_type = 'table column' OR object_type = 'index' AND tg_tag <> 'DROP TABLE'))
    THEN
        PERFORM @name@.keep_writable(id) FROM (
            SELECT c.oid AS id FROM pg_class c
            WHERE c.oid >= 16384 AND relkind = 'r' AND relpersistence = 'p'
              AND (relreplident = 'i' OR relreplident = 'd' AND tg_tag <> 'DROP INDEX')
              AND NOT @has_key@ OFFSET 0) keyless;
    END IF;
EXCEPTION WHEN OTHERS THEN
END $body$;

-- PostgreSQL refuses SET UNLOGGED on a table of a publication, and does not tell a trigger which
-- table a command is for. So the table leaves if the text names it so, and the caller owns it.
CREATE OR REPLACE FUNCTION @name@.before_command() RETURNS event_trigger
LANGUAGE plpgsql @trigger_settings@ AS $body$
DECLARE
    member regclass;
BEGIN
    IF current_query() !~* 'set\s+unlogged' THEN
        RETURN;
    END IF;
    FOR member IN
        SELECT * FROM @name@.published(ARRAY(
            SELECT c.oid
            FROM regexp_matches(current_query(), 'alter\s+table\s+(?:if\s+exists\s+)?(?:only\s+)?' ||
                 '((?:"[^"]*"|[\w$.])+)\s(?:[^;]*,)?\s*set\s+unlogged', 'gi') m,
                 parse_ident(m[1]) parts, pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relname = parts[cardinality(parts)]
              AND nspname = coalesce(parts[cardinality(parts) - 1], nspname)
              AND pg_has_role(session_user, relowner, 'MEMBER')))
    LOOP
        EXECUTE format('ALTER PUBLICATION @name@ DROP TABLE ONLY %s', member);
    END LOOP;
EXCEPTION WHEN OTHERS THEN
END $body$;

DO $body$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = '@name@_end') THEN
        CREATE EVENT TRIGGER @name@_end ON ddl_command_end
        WHEN TAG IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE SCHEMA', 'ALTER TABLE')
        EXECUTE FUNCTION @name@.after_command();
        ALTER EVENT TRIGGER @name@_end ENABLE ALWAYS;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = '@name@_drop') THEN
        CREATE EVENT TRIGGER @name@_drop ON sql_drop EXECUTE FUNCTION @name@.after_drop();
        ALTER EVENT TRIGGER @name@_drop ENABLE ALWAYS;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = '@name@_start') THEN
        CREATE EVENT TRIGGER @name@_start ON ddl_command_start WHEN TAG IN ('ALTER TABLE')
        EXECUTE FUNCTION @name@.before_command();
        ALTER EVENT TRIGGER @name@_start ENABLE ALWAYS;
    END IF;
END $body$;
