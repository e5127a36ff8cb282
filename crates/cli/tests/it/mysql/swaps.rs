//! The statements by which gh-ost and pt-online-schema-change alter a table, among writes to it.

use super::{System, on_both};

const ORDERS: &str = "
    CREATE TABLE orders (id int PRIMARY KEY, note varchar(9));
    INSERT INTO orders VALUES (1, 'a'), (2, 'b'), (3, 'c')";

/// Up to the swap. gh-ost repeats the application's changes by itself, from the log.
const GH_OST: [&str; 2] = [
    "drop /* gh-ost */ table if exists `_orders_ghc`;
     create /* gh-ost */ table `_orders_ghc` (id bigint unsigned auto_increment primary key,
         hint varchar(64) charset ascii not null, value varchar(4096) charset ascii not null);
     create /* gh-ost */ table `_orders_gho` like `orders`;
     alter /* gh-ost */ table `_orders_gho` ADD paid int NOT NULL DEFAULT 5;
     insert /* gh-ost */ into `_orders_ghc` values (1, 'state', 'GhostTableMigrated');
     insert /* gh-ost */ ignore into `_orders_gho` (id, note)
         (select id, note from `orders` force index (`PRIMARY`) lock in share mode);
     UPDATE orders SET note = 'during' WHERE id = 1;
     update /* gh-ost */ `_orders_gho` set note = 'during' where id = 1",
    "create /* gh-ost */ table `_orders_del` (id int primary key) comment='ghost-cut-over-sentry';
     lock /* gh-ost */ tables `orders` write, `_orders_del` write;
     drop /* gh-ost */ table if exists `_orders_del`;
     unlock /* gh-ost */ tables;
     rename /* gh-ost */ table `orders` to `_orders_del`, `_orders_gho` to `orders`;
     drop /* gh-ost */ table if exists `_orders_ghc`",
];

/// Triggers repeat the application's changes, so one statement logs rows of both tables.
const PT_ONLINE_SCHEMA_CHANGE: [&str; 2] = [
    "CREATE TABLE `_orders_new` (`id` int NOT NULL, `note` varchar(9), PRIMARY KEY (`id`));
     ALTER TABLE `_orders_new` ADD paid int NOT NULL DEFAULT 5;
     CREATE TRIGGER `pt_osc_orders_upd` AFTER UPDATE ON `orders` FOR EACH ROW
         REPLACE INTO `_orders_new` (`id`, `note`) VALUES (NEW.`id`, NEW.`note`);
     INSERT LOW_PRIORITY IGNORE INTO `_orders_new` (`id`, `note`)
         SELECT `id`, `note` FROM `orders` LOCK IN SHARE MODE /*pt-online-schema-change copy table*/;
     UPDATE orders SET note = 'during' WHERE id = 1",
    "ANALYZE TABLE `_orders_new` /* pt-online-schema-change */;
     RENAME TABLE `orders` TO `_orders_old`, `_orders_new` TO `orders`;
     DROP TABLE IF EXISTS `_orders_old`;
     DROP TRIGGER IF EXISTS `pt_osc_orders_upd`",
];

#[test]
fn an_online_schema_change_sends_the_table_anew_and_no_work_table() {
    on_both(|kind| {
        for [copy, swap] in [GH_OST, PT_ONLINE_SCHEMA_CHANGE] {
            let mut system = System::new(kind, ORDERS);
            system.sql(copy);
            assert_eq!(system.run_once().is_true().outline(), ["u orders 1"]);
            system.sql(swap);
            system.sql("DELETE FROM orders WHERE id = 2");
            let period = system.run_once();
            assert_eq!(period.is_true().reported("resent", true), ["orders"]);
            assert!(period.lines.iter().all(|line| line["source"]["table"] == "orders"));
            system.sql_checkpoint("UPDATE orders SET paid = 6 WHERE id = 3");
            assert_eq!(system.run_once().is_true().outline(), ["u orders 3"]);
            system.assert_healthy();
        }
    });
}
