//! Statistics on a channel's past results: failure rate, time to recover and lead time.

use foldhash::HashMap;

use crate::ledger::state::{Deployed, Outcome, PerTarget, WholeFailure};
use crate::model::Status;
use crate::time::{Instant, Span};

/// One success or failure of a channel.
#[derive(Debug, Clone)]
pub struct Ended {
    pub outcome: Outcome,
    /// Whether this deploy succeeded and was rolled back afterwards.
    is_undone: bool,
}

impl Ended {
    /// Whether the deploy counts as a failed change: it failed, or was rolled back.
    pub fn is_failed(&self) -> bool {
        !self.outcome.is_success() || self.is_undone
    }
}

/// The successes and failures among `outcomes`, which are oldest first.
pub fn ended(outcomes: Vec<Outcome>) -> Vec<Ended> {
    let mut deployments = PerTarget::<Deployed>::default();
    let mut ends = Vec::<Ended>::new();
    for outcome in outcomes {
        deployments.add(&outcome, 2);
        for bad in deployments.replaced_by(&outcome) {
            let is_of_it = |end: &&mut Ended| end.outcome.deployment.commit.as_deref() == Some(bad);
            if let Some(latest) = ends.iter_mut().rfind(is_of_it) {
                latest.is_undone = true;
            }
        }
        if outcome.status != Status::Cancelled {
            ends.push(Ended {
                outcome,
                is_undone: false,
            });
        }
    }
    ends
}

/// The middle value, or the mean of the middle two.
pub fn median(mut spans: Vec<Span>) -> Option<Span> {
    spans.sort_unstable();
    let lower = *spans.get(spans.len().checked_sub(1)? / 2)?;
    let upper = spans[spans.len() / 2];
    Some((std::time::Duration::from(lower + upper) / 2).into())
}

/// The failed changes as a share of all results.
pub fn failure_rate(ends: &[Ended]) -> Option<f64> {
    (!ends.is_empty())
        .then(|| ends.iter().filter(|end| end.is_failed()).count() as f64 / ends.len() as f64)
}

/// The median time from a failed change until no target is failing. `ends` are oldest first, and `listed` are the
/// targets in the channel's config.
pub fn time_to_recover(ends: &[Ended], listed: &[String]) -> Option<Span> {
    let mut failing = PerTarget::<bool>::default();
    let mut whole_failure = WholeFailure::default();
    let mut failing_since = None;
    let mut times = Vec::new();
    for end in ends {
        whole_failure.note(&end.outcome, end.is_failed(), &failing);
        failing.apply(&end.outcome, |is_failing| *is_failing = end.is_failed());
        let at = end.outcome.placed_at();
        if whole_failure
            .parts(&failing, listed)
            .iter()
            .any(|(_, is_failing)| **is_failing)
        {
            failing_since.get_or_insert(at);
        } else {
            times.extend(failing_since.take().map(|since| at - since));
        }
    }
    median(times)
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
