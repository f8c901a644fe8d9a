//! The refusals and warnings that a deploy and a post have in common.

use crate::config::FILE_NAME;
use crate::error::{Error, Refusal};
use crate::ledger::state::Frozen;

/// The error that refuses a side effect during a freeze.
pub fn frozen(freeze: &Frozen) -> Error {
    Error::refused(Refusal::Frozen, freeze.to_string())
        .until(freeze.until)
        .hint("wait, or ask the person who froze it")
}

/// The error for a CI runner that needs to know `what`, but began with an empty journal.
pub fn forgetful(what: &str) -> Error {
    Error::new(format!(
        "this CI runner began with an empty journal, so it cannot tell {what}"
    ))
    .hint(how_to_remember())
}

/// The warning for a CI runner that has recorded `what` in a journal which nobody else will see.
pub fn forgotten(what: &str) -> Error {
    Error::new(format!(
        "this CI runner shares no journal, so {what} will be lost with it"
    ))
    .hint(how_to_remember())
}

/// The remark on a decision that `KITTYCLAW_NOW` has changed. `otherwise` says what the real time would have led to.
pub fn by_own_clock(otherwise: &str) -> String {
    format!("KITTYCLAW_NOW is set, and by this machine's own clock {otherwise}")
}

fn how_to_remember() -> String {
    format!(
        "put `sync = \"origin\"` on the first line of {FILE_NAME}, and run `kittyclaw journal sync --create` once; or `sync = false`, if this clone is kept and is the only one"
    )
}
