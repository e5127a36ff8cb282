//! Tests of the public API, on made-up events, on stored logs and on the logs of running servers.

mod charsets;
mod damage;
mod events;
mod forge;
mod gtids;
mod live;
mod migrations;
mod statements;
mod summary;
