//! What people read about the notifiers themselves.

use super::trial::Trial;
use crate::sys::terminal::{Cell, Text, Tone, table};

/// Whether each trial notice was delivered.
pub fn trials(trials: &[Trial]) -> Text {
    let row = |trial: &Trial| match &trial.error {
        None if trial.is_silent => [
            (&trial.notifier).into(),
            Cell::from("reached; a trial creates no Deployment").tone(Tone::Good),
        ],
        None => [
            (&trial.notifier).into(),
            Cell::from("delivered").tone(Tone::Good),
        ],
        Some(cause) => [
            (&trial.notifier).into(),
            Cell::from(format!("failed: {cause}")).tone(Tone::Bad),
        ],
    };
    table(["", ""], trials.iter().map(row))
}
