//! What the commit gate found.

use crate::error::Error;
use crate::queue::check::{Findings, QueueViolation, Version};
use crate::queue::rules::checks::violation::{Rule, Violation};
use crate::sys::terminal::explain;
use crate::sys::terminal::{Text, Tone};
use crate::sys::text::{count, shell_word};

/// A hook that prints pages on each commit gets switched off.
const MOST_WARNINGS_IN_A_HOOK: usize = 5;
/// How many warnings, and how many errors, the text shows.
const MOST_SHOWN: usize = 50;

/// The violations that block come last, where the eye lands.
pub fn render(findings: &Findings, version: &Version<'_>) -> Text {
    let is_staged = matches!(version, Version::Staged);
    let warnings = findings.count(false);
    let blocking = findings.count(true);
    let most_warnings = if is_staged {
        MOST_WARNINGS_IN_A_HOOK
    } else {
        MOST_SHOWN
    };
    let shown = findings
        .violations(false)
        .take(most_warnings)
        .chain(findings.violations(true).take(MOST_SHOWN));
    let shown = join_unreadable(shown).into_iter().map(describe);
    let text = shown.fold(Text::default(), Text::then);
    let rest = |all: usize, shown: usize, noun| {
        let flag = if all > MOST_SHOWN {
            json_flags(version)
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
        0 if is_staged => text,
        0 => text.tagged(
            Tone::Good,
            "ok",
            format!(": nothing blocks; {}", count(warnings, "warning")),
        ),
        _ if is_staged => text
            .line("kittyclaw stopped this commit; mend the queue, `git add` it, and commit again"),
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

fn describe(violation: Violation) -> Text {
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
    explain(tone, &format!("{tag} ({}): ", <&str>::from(rule)), &error)
}

/// The flags that judge the same version, and show every violation.
fn json_flags(version: &Version<'_>) -> String {
    match version {
        Version::WorkingFile => " --json".into(),
        Version::Staged => " --staged --json".into(),
        Version::Commit {
            revision,
            base: None,
        } => format!(" --rev {} --json", shell_word(revision)),
        Version::Commit {
            revision,
            base: Some(base),
        } => format!(
            " --rev {} --base {} --json",
            shell_word(revision),
            shell_word(base)
        ),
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
