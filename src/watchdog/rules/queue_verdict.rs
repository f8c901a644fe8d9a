//! The verdict on a queue, from the troubles that its lag shows.

use super::{Finding, Verdict};
use crate::model::{Level, Reason, Subject};
use crate::queue::{Lag, Trouble};
use crate::sys::text::count;

impl Verdict {
    /// The verdict on a queue that could be read.
    pub fn of_queue(subject: Subject, lag: &Lag) -> Self {
        let finding = |(trouble, message): &(Trouble, String)| {
            let (reason, level) = match trouble {
                Trouble::Lag { alert: true } => (Reason::Lag, Level::Alert),
                Trouble::Lag { alert: false } => (Reason::Lag, Level::Warn),
                Trouble::Stalled { alert } => (
                    Reason::Stalled,
                    if *alert { Level::Alert } else { Level::Warn },
                ),
                Trouble::StaleTimely => (Reason::StaleTimely, Level::Alert),
                Trouble::Drift => (Reason::Drift, Level::Warn),
                Trouble::SendUnknown => (Reason::SendUnknown, Level::Warn),
                Trouble::Failing => (Reason::Failing, Level::Warn),
                Trouble::Empty => (Reason::Empty, Level::Warn),
                Trouble::BadRows { alert: true } => (Reason::Unreadable, Level::Alert),
                Trouble::BadRows { alert: false } => (Reason::Unreadable, Level::Warn),
                Trouble::Expired => (Reason::Expired, Level::Warn),
                Trouble::Runway => (Reason::Runway, Level::Warn),
            };
            Finding {
                reason,
                level,
                message: message.clone(),
            }
        };
        let all_well = format!(
            "lag {}, {} pending",
            lag.figures.lag.in_hours(),
            count(lag.figures.pending, "post")
        );
        Self::new(
            subject,
            lag.troubles.iter().map(finding).collect(),
            all_well,
        )
    }
}
