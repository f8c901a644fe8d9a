//! `kittyclaw queue done`

use crate::cli::{Exit, Ui, values};
use crate::error::Result;
use crate::queue::text::sending as text;
use crate::queue::{QueueSelector, done};
use crate::workspace::Workspace;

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

impl DoneArgs {
    pub(super) fn run(
        self,
        workspace: &Workspace,
        selector: &QueueSelector,
        ui: Ui,
    ) -> Result<Exit> {
        let recorded = done::done(
            workspace,
            selector,
            &self.id,
            self.target.as_deref(),
            self.dry_run,
        )?;
        ui.confirm(&recorded, || text::done(&self.id, &recorded, self.dry_run));
        Ok(Exit::WARN.unless(!recorded.is_partial))
    }
}
