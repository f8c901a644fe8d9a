//! `kittyclaw queue send`

use serde_json::json;

use crate::cli::{Exit, Ui};
use crate::config::Queue;
use crate::error::Result;
use crate::ledger::policy::Purpose;
use crate::queue::send::{self, Consequence, SendOutcome, SendRequest};
use crate::queue::text::sending as text;
use crate::queue::{QueueSelector, push};
use crate::sys::terminal::Text;
use crate::workspace::Workspace;

/// Post the row that is ready with the queue's `command`, once among all clones
///
/// The command gets {id, plannedFor, text, row} as JSON on standard input, and KITTYCLAW_POST_KEY, which is the same for
/// each try of one row on one network. It exits 0 if it has posted, 74 if it cannot tell, and 75 if the service is down.
/// The row is then removed or marked, which you commit unless --push is given.
///
/// Exits 0 if a row was sent; 1 if no row is ready, the slot has had its post or the command exits 75; 2 if the command
/// failed, was stopped or could not tell; 3 if the remote could not be asked or pushed to.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue send --push")]
pub struct SendArgs {
    /// Send even if the slot has had its post
    #[arg(long)]
    force: bool,
    /// Take the queue from the remote branch's tip, and push the change; nothing to send is then exit 0
    #[arg(long)]
    push: bool,
}

impl SendArgs {
    pub(super) fn run(
        self,
        workspace: &Workspace,
        selector: &QueueSelector,
        ui: Ui,
    ) -> Result<Exit> {
        let request = SendRequest {
            force: self.force,
            divert_output: ui.json,
            leaves_file: false,
        };
        let mut results = Vec::new();
        let mut exits = Vec::new();
        let mut has_written = false;
        let mut report = |queue: &Queue, target: Option<&str>, outcome| {
            has_written |= matches!(&outcome, SendOutcome::Sent(post) if post.written);
            let (mut json, exit) = tell(queue, target, outcome, ui);
            exits.push(exit);
            match target {
                Some(target) => {
                    json["target"] = target.into();
                    results.push(json);
                }
                None => ui.confirm(&json, Text::default),
            }
        };
        let sent = if self.push {
            push::send_and_push(workspace, selector, request, &mut report)
        } else {
            send::send(
                &selector.one(workspace, Purpose::Effect)?,
                request,
                &mut report,
            )
        };
        if has_written {
            ui.note("the queue has changed, so commit it; `queue send --push` does that too");
        }
        if !results.is_empty() {
            ui.confirm(&results, Text::default);
        }
        sent?;
        let is_fine = self.push || exits.contains(&Exit::OK);
        Ok(if exits.contains(&Exit::ALERT) {
            Exit::ALERT
        } else {
            Exit::WARN.unless(is_fine)
        })
    }
}

/// Tells people what became of one target's attempt, and returns what `--json` says of it and its exit code.
fn tell(
    queue: &Queue,
    target: Option<&str>,
    outcome: SendOutcome,
    ui: Ui,
) -> (serde_json::Value, Exit) {
    match outcome {
        SendOutcome::Nothing(why) => {
            ui.note(text::nothing(&why, target));
            (json!({ "outcome": "nothing", "message": why }), Exit::WARN)
        }
        // The post is out, so this is a success even if only one of the two writes was made.
        SendOutcome::Sent(recorded) => {
            if !ui.json {
                ui.confirm(&(), || text::sent(&recorded.id, target));
            }
            let mut json = json!(recorded);
            json["outcome"] = "sent".into();
            (json, Exit::OK)
        }
        SendOutcome::Deferred { id } => {
            ui.note(text::deferred(&id, target));
            (json!({ "outcome": "deferred", "id": id }), Exit::WARN)
        }
        SendOutcome::Failed {
            id,
            message,
            failures,
            consequence,
        } => {
            let hint = text::after_failure(queue, &id, target, failures, consequence);
            let set_aside = consequence == Consequence::SetAside;
            ui.error(&text::failed(&id, target, &message).hint(hint));
            (
                json!({ "outcome": "failed", "id": id, "message": message, "failures": failures, "setAside": set_aside }),
                Exit::ALERT,
            )
        }
        SendOutcome::Unknown { id, message } => {
            ui.error(&text::unknown(queue, &id, target, &message));
            (
                json!({ "outcome": "unknown", "id": id, "message": message }),
                Exit::ALERT,
            )
        }
    }
}
