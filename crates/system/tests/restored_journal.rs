//! A journal that comes back from a backup, and a queue that is replaced around that time.

use std::fs;
use std::process::Command;

use tjnl_model::stage::{Stage, Step};
use tjnl_source_feed::{FeedConnector, FeedSource};
use tjnl_system::*;

struct Shop {
    dir: tempfile::TempDir,
    system: System,
}

impl Shop {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut config = Config::new("SHOP".parse().unwrap(), dir.path());
        config.set_source(Sources::default().register(FeedConnector).locate("feed:", "").unwrap());
        let mut distribution = Distribution::new("Q".parse().unwrap());
        distribution.options.pack = false;
        config.distributions.push(distribution);
        config.tuning.distribution_step_bytes = Some(1);
        Self { dir, system: System::new(config, Host::real()).unwrap() }
    }

    /// Feeds one transaction, whose rows have these ids.
    fn feed(&self, ids: &[u32]) {
        let insert = |id| format!(r#"{{"tx":"A","op":"insert","table":"t","row":{{"id":{id}}}}}"#);
        let lines: Vec<_> = ids.iter().map(insert).collect();
        let (name, text) = (ids[0].to_string(), lines.join("\n") + "\n" + COMMIT);
        let input = |at: Option<&[u8]>| {
            Ok(FeedInput::new(FeedSource::reader(&name, std::io::Cursor::new(text), at)?))
        };
        self.system.feed(input).unwrap();
    }

    fn copy(&self, from: &str, to: &str) {
        let [from, to] = [from, to].map(|name| self.dir.path().join(name));
        let _ = fs::remove_dir_all(&to);
        assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
    }

    fn restore_and_restart(&self) {
        self.copy("backup", "journal");
        self.system.init(&InitOptions::default().restart(true)).unwrap();
    }

    fn lose_queues(&self) {
        fs::remove_dir_all(self.dir.path().join("queues")).unwrap();
    }

    fn distributor(&self) -> Box<dyn Stage> {
        let options = RunOptions::default().only([Role::Distribute]);
        self.system.stages(&options).unwrap()[0].open().unwrap()
    }

    fn messages(&self) -> u64 {
        self.system.queues().status("Q").unwrap().messages
    }
}

const COMMIT: &str = "{\"tx\":\"A\",\"op\":\"commit\"}\n";

fn drain(stage: &mut dyn Stage) {
    while stage.step().unwrap() != Step::Idle {}
}

#[test]
fn a_queue_that_is_lost_after_a_restart_is_not_new_to_a_journal_from_before_it() {
    // With nothing fed after the backup, the queue's position needs no moving.
    for later in [&[][..], &[2]] {
        let shop = Shop::new();
        shop.feed(&[1]);
        shop.copy("journal", "backup");
        later.iter().for_each(|&id| shop.feed(&[id]));
        drain(&mut *shop.distributor());
        shop.restore_and_restart();
        shop.lose_queues();
        drain(&mut *shop.distributor());

        let out = shop.dir.path().join("out.jnl");
        let options = ExtractOptions::new(Extent::OneBatch(out), Format::default());
        let extracted = shop.system.extract(&"Q".parse().unwrap(), &options, |_| Ok(()));
        let fault = extracted.expect_err("row 1 would come again, with no gap");
        assert!(fault.to_string().contains("has been replaced"), "{fault}");
    }
}

#[test]
fn a_successor_does_not_wait_for_a_begun_transaction_that_the_restored_journal_lacks() {
    for is_deleted in [true, false] {
        let shop = Shop::new();
        shop.feed(&[1]);
        drain(&mut *shop.distributor());
        shop.copy("journal", "backup");
        shop.feed(&[2, 3, 4, 5]);
        let mut distributor = shop.distributor();
        distributor.step().unwrap();
        drop(distributor);
        assert!(shop.system.queues().status("Q").unwrap().senders[0].mid_unit);
        if is_deleted {
            shop.system.delete_queue("Q", true).unwrap();
        } else {
            // The journal's own record of the place is then all that tells of it.
            shop.copy("journal/Q.reader", "backup/Q.reader");
            shop.lose_queues();
        }
        shop.restore_and_restart();

        let mut distributor = shop.distributor();
        drain(&mut *distributor);
        let before = shop.messages();
        shop.feed(&[6]);
        drain(&mut *distributor);
        assert_eq!(shop.messages(), before + 1, "deleted: {is_deleted}");
    }
}
