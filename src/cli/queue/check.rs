//! `kittyclaw queue check`: the commit gate.

use crate::cli::stream::JsonArray;
use crate::cli::{Exit, Ui, ui};
use crate::error::{Error, Result};
use crate::queue::Choice;
use crate::queue::check::{self, Findings, QueueViolation, Version};
use crate::queue::rules::checks::violation::{Rule, Violation};
use crate::sys::terminal::{Text, Tone};
use crate::sys::text::{count, shell_word};
use crate::workspace::Workspace;

/// A hook that prints pages on each commit gets switched off.
const MOST_WARNINGS_IN_A_HOOK: usize = 5;
/// How many warnings, and how many errors, the text shows.
const MOST_SHOWN: usize = 50;

/// Check the queue's rules; exits 2 if a violation blocks
///
/// Some rules only warn. With --staged or --rev, the others block only what the change introduces.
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
            Ui { quiet, ..ui }.show(&(), || self.text(&findings))?;
        }
        Ok(Exit::ALERT.unless(is_fine))
    }

    /// The flags that judge the same version, and show every violation.
    fn as_json(&self) -> String {
        let given = |flag, value: &Option<String>| {
            value.as_ref().map_or_else(String::new, |value| {
                format!(" {flag} {}", shell_word(value))
            })
        };
        let staged = if self.staged { " --staged" } else { "" };
        format!(
            "{staged}{}{} --json",
            given("--rev", &self.rev),
            given("--base", &self.base)
        )
    }

    /// The violations that block come last, where the eye lands.
    fn text(&self, findings: &Findings) -> Text {
        let (warnings, blocking) = (findings.count(false), findings.count(true));
        let most_warnings = if self.staged {
            MOST_WARNINGS_IN_A_HOOK
        } else {
            MOST_SHOWN
        };
        let shown = findings
            .violations(false)
            .take(most_warnings)
            .chain(findings.violations(true).take(MOST_SHOWN));
        let shown = join_unreadable(shown).into_iter().map(|violation| {
            let Violation {
                rule,
                message,
                rows,
                hint,
                blocking,
                ..
            } = violation;
            let (tone, tag) = if blocking {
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
                .details(rows)
                .hint(hint);
            ui::explain(tone, &format!("{tag} ({}): ", <&str>::from(rule)), &error)
        });
        let text = shown.fold(Text::default(), Text::then);
        let rest = |all: usize, shown: usize, noun| {
            let flag = if all > MOST_SHOWN {
                self.as_json()
            } else {
                String::new()
            };
            (all > shown).then(|| {
                format!(
                    "`kittyclaw queue check{flag}` shows {}",
                    count(all - shown, noun)
                )
            })
        };
        let text = text
            .lines(rest(warnings, most_warnings, "more warning"))
            .lines(rest(blocking, MOST_SHOWN, "more error"));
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

/// Makes one violation of consecutive rows that are unreadable for the same cause, such as a renamed column.
fn join_unreadable(violations: impl Iterator<Item = QueueViolation>) -> Vec<Violation> {
    let mut joined = Vec::from_iter(violations.map(|it| it.violation));
    joined.dedup_by(|next, first| {
        let is_same = next.rule == Rule::Parse
            && (&next.message, next.blocking) == (&first.message, first.blocking);
        if is_same {
            first.rows.append(&mut next.rows);
        }
        is_same
    });
    joined
}
