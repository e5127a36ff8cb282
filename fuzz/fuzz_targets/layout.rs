//! Any bytes as a layout: no panic, and what is read can be written and read again.
#![no_main]

use std::sync::LazyLock;

use tjnl_codec::Layout;

static VALID: LazyLock<Layout> = LazyLock::new(tjnl_fuzz::layout);

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for bytes in [data, &tjnl_fuzz::edited(VALID.as_bytes(), data)] {
        let Ok(layout) = Layout::parse(bytes) else { continue };
        let written = Layout::new(layout.origin(), layout.table().clone()).unwrap();
        let again = Layout::parse(written.as_bytes()).unwrap();
        assert_eq!((again.origin(), again.table()), (layout.origin(), layout.table()));
    }
});
