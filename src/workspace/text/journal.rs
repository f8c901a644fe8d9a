//! What came of verifying, repairing or syncing the journal.

use std::path::Path;

use crate::ledger::Traffic;
use crate::ledger::journal::Verification;
use crate::model::Repair;
use crate::sys::terminal::{Text, Tone};
use crate::sys::text::count;

pub fn verified(found: &Verification, path: &Path) -> Text {
    let path = path.display();
    let records = count(found.records, "intact record");
    let unfinished = found
        .unfinished_line
        .map(|line| format!("{path}:{line}: an unfinished write, which the next will set aside"));
    let runs = found
        .problems
        .chunk_by(|one, next| one.message == next.message && one.line + 1 == next.line);
    let problems = runs.map(|run| match run {
        [only] => format!("{path}:{}: {}", only.line, only.message),
        _ => format!(
            "{path}:{} and the next {}: {}",
            run[0].line,
            count(run.len() - 1, "line"),
            run[0].message
        ),
    });
    let text = Text::default().lines(problems).lines(unfinished);
    match found.problems.len() {
        0 => text.tagged(Tone::Good, "ok", format!(": {records}")),
        n => text.tagged(
            Tone::Bad,
            "damaged",
            format!(
                ": {}, {records}; run `kittyclaw journal repair`",
                count(n, "problem")
            ),
        ),
    }
}

pub fn repaired(repair: &Repair, quarantine: &Path) -> Text {
    let mut text = Text::default();
    if repair.quarantined > 0 {
        text = text.line(format!(
            "moved {} to {}",
            count(repair.quarantined, "line"),
            quarantine.display()
        ));
    }
    text.line(format!(
        "recorded {} as lost",
        count(repair.missing.len(), "id")
    ))
}

pub fn synced(traffic: &Traffic) -> Text {
    Text::of(format!(
        "synced with {}: fetched {}, pushed {}",
        traffic.remote,
        count(traffic.fetched, "record"),
        traffic.pushed
    ))
}
