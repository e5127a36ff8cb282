//! `[[apply]]`: keeping a copy in step as a part of `tjnl run`.

use serde::Deserialize;
use tjnl_model::Fault;
use tjnl_system::{Application, Extraction, QueueName};
use toml::Spanned;

use super::targets::{locate_target, unavailable};
use super::text::Text;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    queue: Spanned<QueueName>,
    target: Spanned<String>,
    schema: Option<Spanned<String>>,
    #[serde(default)]
    adopt: bool,
}

pub(super) fn check(
    sections: Vec<Section>,
    extractions: &[Extraction],
    text: &Text,
) -> Result<Vec<Application>, Fault> {
    let mut applications: Vec<Application> = Vec::new();
    for Section { queue, target: url, schema, adopt } in sections {
        let mut taken = (extractions.iter().map(|it| (&it.queue, "[[extract]]")))
            .chain(applications.iter().map(|it| (&it.queue, "[[apply]]")));
        if let Some((name, section)) = taken.find(|(name, _)| *name == queue.get_ref()) {
            let problem = format!(
                "queue {name} has an {section} already, and each message is taken once; for a second \
                 copy, distribute to a second queue"
            );
            return Err(text.error(queue.span(), problem));
        }
        let target = text.expand(&url).and_then(|expanded| {
            locate_target(&expanded, text.dir()).map_err(|fault| text.error(url.span(), fault))
        });
        let target = match target {
            Err(fault) if url.get_ref().contains("${") => unavailable(&fault),
            target => target?,
        };
        if let Some(schema) = &schema
            && (schema.get_ref().is_empty() || !target.has_schemas())
        {
            return Err(text.error(
                schema.span(),
                "the target can have no such schema: the name is empty, or this kind of target has \
                 no schemas; remove `schema`",
            ));
        }
        let mut application = Application::new(queue.into_inner(), target);
        application.schema = schema.map(Spanned::into_inner);
        application.adopt = adopt;
        applications.push(application);
    }
    Ok(applications)
}
