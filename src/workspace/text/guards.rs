//! How the freezes and the seal stand after a change.

use crate::sys::terminal::Text;
use crate::sys::text::join;
use crate::workspace::freeze::FreezeOutcome;
use crate::workspace::seal::SealOutcome;

pub fn freezes(outcome: &FreezeOutcome) -> Text {
    if !outcome.freezes.is_empty() {
        Text::default().lines(&outcome.freezes)
    } else if outcome.has_lifted {
        Text::of("the freeze is lifted")
    } else {
        Text::of("there was no freeze to lift")
    }
}

pub fn seal(outcome: &SealOutcome) -> Text {
    if !outcome.sealed {
        return Text::of("the guards are not sealed");
    }
    Text::of(format!(
        "the guards are sealed; trusted keys: {}",
        join(&outcome.trusted, ", ")
    ))
}
