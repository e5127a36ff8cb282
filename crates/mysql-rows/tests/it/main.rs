//! What was written, what the log gives and what a query gives must be the same, on both servers.

mod bytes;
mod cases;
mod charsets;
mod json;
mod tables;
mod texts;
mod trial;
mod values;
