//! Statistics on a channel's past results: failure rate, time to recover and lead time.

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
    /// The commits that this deploy undid, and so marked as bad.
    undoes: Vec<String>,
    /// Whether this deploy succeeded and was rolled back afterwards.
    is_undone: bool,
}

impl Ended {
    /// The result that a receipt dated `at` records; `None` unless the receipt is a deploy's success or failure.
    pub fn of(receipt: &Receipt, at: Instant) -> Option<Self> {
        let is_result = matches!(receipt.status, Status::Success | Status::Failure)
            && receipt.origin.within.is_none();
        is_result.then(|| Self {
            at,
            is_success: receipt.is_success(),
            commit: receipt.origin.commit.clone(),
            duration: receipt.duration(at),
            undoes: receipt.work.undoes.clone(),
            is_undone: false,
        })
    }

    /// Whether the deploy counts as a failed change: it failed, or was rolled back.
    pub fn is_failed(&self) -> bool {
        !self.is_success || self.is_undone
    }
}

/// Marks the latest deploy of each commit that a later deploy undid. `ends` are oldest first.
pub fn mark_undone(ends: &mut [Ended]) {
    let mut undone: Vec<String> = Vec::new();
    for end in ends.iter_mut().rev() {
        end.is_undone = undone
            .extract_if(.., |commit| Some(&*commit) == end.commit.as_ref())
            .count()
            > 0;
        undone.extend(end.undoes.iter().cloned());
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

/// The failed changes as a share of all results.
pub fn failure_rate(ends: &[Ended]) -> Option<f64> {
    (!ends.is_empty())
        .then(|| ends.iter().filter(|end| end.is_failed()).count() as f64 / ends.len() as f64)
}

/// The median time from the first failure in a series to the next success. `ends` are oldest first.
pub fn time_to_recover(ends: &[Ended]) -> Option<Span> {
    let firsts: Vec<_> = ends
        .chunk_by(|one, next| one.is_failed() == next.is_failed())
        .map(|alike| &alike[0])
        .collect();
    median(
        firsts
            .array_windows()
            .filter(|[_, next]| !next.is_failed())
            .map(|[failure, success]| success.at - failure.at)
            .collect(),
    )
}

/// The lead time of each `unshipped` commit: the time from the commit to the first of `successes` that contains it.
/// `unshipped` gives each commit's time and parents. A commit without a time is not measured.
pub fn lead_times<Id: Copy + Eq + std::hash::Hash>(
    mut unshipped: HashMap<Id, (Option<Instant>, Vec<Id>)>,
    successes: &[(Instant, Id)],
) -> Vec<Span> {
    let mut times = Vec::new();
    for &(at, tip) in successes {
        let mut reached = vec![tip];
        while let Some(id) = reached.pop() {
            if let Some((made, parents)) = unshipped.remove(&id) {
                times.extend(made.map(|made| at - made));
                reached.extend(parents);
            }
        }
    }
    times
}
