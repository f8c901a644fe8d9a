//! What the commit gate found.

use crate::error::Error;
use crate::queue::check::{Findings, Version};
use crate::queue::rules::checks::violation::{Rule, Violation};
use crate::sys::terminal::{Text, Tone, explain};
use crate::sys::text::{count, shell_word};

/// The number of breaches of one rule that the text shows. It counts the rest.
const MOST_SHOWN: usize = 5;
/// The number for a rule that only warns in a hook, since a hook that prints pages on each commit gets switched off.
const MOST_WARNINGS_IN_A_HOOK: usize = 2;

/// The violations that block come last, where the eye lands.
pub fn render(findings: &Findings, version: &Version) -> Text {
    let is_staged = matches!(version, Version::Staged);
    let warnings = findings.count(false);
    let blocking = findings.count(true);
    let most_warnings = if is_staged {
        MOST_WARNINGS_IN_A_HOOK
    } else {
        MOST_SHOWN
    };
    let mut text = Text::default();
    for (queue, total, first) in findings
        .by_rule(false, most_warnings)
        .chain(findings.by_rule(true, MOST_SHOWN))
    {
        let shown = if total > first.len() {
            let listing = queue.command_line(&format!("check{}", json_flags(version)));
            let rest = format!("and {} more, which `{listing}` lists", total - first.len());
            Vec::from_iter(summarise(first, rest))
        } else {
            join_unreadable(first)
        };
        text = shown.into_iter().map(describe).fold(text, Text::then);
    }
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
fn json_flags(version: &Version) -> String {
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

/// One violation that stands for many of its rule, with the rows of the `first` of them and a line for the `rest`.
fn summarise(first: Vec<Violation>, rest: String) -> Option<Violation> {
    let mut rows = Vec::from_iter(first.iter().flat_map(|violation| violation.rows.clone()));
    rows.dedup();
    rows.push(rest);
    Some(Violation {
        rows,
        ..first.into_iter().next()?
    })
}

/// Makes one violation of consecutive rows that are unreadable for the same cause, such as a renamed column.
fn join_unreadable(mut joined: Vec<Violation>) -> Vec<Violation> {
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
