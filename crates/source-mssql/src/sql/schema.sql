CREATE SCHEMA $schema AUTHORIZATION dbo;
GO
-- Unlike an identity column, a sequence leaves the application's @@IDENTITY alone.
CREATE SEQUENCE $schema.statement_ids AS bigint START WITH 1;
GO
CREATE TABLE $schema.control (
    format_version int NOT NULL PRIMARY KEY,
    journal_id nvarchar(32) NULL,
    epoch bigint NOT NULL,
    acknowledged bigint NOT NULL
);
GO
CREATE TABLE $schema.settings (
    id int NOT NULL PRIMARY KEY,
    error_code int NOT NULL,
    max_pending_changes bigint NOT NULL
);
GO
-- Row 0 is no layout: it holds what capture remembers about the tables.
CREATE TABLE $schema.layouts (
    id int NOT NULL PRIMARY KEY,
    is_current bit NOT NULL,
    trigger_date datetime NULL,
    shape nvarchar(max) NOT NULL
);
GO
-- A row for each statement. Its rows are in rows_N, where N is its layout.
-- Kinds: 0 a write, 1 the snapshot of a table, 2 a checkpoint, 3 the report of a table change,
-- 4 a sign that no table change came before a checkpoint, 5 spent.
CREATE TABLE $schema.statements (
    id bigint NOT NULL PRIMARY KEY CLUSTERED WITH (ALLOW_PAGE_LOCKS = OFF),
    boot bigint NOT NULL,
    tx bigint NOT NULL,
    kind tinyint NOT NULL,
    layout int NOT NULL,
    changes bigint NOT NULL,
    bytes bigint NOT NULL,
    running_changes bigint NOT NULL,
    made_at datetime2 NOT NULL,
    label nvarchar(255) NULL,
    detail nvarchar(128) NULL
);
GO
CREATE UNIQUE INDEX by_transaction ON $schema.statements (boot, tx, id)
    WITH (ALLOW_PAGE_LOCKS = OFF);
GO
CREATE TABLE $schema.checkpoints (
    id bigint NOT NULL PRIMARY KEY CLUSTERED WITH (ALLOW_PAGE_LOCKS = OFF),
    boot bigint NOT NULL,
    tx bigint NOT NULL
);
GO
-- The statements that a checkpoint found committed.
CREATE TABLE $schema.stamps (
    id bigint NOT NULL PRIMARY KEY CLUSTERED WITH (ALLOW_PAGE_LOCKS = OFF),
    stamped_by bigint NOT NULL
);
GO
CREATE TABLE $schema.failures (
    layout int NOT NULL PRIMARY KEY,
    times bigint NOT NULL,
    last_at datetime2 NOT NULL,
    cause nvarchar(1800) NOT NULL
);
GO
-- A table lock would hold up every other writer, and READPAST passes over row locks only.
ALTER TABLE $schema.statements SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE $schema.checkpoints SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE $schema.stamps SET (LOCK_ESCALATION = DISABLE);
GO
-- It runs in the application's transaction, at any isolation level, and so a write waits for no lock.
-- Rows that the reader deletes are never read with NOLOCK, whose error 601 would fail the write.
-- It leaves @id NULL if the cap refuses a write.
CREATE PROCEDURE $schema.note_statement
    @kind tinyint,
    @layout int,
    @changes bigint,
    @bytes bigint,
    @label nvarchar(255),
    @detail nvarchar(128),
    @id bigint OUTPUT
AS
BEGIN
    SET NOCOUNT ON;
    DECLARE @tx bigint, @boot bigint, @running bigint, @previous bigint, @cap bigint, @stamps bit;
    SET @id = NULL;
    SET @tx = CURRENT_TRANSACTION_ID();
    -- Transaction ids start again with the server, which makes tempdb anew each time.
    SELECT @boot = DATEDIFF_BIG(millisecond, CONVERT(datetime, '20000101', 112), create_date)
    FROM sys.databases WHERE name = N'tempdb';
    SET @running = 0;
    SET @stamps = CASE WHEN @kind = 2 THEN 1 ELSE 0 END;

    IF @kind = 0
    BEGIN
        -- READPAST needs this level. The caller's comes back on return.
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        SELECT @cap = max_pending_changes FROM $schema.settings WITH (NOLOCK);
        SELECT TOP (1) @previous = id, @running = running_changes
        FROM $schema.statements WITH (READCOMMITTEDLOCK, READPAST, ROWLOCK)
        WHERE kind IN (0, 5) ORDER BY id DESC;
        -- The running count only rises, so the sum is taken each time that it reaches the cap.
        IF @running >= @cap
        BEGIN
            IF NOT EXISTS (
                SELECT 1 FROM $schema.statements WITH (READCOMMITTEDLOCK, READPAST, ROWLOCK)
                WHERE boot = @boot AND tx = @tx)
            BEGIN
                SELECT @running = ISNULL(SUM(changes), 0)
                FROM $schema.statements WITH (READCOMMITTEDLOCK, READPAST, ROWLOCK) WHERE kind = 0;
                IF @running >= @cap
                BEGIN
                    RETURN;
                END;
            END;
        END;
        -- A write that follows a checkpoint in its transaction may have waited for others to commit.
        IF EXISTS (
            SELECT 1 FROM $schema.checkpoints WITH (READCOMMITTEDLOCK, READPAST, ROWLOCK)
            WHERE boot = @boot AND tx = @tx)
            SET @stamps = 1;
    END;

    SET @id = NEXT VALUE FOR $schema.statement_ids;
    -- Each statement that was passed over counts as one change.
    IF @kind = 0
        SET @running = @running + @changes + ISNULL(@id - @previous - 1, 0);
    INSERT INTO $schema.statements
        (id, boot, tx, kind, layout, changes, bytes, running_changes, made_at, label, detail)
    VALUES
        (@id, @boot, @tx, @kind, @layout, @changes, @bytes, @running, SYSUTCDATETIME(), @label, @detail);
    IF @kind = 2
    BEGIN
        INSERT INTO $schema.checkpoints (id, boot, tx) VALUES (@id, @boot, @tx);
    END;

    IF @stamps = 1
    BEGIN
        INSERT INTO $schema.stamps (id, stamped_by)
        SELECT s.id, @id
        FROM $schema.statements AS s WITH (READCOMMITTEDLOCK, READPAST, ROWLOCK)
        WHERE s.id < @id AND s.kind <> 5
            AND NOT EXISTS (SELECT 1 FROM $schema.stamps AS p WITH (READCOMMITTEDLOCK) WHERE p.id = s.id);
    END;
