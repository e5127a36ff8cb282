(IN name TEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, IN id TEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin)
SQL SECURITY DEFINER
COMMENT 'Issues a tjnl checkpoint, which takes effect when the transaction commits. The id may be NULL.'
BEGIN
  DECLARE is_alone BOOLEAN DEFAULT @@session.autocommit;
  DECLARE nothing INT;
  IF name IS NULL OR CHAR_LENGTH(name) NOT BETWEEN 1 AND 32 OR name REGEXP '[^A-Za-z0-9@_]' THEN
    SIGNAL SQLSTATE '22023' SET MESSAGE_TEXT = 'tjnl: a checkpoint name is 1 to 32 letters, digits, @ or _';
  END IF;
  IF LENGTH(id) NOT BETWEEN 1 AND 128 OR id REGEXP '[[:cntrl:]]' THEN
    SIGNAL SQLSTATE '22023'
      SET MESSAGE_TEXT = 'tjnl: a checkpoint id is NULL, or 1 to 128 bytes without control characters';
  END IF;
  IF NOT @@session.sql_log_bin OR @@session.binlog_format <> 'ROW' THEN
    SIGNAL SQLSTATE '55000'
      SET MESSAGE_TEXT = 'tjnl: a checkpoint needs a session with sql_log_bin = 1 and binlog_format = ROW';
  END IF;
  IF is_alone THEN
    -- This fails under LOCK TABLES, where a new transaction would release the locks of the caller.
    SELECT COUNT(*) INTO nothing FROM markers WHERE FALSE;
    BEGIN
      -- These errors say that the caller is in a transaction, an XA transaction or a trigger.
      DECLARE EXIT HANDLER FOR 1568, 1399, 1422 SET is_alone = FALSE;
      SET TRANSACTION READ WRITE;
      CALL mark_alone(name, id);
    END;
  END IF;
  IF NOT is_alone THEN
    CALL mark(name, id);
  END IF;
END
