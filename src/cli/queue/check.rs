//! `kittyclaw queue check`: the commit gate.

use crate::cli::{Exit, Ui, ui};
use crate::error::{Error, Result};
use crate::ops::Workspace;
use crate::ops::queue::Choice;
use crate::ops::queue::check::{self, QueueViolation, Version};
use crate::queue::rules::Violation;
use crate::sys::text::count;
use crate::views::terminal::{Text, Tone};

/// A hook that prints pages on each commit gets switched off.
const MOST_WARNINGS_IN_A_HOOK: usize = 5;

/// Check the queue's rules; exits 2 if a violation blocks
///
/// On the working file every violation blocks. With --staged or --rev, only those that the change introduces do.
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
    pub(super) fn run(self, workspace: &Workspace, choice: &Choice, ui: Ui) -> Result<Exit> {
        let version = match &self.rev {
            Some(revision) => Version::Commit {
                revision,
                base: self.base.as_deref(),
            },
            None if self.staged => Version::Staged,
            None => Version::WorkingFile,
        };
        let findings = check::check(workspace, choice, &version)?;
        let blocking = findings
            .iter()
            .filter(|finding| finding.violation.blocking)
            .count();
        let loud = Ui {
            quiet: ui.quiet && blocking == 0,
            ..ui
        };
        loud.show(&serde_json::json!({ "violations": findings }), || {
            self.text(&findings, blocking)
        })?;
        Ok(Exit::ALERT.unless(blocking == 0))
    }

    fn text(&self, findings: &[QueueViolation], blocking: usize) -> Text {
        let warnings = findings.len() - blocking;
        let hidden = if self.staged {
            warnings.saturating_sub(MOST_WARNINGS_IN_A_HOOK)
        } else {
            0
        };
        let shown = findings[..warnings - hidden]
            .iter()
            .chain(&findings[warnings..])
            .map(|QueueViolation { violation, .. }| {
                let Violation {
                    rule,
                    message,
                    rows,
                    hint,
                    blocking,
                    ..
                } = violation;
                let (tone, tag) = if *blocking {
                    (Tone::Bad, "error")
                } else {
                    (Tone::Warn, "warning")
                };
                let old = if rule.blocks() && !blocking {
                    ", though this change is let through"
                } else {
                    ""
                };
                let error = Error::new(format!("{message}{old}"))
                    .details(rows.clone())
                    .hint(*hint);
                ui::explain(tone, &format!("{tag} ({}): ", <&str>::from(rule)), &error)
            });
        let text = shown.fold(Text::default(), Text::then);
        let text = text.lines((hidden > 0).then(|| {
            format!(
                "`kittyclaw queue check` shows {}",
                count(hidden, "more warning")
            )
        }));
        match blocking {
            0 if self.staged => text,
            0 => text.tagged(
                Tone::Good,
                "ok",
                format!(": nothing blocks; {}", count(warnings, "warning")),
            ),
            _ if self.staged => text.line(
                "kittyclaw stopped this commit; mend the queue, `git add` it, and commit again",
            ),
            _ => text.tagged(
                Tone::Bad,
                "blocked",
                format!(
                    ": {}, {}",
                    count(blocking, "violation"),
                    count(warnings, "warning")
                ),
            ),
        }
    }
}
