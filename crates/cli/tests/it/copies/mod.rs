//! From a database to a copy in another, judged by asking both databases.

mod books;
mod guards;
mod guide;
#[cfg(feature = "mysql")]
mod mysql;
mod types;

use tjnl_testkit::postgres::{Client, Cluster};

use crate::harness::Site;

/// The sections that have a queue of this name applied to a target.
pub(crate) fn sections(queue: &str, target: &str) -> String {
    format!(
        "\n[[distribute]]\nqueue = '{queue}'\ncapture = 'main'\n\
         [[apply]]\nqueue = '{queue}'\ntarget = '{target}'\n"
    )
}

/// The statement that a stop tells the operator to run in the target.
pub(crate) fn remedy(stderr: &str) -> Option<&str> {
    Some(stderr.rsplit_once("Run `")?.1.split_once("` in the target")?.0)
}

/// The rows of a query as the server prints them, sorted.
pub(crate) fn rows(client: &mut Client, query: &str) -> Vec<String> {
    let rows = client.query(&format!("SELECT q::text FROM ({query}) q ORDER BY 1"), &[]);
    rows.expect(query).iter().map(|row| row.get(0)).collect()
}

/// A source and a target on the shared server.
struct Pair {
    site: Site,
    /// The source's, then the target's.
    urls: [String; 2],
    source: Client,
    target: Client,
}

impl Pair {
    fn new(source_schema: &str, target_schema: &str) -> Self {
        let cluster = Cluster::shared();
        let databases = [(); 2].map(|()| cluster.create_database());
        let [mut source, mut target] = databases.each_ref().map(|name| cluster.client(name));
        source.batch_execute(source_schema).unwrap();
        target.batch_execute(target_schema).unwrap();
        Self { site: Site::new(), urls: databases.map(|name| cluster.url(&name)), source, target }
    }

    fn init(&self) {
        let [source, target] = &self.urls;
        self.site.ok(&format!("tjnl init {source} --snapshot --mend --to {target}"));
    }

    /// Commits in the source, and brings that to the target.
    #[track_caller]
    fn change(&mut self, sql: &str) {
        self.source.batch_execute(sql).expect(sql);
        self.site.ok("tjnl run --once");
    }

    #[track_caller]
    fn agree_on(&mut self, query: &str) {
        assert_eq!(rows(&mut self.target, query), rows(&mut self.source, query), "{query}");
    }
}
