//! What AWS's own tools do before their first request: find the region, endpoint and credentials.

mod chain;
mod endpoints;
mod keys;
mod profiles;
mod settings;
mod sources;
mod transport;

pub(crate) use chain::credentials;
pub(crate) use endpoints::bucket_url;
pub(crate) use settings::{Settings, Variables};
pub(crate) use transport::{Route, Transport, get, is_loopback};
