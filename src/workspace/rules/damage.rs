//! Refusing side effects while the journal is damaged: an unreadable line may be the record that forbids one.

use crate::error::{Error, Refusal};
use crate::ledger::state::{ChannelState, Success};
use crate::sys::text::count;

/// Records that exist, or did, and that cannot be read.
#[derive(Debug, Clone, Copy)]
pub enum LostRecords {
    /// Damaged lines in this clone's journal. The last of them ends at the offset `end`.
    InThisClone { first_line: u64, end: u64 },
    /// The number of damaged records on the remote.
    OnRemote(usize),
}

impl LostRecords {
    /// The refusal of an effect that a lost record could have forbidden. `risk` completes the
    /// sentence "so ...".
    pub fn refusal(self, risk: &str) -> Error {
        let (what, look) = match self {
            Self::InThisClone { first_line, .. } => (
                format!("the journal is damaged from line {first_line}"),
                "look at the lines that `kittyclaw journal verify` names",
            ),
            Self::OnRemote(records) => (
                format!(
                    "the remote's journal has {}",
                    count(records, "damaged record")
                ),
                "sync a clone that has a good copy if there is one",
            ),
        };
        Error::refused(Refusal::Damaged, format!("{what}, so {risk}")).hint(format!(
            "{look}, then run `kittyclaw journal repair`, and record again what was lost"
        ))
    }

    /// Whether each of `targets` has an intact success after the damage. Such a success ends a streak and covers every
    /// earlier slot, whatever the lost records said.
    pub fn are_superseded(self, state: &ChannelState, targets: &[String]) -> bool {
        let Self::InThisClone { end, .. } = self else {
            return false;
        };
        let is_later = |success: &Success| success.place.offset >= end;
        state.successes.all().any(is_later)
            && targets
                .iter()
                .all(|target| state.successes.of(target).any(is_later))
    }
}
