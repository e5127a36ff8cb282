//! What every destination must do, and a queue to try one with.

mod cascades;
mod dying;
mod queue;
mod script;

use tjnl_extractor::Destination;
use tjnl_model::{Column, ColumnType, Operation, Table, Value};

use self::dying::Dying;
pub use cascades::{CASCADES, Cascading};
pub use queue::{TestChange, TestQueue};
pub use script::{fed_table, mysql_table, table};

/// A place that batches go to. The suite inserts rows into the table `numbers (n bigint)`, keyed by `n`.
pub trait Site {
    /// A destination for it, as a new process would open one.
    fn open(&self) -> Box<dyn Destination>;

    /// Every `n` that a reader finds there now, as often as it finds it, in the order of arrival.
    fn numbers(&self) -> Vec<i64>;
}

/// Makes a new, empty site.
pub type Fresh<'a> = &'a dyn Fn() -> Box<dyn Site>;

/// Runs every case of the contract. The output of a failure ends with the case's name.
pub fn check_contract(fresh: Fresh<'_>) {
    macro_rules! run {
        ($($case:ident),*) => {$(
            println!("contract: {}", stringify!($case));
            $case(fresh);
        )*};
    }
    run!(
        batches_arrive_in_order_and_a_checkpoint_alone_is_one,
        a_death_at_any_call_loses_and_doubles_nothing,
        a_queue_that_was_restored_is_refused,
        another_queue_of_the_same_name_is_refused,
        pinned_messages_stay_and_are_not_delivered_again
    );
}

fn insert(queue: &mut TestQueue, numbers: &[i64]) {
    let column = Column::new("n", ColumnType::BigInt).key(true);
    let table = Table::new(None, "numbers", vec![column]).unwrap();
    let rows: Vec<_> = numbers.iter().map(|&number| [Value::Int(number)]).collect();
    queue.commit(&rows.iter().map(|row| (&table, Operation::Insert, &row[..])).collect::<Vec<_>>());
}

fn drain(queue: &TestQueue, site: &dyn Site) -> Vec<(u64, u64)> {
    let (mut deliverer, mut destination) = (queue.deliverer(), site.open());
    let batches = std::iter::from_fn(|| deliverer.deliver(&mut *destination).unwrap());
    batches.map(|batch| (batch.batch, batch.records)).collect()
}

fn batches_arrive_in_order_and_a_checkpoint_alone_is_one(fresh: Fresh<'_>) {
    let (site, mut queue) = (fresh(), TestQueue::default());
    assert_eq!(drain(&queue, &*site), []);
    insert(&mut queue, &[1, 2]);
    insert(&mut queue, &[3]);
    queue.checkpoint("A", None);
    queue.checkpoint("B", None);
    insert(&mut queue, &[4]);
    assert_eq!(drain(&queue, &*site), [(1, 3), (2, 0), (3, 1)]);
    assert_eq!((site.numbers(), queue.depth()), (vec![1, 2, 3, 4], 0));
}

fn a_death_at_any_call_loses_and_doubles_nothing(fresh: Fresh<'_>) {
    for lifetime in 0.. {
        let (site, mut queue) = (fresh(), TestQueue::default());
        insert(&mut queue, &[1, 2]);
        queue.checkpoint("A", None);
        insert(&mut queue, &[3, 4]);
        let mut has_died = false;
        // The second process dies too, as it settles what the first has left.
        for lifetime in [lifetime, lifetime % 5] {
            let (mut deliverer, mut dying) = (queue.deliverer(), Dying::new(site.open(), lifetime));
            while let Ok(Some(_)) = deliverer.deliver(&mut dying) {}
            has_died |= dying.is_dead();
            let seen = site.numbers();
            assert!([&[][..], &[1, 2], &[1, 2, 3, 4]].contains(&&*seen), "{lifetime}: {seen:?}");
            assert!(has_died || seen.len() == 4, "it failed, and was not made to");
        }
        insert(&mut queue, &[5]);
        drain(&queue, &*site);
        assert_eq!((site.numbers(), queue.depth()), (vec![1, 2, 3, 4, 5], 0), "{lifetime}");
        if !has_died {
            assert!(lifetime > 10, "only {lifetime} moments were tried");
            return;
        }
    }
}

fn a_queue_that_was_restored_is_refused(fresh: Fresh<'_>) {
    let (site, mut queue) = (fresh(), TestQueue::default());
    insert(&mut queue, &[1]);
    drain(&queue, &*site);
    let backup = queue.queues.status("Q").unwrap().consumer_state;
    insert(&mut queue, &[2]);
    drain(&queue, &*site);
    let mut consumer = queue.queues.consumer("Q").unwrap();
    consumer.acknowledge(consumer.cursor(), &backup).unwrap();
    drop(consumer);
    insert(&mut queue, &[3]);
    let fault = queue.deliverer().deliver(&mut *site.open()).unwrap_err();
    assert!(fault.to_string().contains("restored"), "{fault}");
    assert_eq!((site.numbers(), queue.depth()), (vec![1, 2], 1));
}

fn another_queue_of_the_same_name_is_refused(fresh: Fresh<'_>) {
    let (site, mut first, mut second) = (fresh(), TestQueue::default(), TestQueue::default());
    insert(&mut first, &[1]);
    drain(&first, &*site);
    insert(&mut second, &[2]);
    let fault = second.deliverer().deliver(&mut *site.open()).unwrap_err();
    assert!(fault.to_string().contains("another queue"), "{fault}");
    assert_eq!((site.numbers(), second.depth()), (vec![1], 1));
}

fn pinned_messages_stay_and_are_not_delivered_again(fresh: Fresh<'_>) {
    let (site, mut queue) = (fresh(), TestQueue::default());
    for number in [1, 2] {
        insert(&mut queue, &[number]);
        let batch = queue.deliverer().pinned_while(|| true).deliver(&mut *site.open()).unwrap();
        assert_eq!((batch.unwrap().records, queue.depth()), (1, number as u64));
    }
    assert_eq!(drain(&queue, &*site), []);
    assert_eq!((site.numbers(), queue.depth()), (vec![1, 2], 0));
}
