//! `kittyclaw queue check`: the commit gate.

use crate::cli::stream::JsonArray;
use crate::cli::{Exit, Ui};
use crate::error::Result;
use crate::queue::QueueSelector;
use crate::queue::check::{self, Version};
use crate::queue::text::check as text;
use crate::workspace::Workspace;

/// Check the queue's rules; exits 2 if a violation blocks
///
/// Some rules only warn. With --staged or --rev, the others block only what the change introduces. Under the
/// pre-commit framework, --staged judges the range that it is run on or, outside a commit, a queue that has no staged
/// change in full.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw queue check\n  kittyclaw queue check --rev HEAD --base origin/main"
)]
pub struct GateArgs {
    /// Judge what is staged, under the staged config
    #[arg(long, conflicts_with = "rev")]
    staged: bool,
    /// Judge this commit, under its own config
    #[arg(long, value_name = "REV")]
    rev: Option<String>,
    /// The commit to compare it with [default: its parents]
    #[arg(long, value_name = "REV", requires = "rev")]
    base: Option<String>,
}

impl GateArgs {
    pub(super) fn run(
        self,
        workspace: &Workspace,
        selector: &QueueSelector,
        ui: Ui,
    ) -> Result<Exit> {
        let version = match self.rev {
            Some(revision) => Version::Commit {
                revision,
                base: self.base,
            },
            None if self.staged => check::version_in_hook(workspace, selector)?,
            None => Version::WorkingFile,
        };
        let findings = check::check(workspace, selector, &version)?;
        let is_fine = findings.count(true) == 0;
        if ui.json {
            let mut array = JsonArray::new(Some("violations"));
            for violation in findings.violations(false).chain(findings.violations(true)) {
                if array.push(&violation)?.is_break() {
                    break;
                }
            }
            array.finish()?;
        } else {
            let quiet = ui.quiet && is_fine;
            Ui { quiet, ..ui }.show(&(), || text::render(&findings, &version))?;
        }
        Ok(Exit::ALERT.unless(is_fine))
    }
}
