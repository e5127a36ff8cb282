//! Logs, bars, colour, pipes and help.

use std::process::{Command, Stdio};

use super::rows;
use crate::harness::{Running, Site, json_lines};

/// All that a command writes to a terminal, which util-linux's `script` gives it.
fn on_terminal(site: &Site, line: &str, no_color: bool) -> String {
    let mut script = Command::new("script");
    script
        .args(["-qec", &line.replacen("tjnl", "\"$TJNL\"", 1), "/dev/null"])
        .current_dir(site.path(""));
    script.env_clear().envs([("TERM", "xterm"), ("TJNL", env!("CARGO_BIN_EXE_tjnl"))]);
    Running::start(script.envs(no_color.then_some(("NO_COLOR", "1")))).wait().exits(0).stdout
}

/// A system with 2 MB in its journal.
fn with_backlog() -> Site {
    let site = Site::new();
    site.ok("tjnl init feed:");
    site.feed(&rows(1..=20, 100_000)).exits(0);
    site
}

#[cfg(feature = "sqlite")]
#[test]
fn a_terminal_gets_bars_for_snapshot_backlog_and_extraction_and_nothing_else_does() {
    let fill = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
                INSERT INTO t SELECT hex(zeroblob(2000)) FROM n;";
    for is_terminal in [true, false] {
        let site = Site::new();
        let mut app = tjnl_testkit::sqlite::Shell::open(&site.path("shop.db"));
        app.run("CREATE TABLE t (v); INSERT INTO t VALUES (1);");
        let draws = |line: &str, words: &str| match is_terminal {
            true => assert!(on_terminal(&site, line, false).contains(words), "{line}"),
            false => assert!(!site.ok(line).stderr.contains(['\r', '\x1b']), "{line}"),
        };
        draws("tjnl init sqlite:shop.db --snapshot", " rows, ");
        app.run(fill);
        draws("tjnl run --once --only capture", " changes, ");
        draws("tjnl run --once --only distribute", " MiB, ");
        draws("tjnl extract QUE01 -f all", "extraction of QUE01");
    }
}

#[test]
fn only_a_terminal_gets_colour_and_no_color_turns_it_off() {
    let site = with_backlog();
    assert!(on_terminal(&site, "tjnl status", false).contains("\x1b[31munhealthy"));
    for line in ["tjnl status", "tjnl --help"] {
        assert!(!on_terminal(&site, line, true).contains('\x1b'));
        assert!(!site.ok(line).stdout.contains('\x1b'));
    }
}

#[test]
fn logs_have_levels_and_as_json_take_in_the_last_error() {
    let site = with_backlog();
    assert_eq!(site.ok("tjnl run --once --log-level warning").stderr, "");
    site.ok("tjnl run --once --log-level debug").says("debug: distribution to QUE01");

    let mut command = site.command("tjnl extract NO --dir out");
    let failed = command.env("TJNL_LOG_FORMAT", "json").output().unwrap();
    let log = site.ok("tjnl run --once --log-format json").stderr
        + str::from_utf8(&failed.stderr).unwrap();
    let lines = json_lines(&log);
    assert_eq!(lines.iter().map(|line| &line["level"]).collect::<Vec<_>>(), ["info", "error"]);
    assert!(lines[1]["message"].as_str().unwrap().contains("has no queue NO"));
    assert!(lines[1]["time"].as_str().unwrap().ends_with('Z'));
}

#[cfg(feature = "sqlite")]
#[test]
fn what_stops_init_is_logged_as_an_error() {
    let site = Site::new();
    tjnl_testkit::sqlite::Shell::open(&site.path("shop.db")).run("CREATE TABLE t (v);");
    let ran = site.run("tjnl init sqlite:shop.db --table absent --log-level error").exits(1);
    assert!(ran.stderr.starts_with("error: "), "{}", ran.stderr);
}

