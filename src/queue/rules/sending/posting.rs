//! Tracks which row `queue next` offered to a job, and which row a later `queue done` refers to.

use crate::model::{Matching, Offer, OfferHold, PostKey, QueueName};
use crate::queue::rules::schedule::projection::SAME_ID_GAP;
use crate::queue::{Post, QueueState, SendState, Sent, recorded_text};
use crate::time::{Instant, Span};

/// The longest time that a job takes from `next` to `done`. An older offer is assumed to be a person looking.
const OFFER_LIFE: Span = Span::hours(1);

/// An offer lists at most this many other rows.
const MOST_NEIGHBOURS: usize = 200;

/// What the id that was given to `queue done` refers to.
pub enum NamedPost {
    /// A post that has no receipt yet.
    Unrecorded(Box<Sent>),
    /// A post that has been recorded before.
    Recorded,
    /// No readable row has that id.
    Nothing,
}

/// The rows of `offers` that a clone other than `own_clone` still holds, as attempts that are under way.
pub fn held_elsewhere<'a>(
    offers: impl Iterator<Item = &'a (Instant, Offer)>,
    own_clone: &str,
    posts: &[Sent],
    now: Instant,
) -> Vec<Sent> {
    let mut held = Vec::new();
    for (at, offer) in offers {
        let Some(hold) = &offer.hold else { continue };
        // A clone whose clock is far ahead must not hold its row until that time comes.
        let began = *at - (hold.until - *at);
        let is_recorded = posts.iter().any(|post| {
            post.state == SendState::Posted && post.key.id == offer.post.id && post.at >= *at
        });
        if hold.clone != own_clone && (began..hold.until).contains(&now) && !is_recorded {
            held.push(Sent {
                state: SendState::Sending,
                ..Sent::posted(offer.post.clone(), offer.text.clone(), *at)
            });
        }
    }
    held
}

/// The offer record for giving `post` to a job. `None` if the `earlier` offer is identical and under a minute old.
pub fn offer(
    state: &QueueState<'_>,
    queue: &QueueName,
    post: &Post,
    hold: Option<OfferHold>,
    earlier: Option<&(Instant, Offer)>,
) -> Option<Offer> {
    let posts = state.document.posts().map(|(_, other)| other);
    let neighbours =
        posts.filter(|other| !other.has_id && other.label == post.label && other.id != post.id);
    let neighbours: Vec<_> = neighbours.map(|other| other.id.clone()).collect();
    let crowded = neighbours.len() > MOST_NEIGHBOURS;
    let offer = Offer {
        queue: queue.clone(),
        post: state.key_of(post),
        text: recorded_text(&post.text),
        neighbours: if crowded { Vec::new() } else { neighbours },
        crowded,
        hold,
    };
    let is_repeat = earlier
        .is_some_and(|(at, earlier)| *earlier == offer && state.now - *at < Span::minutes(1));
    (!is_repeat).then_some(offer)
}

/// The offered post as sent, keyed by the current state of its row. The row may have a new label or text since the
/// offer, but a row with a different source is a different post.
fn accepted(offer: &Offer, state: &QueueState<'_>) -> Sent {
    let offered = &offer.post;
    let millis = |instant: Option<Instant>| instant.map(Instant::to_millis);
    let was_edited = |post: &Post| {
        let same_label = millis(post.labelled_at()) == millis(offered.label);
        !post.has_id && same_label && !offer.crowded && !offer.neighbours.contains(&post.id)
    };
    let row = (state.unsent_and_sent().0.into_iter().map(|(_, post)| post))
        .filter(|post| millis(post.source) == millis(offered.source))
        .filter(|post| post.id == offered.id || was_edited(post))
        .min_by_key(|post| recorded_text(&post.text) != offer.text);
    let key = match row {
        Some(row) => PostKey {
            id: offered.id.clone(),
            alias: Some(row.id.clone()).filter(|id| *id != offered.id),
            ..state.key_of(row)
        },
        // The offered row is gone, and news may now have its id and label. Matching by text keeps that news unsent.
        None if state
            .document
            .posts()
            .any(|(_, post)| post.id == offered.id) =>
        {
            PostKey {
                matching: Matching::Text,
                ..offered.clone()
            }
        }
        None => offered.clone(),
    };
    Sent::posted(key, offer.text.clone(), state.now)
}

/// Works out which post `queue done ID` refers to. `offer` is the latest offer with that id, and its time.
pub fn post_named(state: &QueueState<'_>, id: &str, offer: Option<&(Instant, Offer)>) -> NamedPost {
    let now = state.now;
    let attempt = attempt_named(state, id);
    if let Some(attempt) = attempt.filter(|attempt| attempt.may_be_out()) {
        return NamedPost::Unrecorded(Box::new(Sent {
            state: SendState::Posted,
            ..attempt.clone()
        }));
    }
    let posted = state
        .sent
        .iter()
        .filter(|sent| sent.state == SendState::Posted);
    let last_sent = posted
        .filter(|sent| sent.key.id == id)
        .map(|sent| sent.at)
        .max();
    let is_current = |(at, _): &&(Instant, Offer)| now - *at <= OFFER_LIFE && last_sent < Some(*at);
    let rows = state.next().into_iter().chain(state.unsent_and_sent().0);
    // A row whose id was posted before counts only if the row could have been sent since that post.
    let could_be_out =
        |post: &&Post| last_sent.is_none_or(|at| post.due().max(at + SAME_ID_GAP) <= now);
    let row = rows
        .map(|(_, post)| post)
        .find(|post| post.id == id)
        .filter(could_be_out);
    let post = match (offer.filter(is_current), row) {
        (Some((_, offer)), _) => accepted(offer, state),
        (None, Some(post)) => Sent::posted(state.key_of(post), post.text.clone(), now),
        (None, None) if last_sent.is_some() => return NamedPost::Recorded,
        (None, None) => return NamedPost::Nothing,
    };
    let claim = attempt.and_then(|failed| failed.claim.clone());
    NamedPost::Unrecorded(Box::new(Sent { claim, ..post }))
}

/// The attempt without a receipt that `id` refers to. The id may be the row's id at the time of the attempt, or now.
pub fn attempt_named<'a>(state: &QueueState<'a>, id: &str) -> Option<&'a Sent> {
    let rows = state.document.posts().filter(|(_, post)| post.id == id);
    let by_row = rows.filter_map(|(index, _)| state.sent_from(index));
    let by_key = state.sent.iter().filter(|sent| sent.key.id == id);
    let attempts = by_key
        .chain(by_row)
        .filter(|sent| sent.state != SendState::Posted);
    attempts.min_by_key(|sent| (!sent.may_be_out(), !sent.is_unsettled(), sent.at))
}
