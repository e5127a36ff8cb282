(IN new_name VARCHAR(32) CHARACTER SET utf8mb4, IN new_id VARCHAR(128) CHARACTER SET utf8mb4)
SQL SECURITY INVOKER
BEGIN
  -- Each call locks only a row that no other knows, so callers never wait for each other.
  DECLARE new_marker CHAR(36) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT UUID();
  -- Every column is named, so that the log has the whole row under any row image.
  INSERT INTO markers (marker, name, id) VALUES (new_marker, new_name, new_id);
  DELETE FROM markers WHERE marker = new_marker;
END
