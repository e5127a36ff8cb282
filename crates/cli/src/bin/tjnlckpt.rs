//! The `tjnlckpt` command.

fn main() -> std::process::ExitCode {
    tjnl::tjnlckpt()
}
