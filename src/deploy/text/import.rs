//! What an import did, or would do.

use crate::deploy::receipt::import::Imported;
use crate::sys::terminal::Text;
use crate::sys::text::count;

/// How many unreadable lines are named on standard error.
const MOST_SHOWN: usize = 100;

/// A warning for each of the first unreadable lines, and one for all the rest.
pub fn unreadable(done: &Imported) -> Vec<String> {
    let shown = done.unreadable.iter().take(MOST_SHOWN);
    let mut warnings =
        Vec::from_iter(shown.map(|bad| format!("{}:{}: {}", bad.file, bad.line, bad.message)));
    let rest = done.unreadable.len() - warnings.len();
    if rest > 0 {
        warnings.push(format!(
            "and {}, which --json lists",
            count(rest, "more unreadable line")
        ));
    }
    warnings
}

pub fn summary(done: &Imported, dry_run: bool) -> Text {
    let verb = if dry_run { "would import" } else { "imported" };
    let skipped = match done.skipped {
        Some(lines) => format!(", {lines} skipped"),
        None => String::new(),
    };
    Text::of(format!(
        "{verb} {} to {} from {}; {}, {} unreadable{skipped}",
        count(done.imported, "receipt"),
        done.channel,
        count(done.files, "file"),
        count(done.duplicates, "duplicate"),
        done.unreadable.len()
    ))
}
