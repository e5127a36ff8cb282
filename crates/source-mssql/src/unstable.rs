//! What the workspace's tests and fuzz targets need. None of it is API, and any release may change it.

use tjnl_model::Fault;

use crate::connection::Connection;
use crate::position::MssqlPosition;
use crate::url::Url;

/// Reads any bytes as a position.
pub fn fuzz_position(bytes: &[u8]) {
    if let Ok(position) = MssqlPosition::parse(bytes) {
        assert_eq!(position.to_bytes(), bytes);
    }
}

/// Reads any text as a URL.
pub fn fuzz_url(text: &str) {
    let _ = Url::parse(text);
}

/// A plain session, in which tests play the application.
pub struct TestClient(Connection);

impl TestClient {
    /// Connects.
    pub fn connect(url: &str) -> Result<Self, Fault> {
        Ok(Self(Connection::open(&Url::parse(url)?)?))
    }

    /// Runs a batch whose results hold only integers, and returns them in order. NULL is left out.
    pub fn run(&mut self, sql: &str) -> Result<Vec<i64>, Fault> {
        let mut numbers = Vec::new();
        for row in self.0.query(sql)? {
            for index in 0..row.0.len() {
                numbers.extend(row.optional_int(index)?);
            }
        }
        Ok(numbers)
    }
}
