//! Listed columns, masks and row filters.
