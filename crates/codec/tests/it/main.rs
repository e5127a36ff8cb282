//! The formats: their exact bytes, round trips, and bad input.

mod bytes;
mod fixed;
mod round_trip;
