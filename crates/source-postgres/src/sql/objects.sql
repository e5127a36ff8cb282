-- The schema through which markers enter the log. It may be run again.
--
-- Nothing in it can be published, so no other subscriber of the database ever meets it, and any role
-- that could dump the database before still can.
CREATE SCHEMA IF NOT EXISTS @name@;

-- A dump holds the definition of a materialized view, and never its row.
CREATE MATERIALIZED VIEW IF NOT EXISTS @name@.key AS
    SELECT gen_random_uuid()::text || gen_random_uuid() AS secret;

DO $body$ BEGIN
    IF NOT (SELECT relispopulated FROM pg_class WHERE oid = '@name@.key'::regclass) THEN
        REFRESH MATERIALIZED VIEW @name@.key;
    END IF;
END $body$;

CREATE UNLOGGED TABLE IF NOT EXISTS @name@.issued (kind text, marker jsonb);

-- A database that was restored from a dump has no slot, and nobody to capture it.
CREATE OR REPLACE FUNCTION @name@.is_captured() RETURNS bool
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    RETURN EXISTS (SELECT FROM pg_get_replication_slots() WHERE slot_name = '@name@'
                   AND datoid = (SELECT oid FROM pg_database WHERE datname = current_database()));
END $body$;

-- Any role may write a logical message, so ours are signed, for one transaction.
CREATE OR REPLACE FUNCTION @name@.emit(marker text) RETURNS pg_lsn
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    body bytea := convert_to(marker, 'UTF8');
    key bytea;
BEGIN
    IF NOT @name@.is_captured() THEN
        RETURN NULL;
    END IF;
    SELECT convert_to(secret, 'UTF8') INTO STRICT key FROM @name@.key;
    RETURN pg_logical_emit_message(true, '@name@.v2', sha256(key || sha256(
        key || convert_to(pg_current_xact_id()::xid || ' ', 'UTF8') || body)) || body);
END $body$;

-- Runs as the transaction commits, and adds the tables as it sees them. A name that is not UTF-8
-- must not fail the commit.
CREATE OR REPLACE FUNCTION @name@.emit_at_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $body$
DECLARE
    tables json;
BEGIN
    BEGIN
        SELECT json_build_object(
            'heading', (@heading@), 'entries', array_to_json(ARRAY(@relations@)),
            'is_outdated', current_setting('transaction_isolation') <> 'read committed') INTO tables;
        PERFORM convert_to(tables::text, 'UTF8');
    EXCEPTION WHEN data_exception THEN
        tables := NULL;
    END;
    PERFORM @name@.emit(json_build_object(NEW.kind, json_build_array(NEW.marker, tables))::text);
    RETURN NULL;
END $body$;

DO $body$ BEGIN
    CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON @name@.issued INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION @name@.emit_at_commit();
    ALTER TABLE @name@.issued ENABLE ALWAYS TRIGGER at_commit;
EXCEPTION WHEN duplicate_object THEN
END $body$;

-- A scan of the table would make serializable callers conflict.
CREATE OR REPLACE FUNCTION @name@.issue(kind text, marker jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $body$
DECLARE
    place tid;
BEGIN
    SET CONSTRAINTS @name@.at_commit DEFERRED;
    INSERT INTO @name@.issued VALUES (kind, marker) RETURNING ctid INTO place;
    DELETE FROM @name@.issued WHERE ctid = place;
END $body$;

CREATE OR REPLACE FUNCTION @name@.checkpoint(name text, id text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    IF name IS NULL OR name COLLATE "C" !~ '^[A-Za-z0-9@_]{1,32}$' THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            '%L is not a checkpoint name; use 1 to 32 letters, digits, @ or _', left(name, 140));
    END IF;
    IF octet_length(convert_to(id, 'UTF8')) NOT BETWEEN 1 AND 128 OR id ~ '[[:cntrl:]]' THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            '%L is not a checkpoint id; use 1 to 128 bytes without control characters', left(id, 140));
    END IF;
    PERFORM @name@.issue('checkpoint', jsonb_build_object('name', name, 'id', id));
END $body$;

-- The name that applications use. It serves each system of this role, and belongs to the first role.
DO $body$ BEGIN
    IF to_regnamespace('tjnl') IS NULL THEN
        CREATE SCHEMA tjnl;
        COMMENT ON SCHEMA tjnl IS '@shared_comment@';
        GRANT USAGE ON SCHEMA tjnl TO PUBLIC;
    END IF;
    IF (SELECT pg_get_userbyid(nspowner) = current_user FROM pg_namespace WHERE nspname = 'tjnl')
       AND to_regprocedure('tjnl.checkpoint(text, text)') IS NULL THEN
        CREATE FUNCTION tjnl.checkpoint(name text, id text DEFAULT NULL) RETURNS void
        LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $inner$
        DECLARE
            system text;
        BEGIN
            FOR system IN SELECT nspname FROM pg_namespace
                          WHERE nspname ~ '@our_schemas@' AND pg_get_userbyid(nspowner) = current_user
            LOOP
                EXECUTE format('SELECT %I.checkpoint($1, $2)', system) USING name, id;
            END LOOP;
        END $inner$;
    END IF;
END $body$;
