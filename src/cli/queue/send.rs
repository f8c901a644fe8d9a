//! `kittyclaw queue send|next|done|release`: the posting job's calls.

use std::path::PathBuf;

use serde_json::json;

use crate::cli::{Exit, Ui, values};
use crate::error::{Context, Error, Result};
use crate::ops::Workspace;
use crate::ops::queue::send::{self, SendOutcome, SendRequest};
use crate::ops::queue::{Choice, Chosen, done, next, release};
use crate::sys::text::{count, shell_word};
use crate::views::terminal::Text;

/// Post the row that is ready with the queue's `command`, once among all clones
///
/// Exits 0 if it was sent; 1 if no row is ready or the slot has had its post; 2 if the command failed
/// or was stopped; 3 if the remote could not be asked, and nothing happened.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue send --quiet")]
pub struct SendArgs {
    /// Send even if the slot has had its post
    #[arg(long)]
    force: bool,
}

/// Offer a row again, after a job that left no result or after max_failures
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue release p41")]
pub struct ReleaseArgs {
    /// The row's id
    #[arg(value_parser = values::name::<String>, allow_hyphen_values = true)]
    id: String,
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
    /// Say what would be recorded, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl SendArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        let command = |verb, id: &str| format!("`kittyclaw queue {verb} {}`", shell_word(id));
        let (json, error) = match send::send(
            chosen,
            SendRequest {
                force: self.force,
                divert_output: ui.json,
            },
        )? {
            SendOutcome::Nothing(why) => {
                ui.confirm(
                    &json!({ "outcome": "nothing", "message": why }),
                    Text::default,
                );
                ui.note(why);
                return Ok(Exit::WARN);
            }
            // The post is out, so this is a success even if only one of the two writes was made.
            SendOutcome::Sent(recorded) => {
                let mut json = json!(recorded);
                json["outcome"] = "sent".into();
                ui.confirm(&json, || Text::of(format!("sent {}", recorded.id)));
                return Ok(Exit::OK);
            }
            SendOutcome::Failed {
                id,
                message,
                failures,
                set_aside,
            } => {
                let hint = match set_aside {
                    true => format!(
                        "after {} it is set aside; mend the cause, then run {}",
                        count(failures, "failure"),
                        command("release", &id)
                    ),
                    false => format!(
                        "the next job tries it again; this was failure {failures} of {}",
                        chosen.queue.max_failures
                    ),
                };
                let json = json!({ "outcome": "failed", "id": id, "message": message, "failures": failures, "setAside": set_aside });
                (
                    json,
                    Error::new(format!("{id} was not sent: {message}")).hint(hint),
                )
            }
            SendOutcome::Unknown { id, message } => {
                let hint = format!(
                    "look at the account; if the post is there, run {}; if not, {}",
                    command("done", &id),
                    command("release", &id)
                );
                let json = json!({ "outcome": "unknown", "id": id, "message": message });
                (
                    json,
                    Error::new(format!("{id} may or may not have been sent: {message}")).hint(hint),
                )
            }
        };
        ui.confirm(&json, Text::default);
        ui.error(&error);
        Ok(Exit::ALERT)
    }
}

impl ReleaseArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        let outcome = release::release(chosen, &self.id)?;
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
        let recorded = done::done(workspace, choice, &self.id, self.dry_run)?;
        let verb = match () {
            () if recorded.repeated => "was recorded as sent before",
            () if self.dry_run => "would be recorded as sent",
            () => "is recorded as sent",
        };
        ui.confirm(&recorded, || Text::of(format!("{} {verb}", self.id)));
        Ok(Exit::WARN.unless(!recorded.is_partial))
    }
}
