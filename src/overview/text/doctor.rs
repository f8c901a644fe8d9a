//! What `doctor` found.

use crate::overview::doctor::Diagnosis;
use crate::sys::terminal::{Cell, Text, Tone, table};

/// A table of findings, and then how to mend them.
pub fn diagnoses(findings: &[&Diagnosis]) -> Text {
    let row = |finding: &&Diagnosis| {
        [
            Cell::toned(finding.status),
            finding.name.into(),
            (&finding.message).into(),
        ]
    };
    // Outside the table, where a command is not wrapped and can be copied.
    let mut fixes = findings
        .iter()
        .filter_map(|finding| Some((finding.name, finding.fix.as_ref()?)))
        .peekable();
    let text = if findings.is_empty() {
        Text::default()
    } else {
        table(["", "", ""], findings.iter().map(row))
    };
    if fixes.peek().is_none() {
        return text;
    }
    fixes.fold(text.line(""), |text, (name, fix)| {
        text.tagged(Tone::Strong, format!("to mend {name}: "), fix)
    })
}