#[test]
fn a_closed_pipe_is_no_error_and_changes_no_verdict() {
    let site = with_backlog();
    let ends = |line: &str, status| {
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        let ended = site.command(line).stdout(closed()).stderr(closed()).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{line}");
    };
    for (line, status) in [
        ("tjnl run --once", 0),
        ("tjnl extract QUE01 -f batch", 0),
        ("tjnl cat batch", 0),
        ("tjnl status", 0),
        ("tjnl status --check", 1),
        ("tjnl completions bash", 0),
        ("tjnl --help", 0),
    ] {
        ends(line, status);
    }

    site.feed(&rows(21..=22, 1)).exits(0);
    site.ok("tjnl run --once");
    site.ok("tjnl extract QUE01 -f cut");
    let bytes = std::fs::read(site.path("cut")).unwrap();
    site.write("cut", &bytes[..bytes.len() - 1]);
    ends("tjnl cat cut", 1);
    ends("tjnl verify cut", 1);
}

#[test]
fn help_manual_pages_and_completions_cover_the_commands() {
    let site = Site::new();
    assert!(site.ok("tjnl queue alter --help").stdout.contains("Examples:\n  tjnl queue alter"));
    site.ok("tjnl man pages");
    assert!(site.read("pages/tjnl-status.1").contains(r"tjnl status \-\-check"));
    for page in ["tjnl.1", "tjnl-queue-accept-gap.1", "tjnlgetmsg.1", "tjnlckpt.1"] {
        assert!(site.read(format!("pages/{page}")).contains(".SH SYNOPSIS"));
    }

    let ask =
        "COMP_WORDS=(tjnl status --pro) COMP_CWORD=2; _tjnl tjnl --pro status; echo $COMPREPLY";
    site.write("script", site.ok("tjnl completions bash").stdout + ask);
    let bash = Command::new("bash").arg(site.path("script")).output().unwrap();
    assert_eq!(bash.stdout, b"--prometheus\n");
}

#[test]
fn no_path_or_name_drives_the_terminal() {
    let site = Site::with_config(
        "source = 'feed:'\n[[distribute]]\nqueue = 'Q'\nlayout = 'fixed'\n\
         [[extract]]\nqueue = 'Q'\ndir = \"o\\nFORGED\\u001b[2J\\u009b\"\n",
    );
    let (table, column) = ("t\u{9b}\u{202E}", "c\u{202E}\u{2066}");
    let columns = [serde_json::json!({"name": column, "type": "varchar(4)"})];
    let lines = [
        serde_json::json!({"op": "table", "table": table, "columns": columns}),
        serde_json::json!({"op": "insert", "table": table, "row": {column: "\u{202E}"}}),
    ];
    site.feed(&lines.map(|line| format!("{line}\n")).concat()).exits(0);
    let shown = |command: &mut Command| {
        let ran = Running::start(command).wait();
        let text = format!("{}{}", ran.stdout, ran.stderr);
        let is_raw = |c: char| c != '\n' && c.is_control() || matches!(c, '\u{202E}' | '\u{2066}');
        assert!(!text.contains(is_raw) && !text.contains("\nFORGED"), "{command:?}: {text:?}");
        assert!(
            text.contains("FORGED") || text.to_uppercase().contains("202E"),
            "{command:?}: {text}"
        );
        ran
    };
    let lines = ["run --once", "status", "status --json", "status --prometheus", "layout Q --as c"];
    for line in lines.into_iter().chain(["layout Q --as cobol", "extract Q\u{202E} -f x"]) {
        shown(&mut site.command(&format!("tjnl {line}")));
    }
    assert!(
        shown(&mut site.command("tjnl layout Q --as sql")).stdout.contains(r#"U&"c\202E\2066""#)
    );
    let layout = shown(&mut site.command("tjnl layout Q --log-format json")).stdout;
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&layout).unwrap()["tables"][0]["table"],
        table
    );
    let batch = site.path("o\nFORGED\x1b[2J\u{9b}/Q-0000000001.jnl");
    assert_eq!(shown(site.command("tjnl cat").arg(&batch)).json()[0]["after"][column], "\u{202E}");
    shown(site.command("tjnl cat --table").arg(&batch));
}
