//! The server's global settings, as far as they bear on capture.

use std::collections::HashMap;

use tjnl_model::Fault;
use tjnl_mysql_connect::Connection;

/// `SHOW` passes over a name that this server does not have, where `SELECT @@name` would fail.
const QUERY: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN (
    'binlog_expire_logs_auto_purge', 'binlog_expire_logs_seconds', 'binlog_format',
    'binlog_order_commits', 'binlog_row_image', 'binlog_row_metadata', 'binlog_space_limit',
    'binlog_storage_engine', 'expire_logs_days', 'gtid_mode', 'innodb_native_foreign_keys', 'log_bin',
    'log_replica_updates', 'log_slave_updates', 'max_binlog_total_size', 'read_only', 'server_id',
    'sync_binlog', 'innodb_flush_log_at_trx_commit', 'wsrep_on')";

pub(crate) struct Variables(HashMap<String, String>);

impl Variables {
    pub(crate) fn read(sql: &mut Connection) -> Result<Self, Fault> {
        let mut values = HashMap::new();
        for row in sql.query(QUERY)? {
            values.insert(row.text(0)?.to_owned(), row.optional(1)?.unwrap_or("").to_owned());
        }
        Ok(Self(values))
    }

    /// `None` if the server has no such setting.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// From 9.6 on MySQL runs foreign keys above the engine, where the log sees them, unless it is told not to.
    pub(crate) fn logs_cascades(&self) -> bool {
        self.get("innodb_native_foreign_keys") == Some("OFF")
    }

    /// How long after its last write the server may delete a log file. `None` if it never does so by age.
    pub(crate) fn log_retention_seconds(&self) -> Option<u64> {
        if self.get("binlog_expire_logs_auto_purge") == Some("OFF") {
            return None;
        }
        let positive = |name| self.get(name)?.parse().ok().filter(|number: &f64| *number > 0.0);
        let days = || positive("expire_logs_days").map(|days| days * 86_400.0);
        positive("binlog_expire_logs_seconds").or_else(days).map(|seconds| seconds as u64)
    }
}
