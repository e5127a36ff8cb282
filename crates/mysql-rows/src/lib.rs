//! The rows of MySQL and MariaDB as exact values, from a binary log or a query.
