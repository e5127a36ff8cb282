//! The layouts that queues keep.

use std::collections::HashMap;

use anyhow::{Context, Result};
use tjnl_codec::fixed::LayoutSet;
use tjnl_codec::{Error, Layout, LayoutId};

use tjnl_system::System;

/// Each in the order of its arrival.
#[derive(Default)]
pub(crate) struct Attached {
    pub(crate) layouts: Vec<Layout>,
    pub(crate) sets: Vec<LayoutSet>,
}

impl Attached {
    pub(crate) fn to(system: &System, queues: &[String]) -> Result<Self> {
        let (mut found, mut by_id) = (Self::default(), HashMap::new());
        for queue in queues {
            for (name, bytes) in system.queues().attachments(queue)? {
                let context = || format!("attachment {name} of queue {queue}");
                let id = LayoutId::of(&bytes);
                if name == id.attachment_name() {
                    let layout = Layout::parse(&bytes).with_context(context)?;
                    by_id.insert(id, layout.clone());
                    found.layouts.push(layout);
                } else if name == LayoutSet::attachment_name(id) {
                    let layout = |id| by_id.get(&id).cloned().ok_or(Error::NoLayout(id));
                    found.sets.push(LayoutSet::parse(&bytes, layout).with_context(context)?);
                }
            }
        }
        Ok(found)
    }

    /// The newest set if the newest layout is fixed, and else the newest layout of each table.
    pub(crate) fn newest(mut self) -> (Vec<Layout>, Option<LayoutSet>) {
        let fixed = self.layouts.last().is_some_and(|layout| layout.form().is_some());
        if let Some(set) = self.sets.pop().filter(|_| fixed) {
            return (set.layouts().map(|(layout, _)| layout.clone()).collect(), Some(set));
        }
        let (mut newest, mut places) = (Vec::<Layout>::new(), HashMap::new());
        for layout in self.layouts {
            let name = (layout.origin().to_owned(), layout.table().to_string());
            let place = *places.entry(name).or_insert(newest.len());
            match newest.get_mut(place) {
                Some(older) => *older = layout,
                None => newest.push(layout),
            }
        }
        (newest, None)
    }
}
