//! `kittyclaw queue send|next|done|release`: the posting job's calls.

use std::path::PathBuf;

use serde_json::json;

use crate::cli::{Exit, Ui, values};
use crate::error::{Context, Error, Result};
use crate::ledger::policy::Purpose;
use crate::queue::send::{self, SendOutcome, SendRequest};
use crate::queue::{Choice, Chosen, done, next, push, release};
use crate::sys::terminal::Text;
use crate::sys::text::{count, shell_word};
use crate::workspace::Workspace;

/// Post the row that is ready with the queue's `command`, once among all clones
///
/// The command gets {id, plannedFor, text, row} as JSON on standard input. The row is then removed or marked, which
/// you commit unless --push is given. Exits 0 if it was sent; 1 if no row is ready, the slot has had its post or the command exits 75; 2 if the
/// command failed or was stopped; 3 if the remote could not be asked or pushed to.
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

/// Offer a row again, after a job that left no result or after max_failures
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue release p41")]
pub struct ReleaseArgs {
    /// The row's id
    #[arg(value_parser = values::name::<String>, allow_hyphen_values = true)]
    id: String,
    /// Only on this one of the queue's targets
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
}

/// Print the row to send now; exits 1 if none is ready
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw queue next --json\n  kittyclaw queue next --output /tmp/post.json"
)]
pub struct NextArgs {
    /// Write the JSON to FILE, and print only the id
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Record that a post has gone out, then remove or mark its row
///
/// It is harmless to repeat. If only one of the two can be written, it exits 1, and `next` still
/// does not offer the row again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue done p41")]
pub struct DoneArgs {
    /// The id that `queue next` gave
    #[arg(value_parser = values::name::<String>, allow_hyphen_values = true)]
    id: String,
    /// Only on this one of the queue's targets
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Say what would be recorded, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl SendArgs {
    pub(super) fn run(self, workspace: &Workspace, choice: &Choice, ui: Ui) -> Result<Exit> {
        let request = SendRequest {
            force: self.force,
            divert_output: ui.json,
            leaves_file: false,
        };
        let (mut results, mut exits) = (Vec::new(), Vec::new());
        let mut report = |target: Option<&str>, outcome| {
            let (mut json, exit) = tell(target, outcome, ui);
            exits.push(exit);
            match target {
                Some(target) => {
                    json["target"] = target.into();
                    results.push(json);
                }
                None => ui.confirm(&json, Text::default),
            }
        };
        let sent = match self.push {
            true => push::send_and_push(workspace, choice, request, &mut report),
            false => send::send(
                &choice.one(workspace, Purpose::Effect)?,
                request,
                &mut report,
            ),
        };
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
fn tell(target: Option<&str>, outcome: SendOutcome, ui: Ui) -> (serde_json::Value, Exit) {
    let (to, flag) = target
        .map(|name| {
            (
                format!(" to {name}"),
                format!(" --target {}", shell_word(name)),
            )
        })
        .unwrap_or_default();
    let command = |verb, id: &str| format!("`kittyclaw queue {verb} {}{flag}`", shell_word(id));
    match outcome {
        SendOutcome::Nothing(why) => {
            ui.note(target.map_or(why.clone(), |name| format!("{name}: {why}")));
            (json!({ "outcome": "nothing", "message": why }), Exit::WARN)
        }
        // The post is out, so this is a success even if only one of the two writes was made.
        SendOutcome::Sent(recorded) => {
            if !ui.json {
                ui.confirm(&(), || Text::of(format!("sent {}{to}", recorded.id)));
            }
            if recorded.written {
                ui.note("the queue has changed, so commit it; `queue send --push` does that too");
            }
            let mut json = json!(recorded);
            json["outcome"] = "sent".into();
            (json, Exit::OK)
        }
        SendOutcome::Deferred { id } => {
            ui.note(format!("{id} was not sent{to}: the command says that the service is down or out of quota, so the row waits"));
            (json!({ "outcome": "deferred", "id": id }), Exit::WARN)
        }
        SendOutcome::Failed {
            id,
            message,
            failures,
            set_aside,
            max_failures,
        } => {
            ui.error(
                &Error::new(format!("{id} was not sent{to}: {message}")).hint(match set_aside {
                    true => format!(
                        "after {} it is set aside; mend the cause, then run {}",
                        count(failures, "failure"),
                        command("release", &id)
                    ),
                    false => format!(
                        "the next job tries it again; this was failure {failures} of {max_failures}"
                    ),
                }),
            );
            (
                json!({ "outcome": "failed", "id": id, "message": message, "failures": failures, "setAside": set_aside }),
                Exit::ALERT,
            )
        }
        SendOutcome::Unknown { id, message } => {
            let hint = format!(
                "look at the account; if the post is there, run {}; if not, {}",
                command("done", &id),
                command("release", &id)
            );
            ui.error(
                &Error::new(format!("{id} may or may not have been sent{to}: {message}"))
                    .hint(hint),
            );
            (
                json!({ "outcome": "unknown", "id": id, "message": message }),
                Exit::ALERT,
            )
        }
    }
}

impl ReleaseArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        let outcome = release::release(chosen, &self.id, self.target.as_deref())?;
        let verb = if outcome.released {
            "will be offered again"
        } else {
            "is not being held back"
        };
        ui.confirm(&outcome, || Text::of(format!("{} {verb}", self.id)));
        Ok(Exit::OK)
    }
}

impl NextArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        let Some(offer) = next::next(chosen)? else {
            ui.show(&(), Text::default)?;
            ui.note("no row is ready");
            return Ok(Exit::WARN);
        };
        if let Some(path) = &self.output {
            let json = serde_json::to_vec(&offer).context(|| "cannot encode the row")?;
            std::fs::write(path, json).context(|| format!("cannot write {}", path.display()))?;
        }
        if self.output.is_some() && !ui.json {
            ui.raw(format!("{}\n", offer.id).as_bytes())?;
        } else {
            ui.show(&offer, || {
                Text::of(format!(
                    "{}  {}",
                    offer.id,
                    offer
                        .planned_for
                        .map_or("undated".into(), |label| label.to_string())
                ))
                .lines(offer.text.lines())
            })?;
        }
        Ok(Exit::OK)
    }
}

impl DoneArgs {
    pub(super) fn run(self, workspace: &Workspace, choice: &Choice, ui: Ui) -> Result<Exit> {
        let recorded = done::done(
            workspace,
            choice,
            &self.id,
            self.target.as_deref(),
            self.dry_run,
        )?;
        let verb = match () {
            () if recorded.repeated => "was recorded as sent before",
            () if self.dry_run => "would be recorded as sent",
            () => "is recorded as sent",
        };
        ui.confirm(&recorded, || Text::of(format!("{} {verb}", self.id)));
        Ok(Exit::WARN.unless(!recorded.is_partial))
    }
}
