//! Replicas, for failovers.

use tjnl_mysql_connect::quote_text;

use super::{Server, expect};

impl Server {
    /// Starts a replica with the same options, and waits until it has all that this server has. It
    /// replays the whole binary log by GTID and logs it again, so purge nothing before.
    pub fn replica(&self) -> Self {
        let options = self.options();
        let options: Vec<_> = options.iter().map(String::as_str).collect();
        let replica = Self::start(self.kind(), &options);
        let port = self.port();
        replica.execute(&self.kind().pick(
            format!(
                "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port},
                    SOURCE_USER = 'root', SOURCE_CONNECT_RETRY = 1, SOURCE_AUTO_POSITION = 1;
                 START REPLICA"
            ),
            format!(
                "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port},
                    MASTER_USER = 'root', MASTER_CONNECT_RETRY = 1, MASTER_USE_GTID = slave_pos;
                 START REPLICA"
            ),
        ));
        replica.catch_up_with(self);
        replica
    }

    /// Waits until this replica has all that its source has committed.
    pub fn catch_up_with(&self, source: &Self) {
        let (executed, wait) = self.kind().pick(
            ("SELECT @@GLOBAL.gtid_executed", "WAIT_FOR_EXECUTED_GTID_SET"),
            ("SELECT @@GLOBAL.gtid_binlog_pos", "MASTER_GTID_WAIT"),
        );
        let gtids = expect(source.connect().one(executed), executed);
        let sql = format!("SELECT {wait}({}, 25)", quote_text(gtids.text(0).unwrap()));
        let outcome = expect(self.connect().one(&sql), &sql);
        assert_eq!(outcome.text(0).unwrap(), "0", "the replica stays behind:\n{}", self.log());
    }

    /// Ends this replica's replication for good. It lacks whatever its source commits afterwards.
    pub fn promote(&self) {
        self.execute("STOP REPLICA; RESET REPLICA ALL");
    }
}
