//! `tjnl queue`.

mod define;
mod messages;
mod show;

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use tjnl_queue::{Gap, Manager};

use crate::exit::Done;
use crate::global::Global;
use crate::host;
use crate::output::Output;
use tjnl_model::count;
use tjnl_system::QueueName;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Create a queue
    Create(define::Create),
    /// List the queues
    List,
    /// Show a queue's definition, contents and senders
    Show {
        /// The queue
        queue: QueueName,
    },
    /// Change a queue's maximums and retention, also while it is in use
    Alter(define::Alter),
    /// Delete a queue
    Delete {
        /// The queue
        queue: QueueName,
        /// Also if it holds messages, which are lost
        #[arg(long)]
        force: bool,
    },
    /// Pause put, get or transmission, until it is resumed
    Pause(define::Switch),
    /// End a pause
    Resume(define::Switch),
    /// Put messages: all of them, or none
    Put(messages::Put),
    /// Print messages, and consume them
    Get(messages::Get),
    /// List messages without consuming them
    Browse(messages::Browse),
    /// Go on past a gap, without the messages that are lost
    AcceptGap {
        /// The queue
        queue: QueueName,
    },
    /// Forget a sender that is gone for good, with its position and its unfinished unit
    Forget {
        /// The queue
        queue: QueueName,
        /// The sender, as `show` lists it
        sender: String,
    },
    /// Remove the messages whose retention is over, as `tjnl run` does at an interval
    Sweep,
}

impl Command {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let (system, output) = (host::open(global)?, global.output());
        let queues = system.queues();
        match self {
            Self::Create(create) => create.run(&system, output)?,
            Self::List => show::list(queues, output)?,
            Self::Show { queue } => show::one(queues, &system.find_queue(&queue)?, output)?,
            Self::Alter(alter) => alter.run(&system, output)?,
            Self::Delete { queue, force } => {
                let name = system.delete_queue(queue.as_str(), force)?;
                output.result(&format!("deleted queue {name}"), &json!({"deleted": name}))?;
            }
            Self::Pause(switch) => switch.run(&system, true, output)?,
            Self::Resume(switch) => switch.run(&system, false, output)?,
            Self::Put(put) => put.run(&system, output)?,
            Self::Get(get) => return get.run(&system, output),
            Self::Browse(browse) => browse.run(&system, output)?,
            Self::AcceptGap { queue } => accept_gap(queues, &system.find_queue(&queue)?, output)?,
            Self::Forget { queue, sender } => {
                let gap = system.forget_sender(queue.as_str(), &sender)?;
                let after = if gap { "; its unfinished unit is now a gap" } else { "" };
                let text = format!("queue {queue} has forgotten sender {sender}{after}");
                output.result(&text, &json!({"forgotten": sender, "gap": gap}))?;
            }
            Self::Sweep => {
                while queues.sweep()? {}
                output.result(
                    "the messages whose retention is over are removed",
                    &json!({"swept": true}),
                )?;
            }
        }
        Ok(Done::Ok)
    }
}

fn accept_gap(queues: &Manager, name: &str, output: Output) -> Result<()> {
    let Some(Gap { numbers, causes, remnants, .. }) = queues.accept_gap(name)? else {
        return output.result(&format!("queue {name} has no gap"), &json!({"gap": null}));
    };
    let before = numbers.start.saturating_sub(queues.status(name)?.cursor);
    let mut text = format!("accepted a gap in queue {name}: {}", causes.join("; "));
    if remnants > 0 {
        text +=
            &format!("\ndropped with it, as part of a broken unit: {}", count(remnants, "message"));
    }
    if before > 0 {
        let before = count(before, "message");
        text += &format!(
            "\nstill to be taken before the gap: {before}; extraction stops once at the gap"
        );
    }
    let gap = json!({
        "first": numbers.start,
        "last": numbers.end - 1,
        "causes": causes,
        "dropped_messages": remnants,
        "messages_before": before,
    });
    output.result(&text, &json!({"gap": gap}))
}
