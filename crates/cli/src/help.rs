//! The examples in each command's help and manual page.

use clap::Command;

/// Each is shown under the command that it runs, and under that command's group.
pub(crate) const EXAMPLES: &str = "\
tjnl demo
tjnl init sqlite:shop.db
tjnl init postgres://app@localhost/shop --snapshot --dir out --format jsonl
tjnl init postgres://app@localhost/shop --to sqlite:copy.db
tjnl init mysql://capture@localhost/shop --snapshot --cascades resend --dir out
tjnl init --restart --snapshot   # after a gap
tjnl init --recheck              # after a gap that came of a mistyped source
tjnl run
tjnl run --once                  # for cron: stops when it has caught up
tjnl run --init --listen 9187    # for a container: the same at every start
tjnl run --only capture,distribute --log-format json
tjnl feed changes.jsonl
tjnl feed - --id 2026-01-31 < changes.jsonl
tjnl checkpoint DAYEND --id 2026-01-31
tjnl extract QUE01 -f day1.jsonl
tjnl extract QUE01 --dir out --format csv
tjnl extract QUE01 --dir out --format jsonl --until DAYEND --id 2026-01-31
tjnl extract QUE01 --dir s3://lake/shop --format parquet
tjnl extract QUE01 --dir out --again --batch 12-14
tjnl extract QUE01 --dir redo --again --until DAYEND --id 2026-01-31
tjnl batches QUE01
tjnl apply QUE01 --to sqlite:copy.db
tjnl apply QUE01 --to postgres://dw@warehouse/shop --until DAYEND --id 2026-01-31
tjnl apply QUE01 --restart       # when the target cannot catch up
tjnl compare QUE01
tjnl compare QUE01 --to sqlite:copy.db --table orders
tjnl compare QUE01 --mend
tjnl cat day1.jnl
tjnl cat day1.jnl --table
tjnl verify                      # the journal and the queues
tjnl verify out
tjnl repair
tjnl layout QUE01 --as cobol > records.cpy
tjnl layout QUE01 --as sql
tjnl status
tjnl status --check --max-age 15m --max-retained-bytes 2GiB --min-free-bytes 1GiB
tjnl status --check --allow-stopped   # where cron starts the stages
tjnl status --prometheus > tjnl.tmp && mv tjnl.tmp tjnl.prom
tjnl snapshot
tjnl snapshot orders customers --queue QUE02
tjnl snapshot --cancel
tjnl accept
tjnl migrate add-column.sql
tjnl migrate -- python manage.py migrate
tjnl detach
tjnl queue create JOBS --max-messages 1000
tjnl queue create ORDERS --kind transmit --address HQ --remote-queue INBOX
tjnl queue list
tjnl queue show QUE01
tjnl queue alter QUE01 --max-bytes 2GiB
tjnl queue delete JOBS
tjnl queue pause QUE01 --put
tjnl queue resume QUE01
tjnl queue put JOBS first second
tjnl queue get JOBS --all
tjnl queue browse JOBS
tjnl queue accept-gap QUE01
tjnl queue forget ORDERS SHOP2
tjnl queue sweep
tjnl address add HQ postgres://tjnl@db.example/queues --remote-system HQ --password-env HQ_PASSWORD
tjnl address add NEXTDOOR /srv/other-system
tjnl address list
tjnl address remove NEXTDOOR
tjnl store create
tjnl store create --print-sql > for-the-dba.sql
tjnl store drop
tjnl completions bash > /etc/bash_completion.d/tjnl
tjnl man /usr/local/share/man/man1";

/// Gives the subcommands of `command`, whose command line starts with `prefix`, their examples.
pub(crate) fn with_examples(command: Command, prefix: &str) -> Command {
    command.mut_subcommands(|command| {
        let prefix = format!("{prefix}{} ", command.get_name());
        let lines = EXAMPLES.lines().filter(|line| format!("{line} ").starts_with(&prefix));
        let lines: String = lines.map(|line| format!("\n  {line}")).collect();
        let note = command.get_after_help().map_or(String::new(), |note| format!("{note}\n\n"));
        match lines.is_empty() {
            true => command,
            false => with_examples(command, &prefix).after_help(format!("{note}Examples:{lines}")),
        }
    })
}
