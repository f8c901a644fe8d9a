//! A queue with several networks: which of them has a row, and which is behind.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::sent::{SHORTEST_MATCHING_TIME, SendState, Sent, all_by_row, by_row};
use crate::config::Queue;
use crate::queue::{Document, QueueState};
use crate::time::{Hours, Instant, Span};

/// The longest time that a row is assumed to wait for a network that is down.
pub(super) const LONGEST_OUTAGE: Span = Span::days(365);

/// How far behind one network is.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkLag {
    pub name: String,
    /// The number of pending rows that another network has had, and this network has not.
    pub behind: usize,
    /// Now minus the oldest label among the rows that this network has not had.
    pub lag_hours: Hours,
}

/// The longest time after a post for which its row may still be recognised under another label.
pub fn following_time(queue: &Queue) -> Span {
    queue.recent.max(SHORTEST_MATCHING_TIME)
        + if queue.targets.is_empty() {
            Span::ZERO
        } else {
            LONGEST_OUTAGE
        }
}

/// Sets each post's `waited` and `last_id`. The nth post of a row on one network is paired with its nth post on every
/// other network.
pub fn note_waits(sent: &mut [Sent], queue: &Queue) {
    // An attempt that may have posted keeps its row waiting until someone settles it.
    for attempt in sent.iter_mut().filter(|it| it.target.is_some()) {
        if matches!(attempt.state, SendState::Sending | SendState::Unknown) {
            attempt.waited = LONGEST_OUTAGE;
        }
    }
    let is_on_one = |it: &&mut Sent| it.state == SendState::Posted && it.target.is_some();
    let mut posts = HashMap::<_, Vec<(Instant, String)>>::default();
    for post in sent.iter_mut().filter(is_on_one) {
        posts
            .entry((post.first_id().clone(), post.target.clone()))
            .or_default()
            .push((post.at, post.key.id.clone()));
    }
    for post in sent.iter_mut().filter(is_on_one) {
        let on = |target| posts.get(&(post.first_id().clone(), target));
        let round =
            on(post.target.clone()).and_then(|own| own.iter().position(|(at, _)| *at == post.at));
        let on_each: Option<Vec<_>> = queue
            .targets
            .iter()
            .map(|target| on(Some(target.name.clone()))?.get(round?))
            .collect();
        let Some(on_each) = on_each else {
            post.waited = LONGEST_OUTAGE;
            continue;
        };
        if let Some((at, id)) = on_each.into_iter().max() {
            post.waited = (*at - post.at).max(Span::ZERO);
            post.last_id = Some(id.clone());
        }
    }
}

/// The posts and attempts that apply to the network `target`.
pub fn on_target(sent: &[Sent], target: &str) -> Vec<Sent> {
    sent.iter()
        .filter(|sent| sent.is_for(target))
        .cloned()
        .collect()
}

/// The posts and attempts for the queue as a whole. A row's posts are left out until every network has the row.
pub fn on_all_targets(sent: &[Sent], document: &Document, queue: &Queue) -> Vec<Sent> {
    let partial = partial_posts(sent, document, queue);
    let is_partial = |sent: &Sent| {
        let mut posts = partial.values().flatten().flat_map(|(_, posts)| posts);
        sent.state == SendState::Posted
            && posts.any(|post| post.at == sent.at && post.key == sent.key)
    };
    sent.iter()
        .filter(|sent| !is_partial(sent))
        .cloned()
        .collect()
}

/// Maps each row that only some networks have had to those networks' names and posts.
fn partial_posts<'a>(
    sent: &'a [Sent],
    document: &Document,
    queue: &'a Queue,
) -> BTreeMap<usize, Vec<(&'a str, Vec<&'a Sent>)>> {
    let mut posts = BTreeMap::<usize, Vec<_>>::new();
    for network in &queue.targets {
        let own = sent
            .iter()
            .filter(|sent| sent.state == SendState::Posted && sent.is_for(&network.name));
        for (index, own) in all_by_row(own, document, queue) {
            posts
                .entry(index)
                .or_default()
                .push((network.name.as_str(), own));
        }
    }
    posts.retain(|_, posts| posts.len() < queue.targets.len());
    posts
}

impl<'a> QueueState<'a> {
    /// Maps the index of each row that only some networks have had to the names of those networks.
    pub fn partly_sent(&self) -> BTreeMap<usize, Vec<&'a str>> {
        let posts = partial_posts(self.on_any_network, self.document, self.queue).into_iter();
        posts
            .map(|(index, posts)| (index, posts.into_iter().map(|(name, _)| name).collect()))
            .collect()
    }

    /// Whether any network has had the row at `index`. A network that is yet to send such a row is behind.
    pub fn is_out_anywhere(&self, index: usize) -> bool {
        let posts = self
            .on_any_network
            .iter()
            .filter(|sent| sent.state == SendState::Posted);
        by_row(posts, self.document, self.queue).contains_key(&index)
    }

    /// How far behind each of the queue's `targets` is.
    pub fn network_lags(&self) -> Vec<NetworkLag> {
        if self.queue.targets.is_empty() {
            return Vec::new();
        }
        let partly_sent = self.partly_sent();
        let pending = self.pending();
        let measure = |name: &str| {
            let has_had = |index| {
                partly_sent
                    .get(index)
                    .is_some_and(|names| names.contains(&name))
            };
            let lacking = Vec::from_iter(pending.iter().filter(|(index, _)| !has_had(index)));
            let oldest = lacking
                .iter()
                .filter_map(|(_, post)| post.labelled_at())
                .min();
            NetworkLag {
                name: name.into(),
                behind: lacking
                    .iter()
                    .filter(|(index, _)| partly_sent.contains_key(index))
                    .count(),
                lag_hours: oldest
                    .map_or(Span::ZERO, |oldest| self.now - oldest)
                    .in_hours(),
            }
        };
        self.queue
            .targets
            .iter()
            .map(|network| measure(&network.name))
            .collect()
    }
}
