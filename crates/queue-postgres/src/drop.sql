-- Drops tjnl's system {S}: its management tables, and its queues with all that they hold.
BEGIN;

DO $$
DECLARE
    doomed regclass;
BEGIN
    FOR doomed IN
        SELECT oid FROM pg_class
        WHERE relnamespace = to_regnamespace('tjnl_queue') AND relkind = 'r'
          AND relname ~* '^{S}_(MSG|SHR|STG|ATT)_'
    LOOP
        EXECUTE format('DROP TABLE %s', doomed);
    END LOOP;
END $$;

DROP TABLE IF EXISTS
    tjnl_queue.{S}_ADDRESS_MAPPING,
    tjnl_queue.{S}_FIFOINFORMATION,
    tjnl_queue.{S}_QUEUEINFORMATION,
    tjnl_queue.{S}_SYSTEMINFORMATION;

COMMIT;
