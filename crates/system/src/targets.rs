//! Choosing the database of a copy by its URL.

use std::path::Path;
use std::sync::Arc;

use tjnl_apply::target::{Connector, Target};
use tjnl_model::Fault;

use crate::schemes::choose;

/// The kinds of target that a program knows, by URL scheme. Each target crate has a [`Connector`].
#[derive(Default)]
pub struct Targets(Vec<Box<dyn Connector>>);

impl Targets {
    /// Adds a kind of target. Where two have the same scheme, the first counts.
    #[must_use]
    pub fn register(mut self, connector: impl Connector + 'static) -> Self {
        self.0.push(Box::new(connector));
        self
    }

    /// The target that `url` names. A relative path is taken from `base`. The error repeats no more of
    /// `url` than its scheme.
    pub fn locate(&self, url: &str, base: impl AsRef<Path>) -> Result<Arc<dyn Target>, Fault> {
        let kinds: Vec<_> = self.0.iter().map(|it| (it.schemes(), it.url_form())).collect();
        let (at, rest) = choose("target", &kinds, url)?;
        self.0[at].locate(rest, base.as_ref())
    }
}
