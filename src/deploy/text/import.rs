//! What an import did, or would do.

use foldhash::HashMap;

use crate::deploy::import::BadLine;
use crate::deploy::receipt::import::Imported;
use crate::sys::terminal::Text;
use crate::sys::text::count;

/// How many kinds of fault are named on standard error.
const MOST_SHOWN: usize = 20;

/// One warning for each kind of fault, with the first line that has it.
pub fn unreadable(done: &Imported) -> Vec<String> {
    let mut kinds = Vec::<(&BadLine, usize)>::new();
    let mut places = HashMap::default();
    for bad in &done.unreadable {
        let place = *places.entry(kind_of(&bad.message)).or_insert(kinds.len());
        match kinds.get_mut(place) {
            Some((_, others)) => *others += 1,
            None => kinds.push((bad, 0)),
        }
    }
    let warning = |(bad, others): &(&BadLine, usize)| match others {
        0 => format!("{}:{}: {}", bad.file, bad.line, bad.message),
        _ => format!(
            "{}:{} and {}: {}",
            bad.file,
            bad.line,
            count(*others, "more line"),
            bad.message
        ),
    };
    let mut warnings = Vec::from_iter(kinds.iter().take(MOST_SHOWN).map(warning));
    if kinds.len() > MOST_SHOWN {
        warnings.push(format!(
            "and {}, which --json lists",
            count(kinds.len() - MOST_SHOWN, "other fault")
        ));
    }
    warnings
}

/// A message without the value that it quotes, and without its numbers.
fn kind_of(message: &str) -> String {
    let before = message.split('"').next().unwrap_or_default();
    let after = message.rsplit_once('"').map_or("", |(_, after)| after);
    [before, after]
        .concat()
        .replace(|c: char| c.is_ascii_digit(), "")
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
