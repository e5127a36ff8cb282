//! Knows migration tools by their bookkeeping tables, and says how each gets on with capture.

use tjnl_model::admin::{Finding, Severity};

use crate::schema::Schema;

struct Tool {
    name: &'static str,
    table: &'static str,
    command: &'static str,
    /// What keeps it away from our tables, and the lines for that.
    setting: Option<(&'static str, &'static str)>,
}

const TOOLS: [Tool; 4] = [
    Tool {
        name: "Django",
        table: "django_migrations",
        command: "python manage.py migrate",
        setting: None,
    },
    Tool {
        name: "Alembic",
        table: "alembic_version",
        command: "alembic upgrade head",
        setting: Some((
            "`alembic revision --autogenerate` writes a migration that drops tjnl's tables, unless \
             `context.configure` in env.py has this argument",
            "include_name=lambda name, kind, _: kind != \"table\" or not name.startswith(\"_tjnl_\"),",
        )),
    },
    Tool {
        name: "Prisma",
        table: "_prisma_migrations",
        command: "npx prisma migrate deploy",
        setting: Some((
            "`prisma migrate dev` and `prisma db push` take tjnl's tables for drift, and drop them; \
             use them on another database, and here only",
            "tjnl migrate -- npx prisma migrate deploy",
        )),
    },
    Tool {
        name: "Rails",
        table: "ar_internal_metadata",
        command: "bin/rails db:migrate",
        setting: Some((
            "Rails copies tjnl's tables into db/schema.rb, unless an initializer has this line",
            "ActiveRecord::SchemaDumper.ignore_tables << /^_tjnl_/",
        )),
    },
];

/// What to do about each tool that manages this schema.
pub(crate) fn findings(schema: &Schema) -> Vec<Finding> {
    let mut findings = Vec::new();
    for tool in TOOLS.iter().filter(|tool| schema.table(tool.table).is_some()) {
        let message = format!(
            "{} manages this database. Run its migrations through tjnl, or they may fail on its \
             triggers or leave a gap",
            tool.name
        );
        let remedy = format!("tjnl migrate -- {}", tool.command);
        findings.push(Finding::new(Severity::Warning, message).remedy(remedy));
        let setting = |(message, remedy)| Finding::new(Severity::Warning, message).remedy(remedy);
        findings.extend(tool.setting.map(setting));
    }
    findings
}
