//! The commands and options by which messages name the libraries' remedies.

use tjnl_model::Remedy;

pub(crate) fn wording(remedy: &Remedy) -> Option<String> {
    let command = |arguments: &str| Some(format!("`tjnl {arguments}`"));
    let option = |name: &str| Some(format!("--{name}"));
    match remedy {
        Remedy::Init => command("init"),
        Remedy::InitWithSnapshot => command("init --snapshot"),
        Remedy::Restart => command("init --restart --snapshot"),
        Remedy::RestartWithoutSnapshot => command("init --restart"),
        Remedy::Recheck => command("init --recheck"),
        Remedy::Run => command("run"),
        Remedy::RunOnce => command("run --once"),
        Remedy::DistributeOnce => command("run --once --only distribute"),
        Remedy::Status => command("status"),
        Remedy::Verify => command("verify"),
        Remedy::Repair => command("repair"),
        Remedy::Snapshot => command("snapshot"),
        Remedy::SnapshotOfTable => command("snapshot TABLE"),
        Remedy::SnapshotOfTables => command("snapshot TABLE…"),
        Remedy::Migrate => command("migrate"),
        Remedy::Detach => command("detach"),
        Remedy::Feed => command("feed"),
        Remedy::DeleteQueue { queue } => command(&format!("queue delete {queue}")),
        Remedy::ForgetSender { queue, sender } => {
            command(&format!("queue forget {queue} {sender}"))
        }
        Remedy::AcceptTableChanges => command("accept"),
        Remedy::RestartProcess => Some("the `tjnl run` that is up".to_owned()),
        Remedy::Checkpoint => command("checkpoint"),
        Remedy::WithdrawSnapshots => command("snapshot --cancel"),
        Remedy::PrintInstallScript => command("init SOURCE --print-sql"),
        Remedy::MigrateWith { tool } => command(&format!("migrate -- {tool}")),
        Remedy::CreateStore => command("store create"),
        Remedy::AddAddress => command("address add"),
        Remedy::ListQueues => command("queue list"),
        Remedy::ShowQueue { queue } => command(&format!("queue show {queue}")),
        Remedy::CreateQueue { queue } => command(&format!("queue create {queue}")),
        Remedy::AlterQueue => command("queue alter"),
        Remedy::ResumeQueue => command("queue resume"),
        Remedy::AlterOrResumeQueue => Some("`tjnl queue alter` or `resume`".to_owned()),
        Remedy::AcceptQueueGap { queue } => command(&format!("queue accept-gap {queue}")),
        Remedy::ForceDeleteQueue { queue } => command(&format!("queue delete {queue} --force")),
        Remedy::RestartOptions => Some("`--restart --snapshot`".to_owned()),
        Remedy::PasswordVariableOption => option("password-env"),
        Remedy::PasswordFileOption => option("password-file"),
        Remedy::NewInputId => Some("an --id that has not been used".to_owned()),
        Remedy::SameInputId => Some("the same --id".to_owned()),
        Remedy::SkipLines { lines } => option(&format!("skip {lines}")),
        Remedy::DescribeLayout => command("layout"),
        Remedy::TakeMessage => command("queue get"),
        Remedy::DeleteQueueByForce => command("queue delete --force"),
        Remedy::ResolveAsDelivered => Some("`--resolve delivered`".to_owned()),
        Remedy::ResolveAsUndelivered => Some("`--resolve redo`".to_owned()),
        Remedy::DirectoryOption => option("dir"),
        Remedy::ResendTable { queue, table } => {
            command(&format!("snapshot {} --queue {queue}", shell_word(table)))
        }
        Remedy::RestartCopy { queue } => command(&format!("apply {queue} --restart")),
        Remedy::Apply { queue } => command(&format!("apply {queue}")),
        Remedy::SenderOption => option("sender"),
        Remedy::AdoptOption => Some("--adopt, or `adopt = true` in [[apply]]".to_owned()),
        Remedy::SnapshotOption => option("snapshot"),
        Remedy::MendOption => option("mend"),
        Remedy::ForceOption => option("force"),
        Remedy::OnlyOption => option("only"),
        Remedy::MessageLengthOption => option("message-length"),
        Remedy::RemoteSystemOption => option("remote-system"),
        Remedy::InputIdOption => option("id"),
        Remedy::ListBatches { queue } => command(&format!("batches {queue}")),
        Remedy::FormatOption => option("format"),
        Remedy::ChooseCascades => {
            Some("--cascades, `cascades` under [mysql], or TJNL_CASCADES".to_owned())
        }
        Remedy::FollowRun => Some("that --dir, --until and --id".to_owned()),
        _ => None,
    }
}

/// A name as one argument of a command that may be pasted into a shell.
fn shell_word(name: &str) -> String {
    let name = tjnl_model::printable(name);
    match name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '.') {
        true => name.to_string(),
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}
