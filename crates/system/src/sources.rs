//! Choosing a source by its URL.

use std::path::Path;
use std::sync::Arc;

use tjnl_model::Fault;
use tjnl_model::connector::{Connector, Upstream};

use crate::schemes::choose;

/// The kinds of source that a program knows, by URL scheme. Each source crate has a [`Connector`].
#[derive(Default)]
pub struct Sources(Vec<Box<dyn Connector>>);

impl Sources {
    /// Adds a kind of source. Where two have the same scheme, the first counts.
    #[must_use]
    pub fn register(mut self, connector: impl Connector + 'static) -> Self {
        self.0.push(Box::new(connector));
        self
    }

    /// The source that `url` names. A relative path is taken from `base`. The error repeats no more of
    /// `url` than its scheme.
    pub fn locate(&self, url: &str, base: impl AsRef<Path>) -> Result<Arc<dyn Upstream>, Fault> {
        let kinds: Vec<_> = self.0.iter().map(|it| (it.schemes(), it.url_form())).collect();
        let (at, rest) = choose("source", &kinds, url)?;
        self.0[at].locate(rest, base.as_ref())
    }
}
