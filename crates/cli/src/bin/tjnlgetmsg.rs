//! The `tjnlgetmsg` command.

fn main() -> std::process::ExitCode {
    tjnl::tjnlgetmsg()
}
