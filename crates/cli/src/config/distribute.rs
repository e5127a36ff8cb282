//! `[[distribute]]`: what a queue receives, and in what form.

use std::collections::BTreeMap;

use clap::ValueEnum;
use serde::Deserialize;
use tjnl_codec::CodeSet;
use tjnl_codec::fixed::ByteOrder;
use tjnl_model::scope::Definition;
use tjnl_model::{Fault, did_you_mean};
use tjnl_system::{Distribution, Fixed, Options, QueueName, UpdateMode};
use toml::Spanned;

use super::fixed::{Aliases, Decimal, Layout, Order, Parsed, Widths, Zone};
use super::text::Text;
use super::values::{Size, Word};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    queue: Spanned<QueueName>,
    capture: Option<Spanned<String>>,
    update: Option<Word<Mode>>,
    omit_invalid: Option<bool>,
    pack: Option<bool>,
    max_message: Option<Spanned<Size>>,
    layout: Option<Word<Layout>>,
    tags: Option<bool>,
    byte_order: Option<Word<Order>>,
    code_set: Option<Parsed<CodeSet>>,
    decimal: Option<Word<Decimal>>,
    time_zone: Option<Parsed<Zone>>,
    strict: Option<bool>,
    widths: Option<Widths>,
    aliases: Option<Aliases>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    Update,
    DeleteInsert,
    BeforeAfter,
}

pub(super) fn check(
    sections: Vec<Section>,
    definitions: &BTreeMap<String, Definition>,
    text: &Text,
) -> Result<Vec<Distribution>, Fault> {
    let mut distributions: Vec<Distribution> = Vec::new();
    for section in sections {
        let queue = section.queue.get_ref().clone();
        if distributions.iter().any(|earlier| earlier.queue == queue) {
            let problem = format!("queue {queue} has a [[distribute]] already; it can have one");
            return Err(text.error(section.queue.span(), problem));
        }
        let mut distribution = Distribution::new(queue);
        distribution.options = section.options(text)?;
        distribution.options.definition = section.definition(definitions, text)?.clone();
        distributions.push(distribution);
    }
    Ok(distributions)
}

impl Section {
    fn options(&self, text: &Text) -> Result<Options, Fault> {
        let mut options = Options::default();
        options.update = match self.update {
            None | Some(Word(Mode::Update)) => UpdateMode::Update,
            Some(Word(Mode::DeleteInsert)) => UpdateMode::DeleteInsert,
            Some(Word(Mode::BeforeAfter)) => UpdateMode::BeforeAfter,
        };
        options.omit_invalid = self.omit_invalid.unwrap_or(options.omit_invalid);
        options.pack = self.pack.unwrap_or(options.pack);
        if let Some(size) = &self.max_message {
            options.max_message_bytes = size.get_ref().0.try_into().unwrap_or(usize::MAX);
            options.check().map_err(|error| text.error(size.span(), error))?;
        }
        let mut fixed = self.fixed();
        if let Some(Word(Layout::Fixed)) = self.layout {
            fixed.strict = self.strict.unwrap_or(fixed.strict);
            options.fixed = Some(fixed);
        } else if fixed != Fixed::default() {
            let problem = "tags = false, byte_order, code_set, decimal, time_zone, widths and \
                           aliases are options of the fixed layout; add layout = \"fixed\", or leave \
                           them out";
            return Err(text.error(self.queue.span(), problem));
        }
        Ok(options)
    }

    fn fixed(&self) -> Fixed {
        let mut fixed = Fixed::default();
        let encoding = &mut fixed.encoding;
        encoding.framing.tags = self.tags.unwrap_or(true);
        if let Some(Word(Order::Big)) = self.byte_order {
            encoding.framing.byte_order = ByteOrder::Big;
        }
        encoding.code_set = self.code_set.as_ref().map(|set| set.0).unwrap_or_default();
        encoding.zone_minutes = self.time_zone.as_ref().map_or(0, |zone| zone.0.0);
        fixed.zoned = matches!(self.decimal, Some(Word(Decimal::Zoned)));
        fixed.widths = self.widths.as_ref().map(|widths| widths.0.clone()).unwrap_or_default();
        fixed.aliases = self.aliases.as_ref().map(|aliases| aliases.0.clone()).unwrap_or_default();
        fixed
    }

    fn definition<'a>(
        &self,
        definitions: &'a BTreeMap<String, Definition>,
        text: &Text,
    ) -> Result<&'a Definition, Fault> {
        let names: Vec<_> = definitions.keys().cloned().collect();
        let (name, span) = match (&self.capture, names.as_slice()) {
            (Some(name), _) => (name.get_ref(), name.span()),
            (None, [only]) => (only, self.queue.span()),
            (None, _) => {
                let problem = format!(
                    "add `capture` to this [[distribute]], to say which of {} it takes",
                    names.join(", ")
                );
                return Err(text.error(self.queue.span(), problem));
            }
        };
        definitions.get(name).ok_or_else(|| {
            text.error(span, format!("there is no [capture.{name}]{}", did_you_mean(name, &names)))
        })
    }
}
