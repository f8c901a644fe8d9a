//! `kittyclaw queue check`: the commit gate.

use serde::Serialize;

use super::Choice;
use crate::cli::{Context, Exit, ui};
use crate::config::{Config, Queue};
use crate::error::{Error, Result};
use crate::queue::gate::Change;
use crate::queue::rules::{self, Violation};
use crate::queue::{Document, Situation, Store};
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
pub struct Check {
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

#[derive(Serialize)]
struct Finding {
    queue: String,
    #[serde(flatten)]
    violation: Violation,
}

impl Check {
    pub(super) fn run(self, context: &Context, choice: &Choice) -> Result<Exit> {
        let Context { repo, ui, .. } = context;
        let mut change = match &self.rev {
            Some(revision) => Some(Change::commit(repo, revision, self.base.as_deref())?),
            None => self
                .staged
                .then(|| Change::staged(repo, context.journal.clock.now()))
                .transpose()?,
        };
        let mut committed = None;
        if let Some(change) = change.as_mut().filter(|_| context.config_file.is_none()) {
            committed = match change.config() {
                // This commit did not break it, and may be the posting job's.
                Err(error) if change.keeps_config()? => {
                    ui.warn_of(&error.within("the queue was not checked"));
                    return Ok(Exit::OK);
                }
                config => config?,
            };
        }
        let config: Config = committed.map_or_else(|| context.local_config(), Ok)?;
        let mut findings = Vec::new();
        for (name, queue) in choice.all(context, &config)? {
            let violations = match &mut change {
                Some(change) => match change.judge(&name, &queue)? {
                    Some(violations) => violations,
                    None if choice.file.is_some() => {
                        return Err(Error::new(format!("{} is not in the commit", queue.path)));
                    }
                    None => {
                        ui.warn(format!(
                            "the queue {} is not in the commit, so nothing guards it",
                            queue.path
                        ));
                        continue;
                    }
                },
                None => working_file(context, &queue)?,
            };
            findings.extend(violations.into_iter().map(|violation| Finding {
                queue: name.clone(),
                violation,
            }));
        }
        // What blocks comes last, where the eye lands.
        findings.sort_by_key(|finding| finding.violation.blocking);
        let blocking = findings
            .iter()
            .filter(|finding| finding.violation.blocking)
            .count();
        let loud = ui::Ui {
            quiet: ui.quiet && blocking == 0,
            ..*ui
        };
        loud.show(&serde_json::json!({ "violations": findings }), || {
            self.text(&findings, blocking)
        })?;
        Ok(Exit::ALERT.unless(blocking == 0))
    }

    fn text(&self, findings: &[Finding], blocking: usize) -> Text {
        let warnings = findings.len() - blocking;
        let hidden = if self.staged {
            warnings.saturating_sub(MOST_WARNINGS_IN_A_HOOK)
        } else {
            0
        };
        let shown = findings[..warnings - hidden]
            .iter()
            .chain(&findings[warnings..])
            .map(|Finding { violation, .. }| {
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

fn working_file(context: &Context, queue: &Queue) -> Result<Vec<Violation>> {
    let bytes = Store::new(&context.repo, queue, context.repo.require_worktree()?).bytes()?;
    Ok(match Document::parse(&bytes, queue) {
        Ok(document) => rules::check(Situation {
            queue,
            document: &document,
            sent: &[],
            now: context.journal.clock.now(),
        }),
        Err(unreadable) => vec![Violation::of_file(&unreadable, queue)],
    })
}
