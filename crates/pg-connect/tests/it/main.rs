//! Connections to a real server, and the settings that lead to them.

mod connections;
mod settings;
mod silence;
