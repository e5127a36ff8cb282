//! What the workspace's fuzz targets need. None of it is API, and any release may change it.

use crate::position::SqlitePosition;

/// Reads any bytes as a position.
pub fn fuzz_position(bytes: &[u8]) {
    if let Ok(position) = SqlitePosition::decode(bytes) {
        assert_eq!(position.encode(), bytes);
    }
}
