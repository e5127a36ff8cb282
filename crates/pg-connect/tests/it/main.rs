//! Connections to a real server, and the settings that lead to them.

mod connections;
mod demands;
mod settings;
mod silence;
