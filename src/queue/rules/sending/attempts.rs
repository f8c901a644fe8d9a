//! The attempts of `queue send` that need a person: rows that are set aside, and networks that take no row.

use std::collections::{BTreeMap, BTreeSet};

use super::sent::{SendState, Sent, by_row};
use crate::queue::{QueueState, Skip, Trouble};
use crate::sys::text::{count, excerpt, join};

/// The number of rows that a message names. It counts the rest.
const MOST_NAMED: usize = 5;

/// The most rows in turn whose posts may go unanswered before that is taken for an outage.
const MOST_UNANSWERED: usize = 2;

impl<'a> QueueState<'a> {
    /// The attempts that have no receipt, among those that count here.
    fn attempts(&self) -> impl Iterator<Item = &'a Sent> {
        self.sent
            .iter()
            .filter(|sent| sent.state != SendState::Posted)
    }

    /// The attempts that keep a pending row aside because it failed too often, one for each row and network.
    pub fn failing_attempts(&self) -> Vec<&'a Sent> {
        let is_failing = |attempt: &&Sent| attempt.withholds(self.queue) == Some(Skip::Failing);
        self.of_pending_rows(self.attempts().filter(is_failing))
    }

    /// Those of `rows` that are not set aside. A row that is set aside has no turn, and so no neighbours.
    pub(in crate::queue) fn in_turn<T>(&self, mut rows: Vec<(usize, T)>) -> Vec<(usize, T)> {
        let withheld = self.withheld();
        rows.retain(|(index, _)| !withheld.get(index).is_some_and(|skip| skip.is_set_aside()));
        rows
    }

    /// The attempts that may have posted. Their rows need not be in the file any more.
    pub fn unknown_attempts(&self) -> Vec<&'a Sent> {
        self.attempts()
            .filter(|attempt| attempt.state == SendState::Unknown)
            .collect()
    }

    /// Those of `attempts` whose rows are still in the file, and have not gone to the attempt's network since.
    fn of_pending_rows(&self, attempts: impl Iterator<Item = &'a Sent>) -> Vec<&'a Sent> {
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        for attempt in attempts {
            claims
                .entry(attempt.target.as_deref())
                .or_default()
                .push(&attempt.claim);
        }
        let mut found = Vec::new();
        for (target, claims) in claims {
            // A network that has left `targets` holds nothing up.
            if target.is_some_and(|name| {
                self.queue
                    .targets
                    .iter()
                    .all(|network| network.name != name)
            }) {
                continue;
            }
            let own = self
                .on_any_network
                .iter()
                .filter(|sent| target.is_none_or(|name| sent.is_for(name)));
            let rows = BTreeMap::from_iter(by_row(own, self.document, self.queue));
            found.extend(
                rows.into_values()
                    .filter(|sent| claims.contains(&&sent.claim)),
            );
        }
        found
    }

    /// The networks on which several rows have failed since the last post, each with the number of those rows. `None`
    /// stands for the network of a queue without `targets`.
    fn failing_networks(&self) -> BTreeMap<Option<&'a str>, usize> {
        let failed = || self.attempts().filter(|attempt| attempt.has_failed_lately);
        let mut networks = BTreeMap::new();
        // Once the rows that failed have all been dropped, nothing shows that the network still fails.
        for pending in self.of_pending_rows(failed()) {
            let own = failed().filter(|attempt| attempt.target == pending.target);
            let rows = BTreeSet::from_iter(own.map(|attempt| &attempt.key.id)).len();
            if rows > 1 {
                networks.insert(pending.target.as_deref(), rows);
            }
        }
        networks
    }

    /// The last few pending rows that have failed on `target` since its last post, in the order of their latest tries.
    fn lately_failed_ids(&self, target: Option<&str>) -> Vec<String> {
        let failed = self
            .attempts()
            .filter(|attempt| attempt.has_failed_lately && attempt.target.as_deref() == target);
        let mut attempts = self.of_pending_rows(failed);
        attempts.sort_by_key(|attempt| attempt.at);
        let last_few = &attempts[attempts.len().saturating_sub(MOST_NAMED)..];
        last_few
            .iter()
            .map(|attempt| attempt.key.id.clone())
            .collect()
    }

    /// The networks that have left one row after another in doubt since their last post, as a server that hangs does,
    /// each with the number of those rows.
    fn silent_networks(&self) -> BTreeMap<Option<&'a str>, usize> {
        let is_latest = |attempt: &&Sent| {
            !self.on_any_network.iter().any(|post| {
                post.state == SendState::Posted
                    && post.at > attempt.at
                    && attempt
                        .target
                        .as_deref()
                        .is_none_or(|name| post.is_for(name))
            })
        };
        let mut networks = BTreeMap::new();
        for attempt in self.of_pending_rows(self.unknown_attempts().into_iter().filter(is_latest)) {
            *networks.entry(attempt.target.as_deref()).or_default() += 1;
        }
        networks.retain(|_, rows| *rows > MOST_UNANSWERED);
        networks
    }

    /// What is wrong with the queue's sending, most urgent first, each with a sentence that says so.
    pub(in crate::queue) fn sending_troubles(&self) -> Vec<(Trouble, String)> {
        let mut troubles = Vec::new();
        for (target, rows) in self.failing_networks() {
            let message = format!(
                "sending{} fails for one row after another, {rows} so far",
                to(target)
            );
            troubles.push((
                Trouble::NetworkFailing {
                    target: target.map(String::from),
                    ids: self.lately_failed_ids(target),
                },
                message,
            ));
        }
        let unknown = self.unknown_attempts();
        if let [first, others @ ..] = &unknown[..] {
            let mut message = format!(
                "the job that began to send {}{} at {} left no clear result, so it may have posted",
                excerpt(&first.key.id, 40),
                to(first.target.as_deref()),
                first.at.in_zone(self.queue.zone)
            );
            if !others.is_empty() {
                message += &format!(" (and {})", count(others.len(), "other row"));
            }
            troubles.push((
                Trouble::SendUnknown {
                    id: first.key.id.clone(),
                    target: first.target.clone(),
                    targets: targets_of(&unknown),
                },
                message,
            ));
        }
        // These come after the rows in doubt, since the advice is on the first trouble, and those rows need a look.
        for (target, rows) in self.silent_networks() {
            let message = format!(
                "sending{} gets no clear answer for one row after another, {rows} so far",
                to(target)
            );
            let target = target.map(String::from);
            troubles.push((
                Trouble::NetworkFailing {
                    target,
                    ids: Vec::new(),
                },
                message,
            ));
        }
        let failing = self.failing_attempts();
        if !failing.is_empty() {
            let targets = targets_of(&failing);
            troubles.push((
                Trouble::Failing { targets },
                self.describe_failing(&failing),
            ));
        }
        troubles
    }

    fn describe_failing(&self, attempts: &[&Sent]) -> String {
        let name = |attempt: &&Sent| match &attempt.target {
            Some(target) => format!("{} on {target}", excerpt(&attempt.key.id, 40)),
            None => excerpt(&attempt.key.id, 40),
        };
        let mut names = join(attempts.iter().take(MOST_NAMED).map(name), ", ");
        if attempts.len() > MOST_NAMED {
            names += &format!(" and {} more", attempts.len() - MOST_NAMED);
        }
        let failures = count(self.queue.max_failures, "failure");
        match BTreeSet::from_iter(attempts.iter().map(|attempt| &attempt.key.id)).len() {
            1 => format!("{names} is set aside after {failures}"),
            rows => format!("{rows} rows are set aside after {failures} each: {names}"),
        }
    }
}

fn targets_of(attempts: &[&Sent]) -> BTreeSet<String> {
    attempts
        .iter()
        .filter_map(|attempt| attempt.target.clone())
        .collect()
}

fn to(target: Option<&str>) -> String {
    target.map(|name| format!(" to {name}")).unwrap_or_default()
}
