//! What the tests of several crates share. It is never published, and reports failure by panicking.