END;
GO
-- It is called after the rollback, so what it writes stays.
CREATE PROCEDURE $schema.fail
    @layout int,
    @cause nvarchar(1800)
AS
BEGIN
    SET NOCOUNT ON;
    SET IMPLICIT_TRANSACTIONS OFF;
    DECLARE @code int, @message nvarchar(2048);
    SET @code = 50001;
    SET @message = N'An error occurred in TJNL: ' + REPLACE(@cause, N'%', N'%%');
    BEGIN TRY
        SELECT @code = error_code FROM $schema.settings WITH (NOLOCK);
        UPDATE $schema.failures SET times = times + 1, last_at = SYSUTCDATETIME(), cause = @cause
        WHERE layout = @layout;
        IF @@ROWCOUNT = 0
        BEGIN
            INSERT INTO $schema.failures (layout, times, last_at, cause)
            VALUES (@layout, 1, SYSUTCDATETIME(), @cause);
        END;
    END TRY
    BEGIN CATCH
        SET @message = @message + N' (this could not be recorded for the operator)';
    END CATCH;
    THROW @code, @message, 1;
END;
GO
CREATE PROCEDURE $schema.issue_checkpoint
    @name nvarchar(4000),
    @id nvarchar(4000) = NULL
AS
BEGIN
    SET NOCOUNT ON;
    SET XACT_ABORT ON;
    SET ROWCOUNT 0;
    DECLARE @at int, @unit int, @bytes int, @is_valid bit, @lock int, @statement bigint;
    -- Code units are compared as numbers, because a range in LIKE depends on the collation.
    SET @is_valid = CASE WHEN LEN(@name + N'.') BETWEEN 2 AND 33 THEN 1 ELSE 0 END;
    SET @at = 1;
    WHILE @at < LEN(@name + N'.')
    BEGIN
        SET @unit = UNICODE(SUBSTRING(@name, @at, 1));
        IF NOT (@unit BETWEEN 48 AND 57 OR @unit BETWEEN 64 AND 90 OR @unit = 95 OR @unit BETWEEN 97 AND 122)
            SET @is_valid = 0;
        SET @at = @at + 1;
    END;
    SET @at = 1;
    SET @bytes = 0;
    WHILE @at < LEN(@id + N'.')
    BEGIN
        SET @unit = UNICODE(SUBSTRING(@id, @at, 1));
        IF @unit < 32 OR @unit BETWEEN 127 AND 159
            SET @is_valid = 0;
        SET @bytes = @bytes + CASE WHEN @unit < 128 THEN 1 WHEN @unit < 2048 THEN 2 WHEN @unit < 65536 THEN 3 ELSE 4 END;
        SET @at = @at + 1;
    END;
    IF @is_valid = 0 OR (@id IS NOT NULL AND @bytes NOT BETWEEN 1 AND 128)
    BEGIN
        THROW 50000, N'An error occurred in TJNL: a checkpoint name is 1 to 32 letters, digits, @ or _, and an id is 1 to 128 bytes without control characters', 1;
    END;

    BEGIN TRANSACTION;
    -- One at a time, so that checkpoints commit in the order of their ids.
    EXEC @lock = sp_getapplock @Resource = $schema_literal, @LockMode = 'Exclusive', @LockOwner = 'Transaction', @LockTimeout = 60000;
    IF @lock < 0
    BEGIN
        THROW 50000, N'An error occurred in TJNL: another transaction has issued a checkpoint and is still open; try again when it has ended', 1;
    END;
    EXEC $schema.note_statement 2, 0, 0, 0, @name, @id, @statement OUTPUT;
    COMMIT TRANSACTION;
END;
