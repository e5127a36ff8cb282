//! The `sqlite3` shell as an unmodified application, with a SQLite of its own.

use std::io::{BufRead, BufReader, PipeReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};

const ERRORS: [&str; 3] = ["Parse error", "Runtime error", "Error"];
const DONE: &str = "-- done --";

/// A running shell. Dropping it kills it, as a crash would.
#[derive(Debug)]
pub struct Shell {
    child: Child,
    input: ChildStdin,
    output: BufReader<PipeReader>,
}

impl Shell {
    /// Opens or creates `database`, with a busy timeout and no trust in its schema.
    ///
    /// # Panics
    /// If `sqlite3` is not on the `PATH`.
    pub fn open(database: &Path) -> Self {
        let (output, writer) = std::io::pipe().expect("a pipe");
        let mut child = Command::new("sqlite3")
            .args(["-batch", "-init", "/dev/null"])
            .arg(database)
            .stdin(Stdio::piped())
            .stdout(writer.try_clone().expect("a second end"))
            .stderr(writer)
            .spawn()
            .expect("these tests need the sqlite3 shell; install the package sqlite3");
        let input = child.stdin.take().expect("a piped input");
        let mut shell = Self { child, input, output: BufReader::new(output) };
        shell.run(".timeout 60000\nPRAGMA trusted_schema = OFF; PRAGMA synchronous = OFF;");
        shell
    }

    /// Runs whole statements, and returns what they printed, errors included. An error skips the
    /// rest of its line.
    pub fn try_run(&mut self, sql: &str) -> String {
        std::thread::scope(|scope| {
            scope.spawn(|| writeln!(self.input, "{sql}\n.print {DONE}").expect("a live shell"));
            let mut printed = String::new();
            loop {
                let mut line = Vec::new();
                let length = self.output.read_until(b'\n', &mut line).expect("the shell's output");
                assert!(length > 0, "the shell ended: {printed}");
                if line.trim_ascii() == DONE.as_bytes() {
                    return printed.trim_end().to_owned();
                }
                printed.push_str(&String::from_utf8_lossy(&line));
            }
        })
    }

    /// As [`try_run`](Self::try_run), but panics on an error.
    pub fn run(&mut self, sql: &str) -> String {
        let printed = self.try_run(sql);
        let is_error = |line: &str| ERRORS.iter().any(|start| line.starts_with(start));
        assert!(!printed.lines().any(is_error), "{sql}: {printed}");
        printed
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        // Either fails only if the shell is gone already.
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
