//! Control totals.
