-- The table and the backlog of orders.sql, for MySQL and MariaDB.
CREATE TABLE orders (
    id        bigint PRIMARY KEY,
    customer  integer NOT NULL,
    status    varchar(12) NOT NULL,
    amount    decimal(12, 2) NOT NULL,
    placed_at timestamp NOT NULL,
    note      text
) CHARSET utf8mb4;

-- It is in a database of its own, so that it is not captured.
CREATE DATABASE counting;
CREATE TABLE counting.numbers (n integer PRIMARY KEY);
INSERT INTO counting.numbers
WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 1000) SELECT n FROM up;

-- Inserts up to 1,000 orders, whose keys follow `base`.
CREATE PROCEDURE insert_orders(base bigint, how_many bigint)
    INSERT INTO orders
    SELECT base + n, (base + n) % 9973, 'new', ((base + n) % 100000) / 100,
           TIMESTAMP '2026-01-01 00:00:00' + INTERVAL (base + n) SECOND,
           CONCAT(MD5(base + n), MD5(-base - n))
    FROM counting.numbers WHERE n <= how_many ORDER BY n;

CREATE PROCEDURE load_orders(transactions bigint)
BEGIN
    DECLARE base bigint DEFAULT 0;
    WHILE base < transactions * 7 DO
        START TRANSACTION;
        CALL insert_orders(base, 7);
        UPDATE orders SET status = 'paid' WHERE id IN (base + 1, base + 2);
        DELETE FROM orders WHERE id = base + 7;
        COMMIT;
        SET base = base + 7;
    END WHILE;
END;

CREATE PROCEDURE load_one_transaction(total bigint)
BEGIN
    DECLARE base bigint DEFAULT 0;
    START TRANSACTION;
    WHILE base < total DO
        CALL insert_orders(base, total - base);
        SET base = base + 1000;
    END WHILE;
    COMMIT;
END
