//! MySQL or MariaDB as the database that holds a copy.
