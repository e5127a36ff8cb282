//! The `tjnl` command.

fn main() -> std::process::ExitCode {
    tjnl::tjnl()
}
