//! Capture from real SQLite databases.

mod contract;
