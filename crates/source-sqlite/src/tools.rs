//! Knows migration tools by their bookkeeping tables, and says how each gets on with capture.

use tjnl_model::Remedy;
use tjnl_model::admin::{Finding, Severity};

use crate::schema::Schema;

struct Tool {
    name: &'static str,
    table: &'static str,
    command: &'static str,
    /// How it may harm our tables, and what keeps it from that.
    danger: Option<(&'static str, Guard)>,
}

#[derive(Clone, Copy)]
enum Guard {
    /// A line for the tool's configuration.
    Setting(&'static str),
    /// Using no other command than the tool's `command`.
    OnlyMigrate,
}

const TOOLS: [Tool; 4] = [
    Tool {
        name: "Django",
        table: "django_migrations",
        command: "python manage.py migrate",
        danger: None,
    },
    Tool {
        name: "Alembic",
        table: "alembic_version",
        command: "alembic upgrade head",
        danger: Some((
            "`alembic revision --autogenerate` writes a migration that drops tjnl's tables, unless \
             `context.configure` in env.py has this argument",
            Guard::Setting(
                "include_name=lambda name, kind, _: kind != \"table\" or not name.startswith(\"_tjnl_\"),",
            ),
        )),
    },
    Tool {
        name: "Prisma",
        table: "_prisma_migrations",
        command: "npx prisma migrate deploy",
        danger: Some((
            "`prisma migrate dev` and `prisma db push` take tjnl's tables for drift, and drop them; \
             use them on another database, and here only",
            Guard::OnlyMigrate,
        )),
    },
    Tool {
        name: "Rails",
        table: "ar_internal_metadata",
        command: "bin/rails db:migrate",
        danger: Some((
            "Rails copies tjnl's tables into db/schema.rb, unless an initializer has this line",
            Guard::Setting("ActiveRecord::SchemaDumper.ignore_tables << /^_tjnl_/"),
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
        let migrate = Remedy::MigrateWith { tool: tool.command.to_owned() };
        findings.push(Finding::new(Severity::Warning, message).operation(migrate.clone()));
        findings.extend(tool.danger.map(|(danger, guard)| match guard {
            Guard::Setting(line) => Finding::new(Severity::Warning, danger).remedy(line),
            Guard::OnlyMigrate => Finding::new(Severity::Warning, danger).operation(migrate),
        }));
    }
    findings
}
