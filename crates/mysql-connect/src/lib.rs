//! Blocking connections to MySQL and MariaDB, configured as their users expect.
