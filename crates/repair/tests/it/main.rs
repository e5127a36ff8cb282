//! A small whole store, damaged in every way, through the real stages and through a repair.

mod crashes;
mod oracle;
mod sweep;
mod system;

/// All the cases together need an optimised build, so without `TJNL_DAMAGE=all` a sample is tried.
fn is_thorough() -> bool {
    std::env::var("TJNL_DAMAGE").is_ok_and(|it| it == "all")
}

/// Runs `check` on every item, on two threads.
fn each<T: Sync>(items: &[T], check: impl Fn(&T) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..2 {
            let check = &check;
            scope.spawn(move || items.iter().skip(first).step_by(2).for_each(check));
        }
    });
}
