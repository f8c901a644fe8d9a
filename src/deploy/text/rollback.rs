//! What a rollback does, or would do.

use crate::deploy::run::rollback::PlannedRollback;
use crate::sys::terminal::Text;
use crate::sys::text::count;

/// One line on where a rollback goes. `verb` is such as "would roll back".
pub fn headline(verb: &str, planned: &PlannedRollback) -> String {
    let targets = if planned.targets.is_empty() {
        String::new()
    } else {
        format!(" ({})", planned.targets.join(", "))
    };
    let effect = match (&planned.unknown, planned.leaving.len()) {
        (Some(why), _) => format!("; what leaves is unknown, since {why}"),
        (None, 0) => String::new(),
        (None, commits) => format!(", which takes {} away:", count(commits, "commit")),
    };
    format!(
        "{verb} {}{targets} to {:.10}{effect}",
        planned.channel, planned.to
    )
}

/// The commits that a rollback takes away.
pub fn leaving(planned: &PlannedRollback) -> Text {
    Text::default().lines(planned.leaving.iter().map(|commit| format!("  {commit}")))
}

/// The answer of `rollback --dry-run`.
pub fn dry_run(all: &[PlannedRollback]) -> Text {
    all.iter().fold(Text::default(), |text, planned| {
        text.line(headline("would roll back", planned))
            .then(leaving(planned))
    })
}
