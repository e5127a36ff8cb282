//! Reads the events of the binary logs of MySQL and MariaDB, and what their statements do.
