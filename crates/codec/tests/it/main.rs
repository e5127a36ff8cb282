//! The formats: their exact bytes, round trips, and bad input.

mod bytes;
mod round_trip;
