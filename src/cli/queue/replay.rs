//! `kittyclaw queue replay`

use crate::cli::Exit;
use crate::cli::ui::Ui;
use crate::error::Result;
use crate::queue::SelectedQueue;
use crate::queue::text::replay as text;

/// Ask, of each row that the history shows was sent, whether the rule would have picked it
///
/// If it mostly would, lag and drift can be trusted. Disagreements do not change the exit code; a
/// shallow clone makes it 1.
///
/// A row that has a receipt agrees. One that is flagged as failed, expired, skipped or a draft was not sent. Rows
/// that are removed while others are added are a restock or an edit, unless it is one row that was due, and that no
/// new row resembles or shares a label with.
///
/// A send within 15 minutes of a row's label or expiry is judged at that moment, because a commit's time is only near
/// its post's. A merge, and a commit beside a broken version, are passed over.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue replay")]
pub struct ReplayArgs {
    /// The history of this commit [default: HEAD]
    #[arg(long, value_name = "REV")]
    rev: Option<String>,
}

impl ReplayArgs {
    pub(super) fn run(self, selected: &SelectedQueue<'_>, ui: Ui) -> Result<Exit> {
        let (found, truncated) = selected.replay(self.rev.as_deref(), ui.walking())?;

        ui.show(&found, || text::render(&found))?;
        Ok(Exit::WARN.unless(!truncated))
    }
}
