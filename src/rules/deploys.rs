//! What a channel's past results add up to: how often they fail, and how long things take.

use foldhash::HashMap;

use crate::model::{Receipt, Status};
use crate::time::{Instant, Span};

/// One success or failure of a channel.
#[derive(Debug, Clone)]
pub struct Ended {
    pub at: Instant,
    pub is_success: bool,
    pub commit: Option<String>,
    pub duration: Option<Span>,
}

impl Ended {
    /// The result that a receipt dated `at` is, if it is a deploy's success or failure.
    pub fn of(receipt: &Receipt, at: Instant) -> Option<Self> {
        let is_result = matches!(receipt.status, Status::Success | Status::Failure)
            && receipt.origin.within.is_none();
        is_result.then(|| Self {
            at,
            is_success: receipt.is_success(),
            commit: receipt.origin.commit.clone(),
            duration: receipt.duration(at),
        })
    }
}

/// The middle value, or the mean of the middle two.
pub fn median(mut spans: Vec<Span>) -> Option<Span> {
    spans.sort_unstable();
    let (lower, upper) = (
        *spans.get(spans.len().checked_sub(1)? / 2)?,
        spans[spans.len() / 2],
    );
    Some((std::time::Duration::from(lower + upper) / 2).into())
}

/// Failures as a share of successes and failures.
pub fn failure_rate(ends: &[Ended]) -> Option<f64> {
    (!ends.is_empty())
        .then(|| ends.iter().filter(|end| !end.is_success).count() as f64 / ends.len() as f64)
}

/// The median time from the first of some failures in a row to the next success. `ends` are oldest first.
pub fn time_to_recover(ends: &[Ended]) -> Option<Span> {
    let firsts: Vec<_> = ends
        .chunk_by(|one, next| one.is_success == next.is_success)
        .map(|alike| &alike[0])
        .collect();
    median(
        firsts
            .array_windows()
            .filter(|[_, next]| next.is_success)
            .map(|[failure, success]| success.at - failure.at)
            .collect(),
    )
}

/// For each of the `unshipped` commits, which come with their times and parents, the time until the
/// first of `successes` that has it.
pub fn lead_times<Id: Copy + Eq + std::hash::Hash>(
    mut unshipped: HashMap<Id, (Instant, Vec<Id>)>,
    successes: &[(Instant, Id)],
) -> Vec<Span> {
    let mut times = Vec::new();
    for &(at, tip) in successes {
        let mut reached = vec![tip];
        while let Some(id) = reached.pop() {
            if let Some((made, parents)) = unshipped.remove(&id) {
                times.push(at - made);
                reached.extend(parents);
            }
        }
    }
    times
}
