//! Throwaway object stores on loopback, a client that shares no code with ours, and a server that
//! stands between them or plays a source of credentials.

mod bucket;
mod mock;
mod servers;

pub use bucket::TestBucket;
pub use mock::{Mock, Request, refusal, reply};
pub use servers::{Store, tools};

/// The id of the dummy key that every store here takes.
pub const KEY_ID: &str = "dummy-key-id";
/// Its secret.
pub const SECRET: &str = "dummy-secret-key";

/// The variables that lead a client to a port on loopback with the dummy key, and nowhere else.
pub fn variables(port: u16) -> Vec<(String, String)> {
    let endpoint = format!("http://127.0.0.1:{port}");
    let pairs = [
        ("AWS_ACCESS_KEY_ID", KEY_ID),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ENDPOINT_URL", &endpoint),
        ("AWS_ENDPOINT_URL_S3", &endpoint),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        // An empty variable counts as unset, and these put the developer's own aside.
        ("AWS_SESSION_TOKEN", ""),
        ("AWS_PROFILE", ""),
        ("AWS_DEFAULT_PROFILE", ""),
        ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", ""),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ];
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}
