//! The posts recorded in the journal, and the only definition of which row each post came from.
//!
//! A row is identified by its id and label. The file keeps changing, in this clone and in others, so a post also stays
//! matched to its row after a relabel and, if the id is only a hash of the text, after a small edit. While some
//! network still lacks the row, any edit will do.

use foldhash::HashMap;

use super::networks::LONGEST_OUTAGE;
use crate::config::Queue;
use crate::model::{ClaimId, Matching, PostKey};
use crate::queue::file::row::{Post, Skip};
use crate::queue::rules::checks::similar::Shingles;
use crate::queue::{Document, QueueState};
use crate::sys::digest;
use crate::time::{Instant, Span};

/// How alike two texts must be to count as one post before and after an edit.
pub(in crate::queue) const SAME_TEXT: f64 = 0.7;
/// The minimum time for which a post still matches its row under a new label, counted from when every
/// network has the post.
pub(super) const SHORTEST_MATCHING_TIME: Span = Span::days(7);
/// The maximum number of similar rows for which a post is still matched to its row after a relabel or an edit.
const MOST_LOOKALIKES: usize = 32;

/// A post that has gone out, or an attempt to send one.
#[derive(Debug, Clone)]
pub struct Sent {
    pub key: PostKey,
    pub text: String,
    /// When the sending began.
    pub at: Instant,
    pub state: SendState,
    /// The claim under which `queue send` made the attempt.
    pub claim: Option<ClaimId>,
    /// What the attempt's command got as `KITTYCLAW_POST_KEY`.
    pub retry_key: Option<String>,
    /// Whether the attempt's row has failed since its network last took a post.
    pub has_failed_lately: bool,
    /// The network that the post is for. `None` means all networks.
    pub target: Option<String>,
    /// Where the post can be read.
    pub url: Option<String>,
    /// How long the row stayed in the queue after this post, waiting to be sent to the other networks.
    pub waited: Span,
    /// The id that the row had when the last network got it.
    pub last_id: Option<String>,
}

/// How an attempt to send a post ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SendState {
    /// The post has a receipt.
    Posted,
    /// A job is sending the post now.
    Sending,
    /// The job died, timed out or could not tell, so the post may have gone out.
    Unknown,
    /// The command has failed this many times in a row.
    Failed(u32),
}

impl Sent {
    /// A post that has gone out.
    pub fn posted(key: PostKey, text: String, at: Instant) -> Self {
        Self {
            key,
            text,
            at,
            state: SendState::Posted,
            claim: None,
            retry_key: None,
            has_failed_lately: false,
            target: None,
            url: None,
            waited: Span::ZERO,
            last_id: None,
        }
    }

    /// Whether readers have seen this post, or may have.
    pub fn may_be_out(&self) -> bool {
        !matches!(self.state, SendState::Failed(_))
    }

    /// Whether this attempt needs a `done` or a `release` to be forgotten: it may have posted, or counts against its row.
    pub fn is_unsettled(&self) -> bool {
        !matches!(self.state, SendState::Posted | SendState::Failed(0))
    }

    /// The reason why this attempt blocks its row from being sent, if it does.
    pub fn withholds(&self, queue: &Queue) -> Option<Skip> {
        match self.state {
            SendState::Posted => None,
            SendState::Sending => Some(Skip::Sending),
            SendState::Unknown => Some(Skip::SendUnknown),
            SendState::Failed(times) => {
                (times >= queue.max_failures.get()).then_some(Skip::Failing)
            }
        }
    }

    /// Whether this post is for the network `target`, by itself or among all.
    pub fn is_for(&self, target: &str) -> bool {
        self.target.as_ref().is_none_or(|own| own == target)
    }

    /// The post's text or, if it has none, its picture, for comparing with a row's.
    pub(in crate::queue) fn shingles(&self) -> Shingles {
        Shingles::of(self.key.picture.as_ref().unwrap_or(&self.text))
    }

    /// The id that the row had when the first network got it.
    pub(super) fn first_id(&self) -> &String {
        self.key.alias.as_ref().unwrap_or(&self.key.id)
    }

    fn has_content_of(&self, post: &Post) -> bool {
        recorded_text(&self.text) == recorded_text(&post.text) && self.key.picture == post.picture
    }

    /// Whether this post or attempt says more about its row than `other` does.
    fn outranks(&self, other: &Self) -> bool {
        match (self.state, other.state) {
            (_, SendState::Posted) => false,
            (SendState::Failed(ours), SendState::Failed(theirs)) => ours > theirs,
            _ => self.may_be_out(),
        }
    }

    /// Whether `post` is this post's row, as it was when it was sent.
    fn names(&self, post: &Post) -> bool {
        let key = &self.key;
        let same_id = key.id == post.id || key.alias.as_ref() == Some(&post.id);
        let same_label = match key.label {
            Some(label) => label_of(post) == Some(label.to_millis()),
            None => post.labelled_at() <= Some(self.at),
        };
        // News takes the id and the label of the post that it displaces.
        let is_other_post = key.source.map(Instant::to_millis)
            != post.source.map(Instant::to_millis)
            && (!self.text.is_empty() || key.picture.is_some())
            && !self.has_content_of(post);
        same_id
            && same_label
            && !is_other_post
            && (key.matching != Matching::Text || self.has_content_of(post))
    }

    /// The reason to take `post` for this post's row after a new label, or after an edit that changed its id.
    fn follows_to(&self, post: &Post, text: &Shingles, queue: &Queue) -> Option<Likeness> {
        let key = &self.key;
        let same_source = key.source.map(Instant::to_millis) == post.source.map(Instant::to_millis);
        let could_be = if key.id == post.id {
            // A row relabelled for much later is treated as a deliberate repeat, not as the row that was sent.
            self.state != SendState::Posted
                || post.labelled_at()
                    <= Some(self.at + self.waited + queue.recent.max(SHORTEST_MATCHING_TIME))
        } else {
            !post.has_id && !key.lookalikes.contains(&post.id)
        };
        // A row that waits for another network may be rewritten meanwhile, and is still the same row.
        let is_still_waiting = if post.has_id {
            key.id == post.id && self.waited > queue.timeout
        } else {
            key.label.is_some()
                && key.label.map(Instant::to_millis) == label_of(post)
                && (self.waited >= LONGEST_OUTAGE || self.last_id.as_ref() == Some(&post.id))
        };
        if key.matching != Matching::Changed || post.repost || !same_source || !could_be {
            None
        } else if text.resembles(post.shingles(), SAME_TEXT) {
            Some(Likeness::Text)
        } else {
            is_still_waiting.then_some(Likeness::Place)
        }
    }
}

/// What a changed row still has in common with the post that came from it, from the strongest sign to the weakest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Text,
    /// Only its id or, if it has none, its label.
    Place,
}

fn label_of(post: &Post) -> Option<Instant> {
    post.labelled_at().map(Instant::to_millis)
}

/// Maps the index of each row of `document` to the post or attempt in `sent` that came from the row. A post with a
/// receipt takes precedence over an attempt.
pub(in crate::queue) fn by_row<'a>(
    sent: impl IntoIterator<Item = &'a Sent>,
    document: &Document,
    queue: &Queue,
) -> HashMap<usize, &'a Sent> {
    let strongest = |(index, posts): (usize, Vec<&'a Sent>)| {
        let stronger =
            |known: &'a Sent, next: &'a Sent| if next.outranks(known) { next } else { known };
        Some((index, posts.into_iter().reduce(stronger)?))
    };
    all_by_row(sent, document, queue)
        .into_iter()
        .filter_map(strongest)
        .collect()
}

/// Maps the index of each row of `document` to every post and attempt in `sent` that may have come from the row.
pub(super) fn all_by_row<'a>(
    sent: impl IntoIterator<Item = &'a Sent>,
    document: &Document,
    queue: &Queue,
) -> HashMap<usize, Vec<&'a Sent>> {
    let mut found = HashMap::<usize, Vec<&Sent>>::default();
    let mut sent = sent.into_iter().peekable();
    if sent.peek().is_none() {
        return found;
    }
    let mut by_id = HashMap::<&str, Vec<(usize, &Post)>>::default();
    let mut without_id = HashMap::<Option<Instant>, Vec<(usize, &Post)>>::default();
    for row @ (_, post) in document.posts() {
        by_id.entry(&post.id).or_default().push(row);
        // In a queue whose sent rows are taken out, an undated row that resembles an old post is a new row.
        if !post.has_id && (post.label.is_some() || document.why_read_only(queue).is_some()) {
            without_id.entry(label_of(post)).or_default().push(row);
        }
    }
    let mut followers = Vec::new();
    for sent in sent {
        let ids = [&sent.key.id].into_iter().chain(&sent.key.alias);
        let namesakes = ids.filter_map(|id| by_id.get(id.as_str())).flatten();
        let rows: Vec<_> = namesakes
            .clone()
            // Once a post's file has been moved away, a new post may reuse the file name, so the text must match too.
            .filter(|(_, post)| {
                sent.names(post)
                    && (queue.move_to.is_none()
                        || sent.has_content_of(post)
                        || sent.state != SendState::Posted)
            })
            .collect();
        if rows.is_empty() {
            let same_label = without_id.get(&sent.key.label.map(Instant::to_millis));
            let text = std::cell::LazyCell::new(|| sent.shingles());
            let changed = namesakes.chain(same_label.into_iter().flatten());
            let candidates = Vec::from_iter(changed.filter_map(|(index, post)| {
                Some((sent.follows_to(post, &text, queue)?, post.label, *index))
            }));
            if let Some(&(best, ..)) = candidates.iter().min() {
                followers.push((best, sent, candidates));
            }
        }
        for (index, _) in rows {
            found.entry(*index).or_default().push(sent);
        }
    }
    // Two posts on one network came from two rows, so the surer post chooses first and the other takes another row.
    followers.sort_by_key(|(best, ..)| *best);
    for (_, sent, candidates) in followers {
        let is_rival =
            |other: &&Sent| other.target == sent.target && other.first_id() != sent.first_id();
        let is_taken = |index| {
            found
                .get(&index)
                .is_some_and(|posts| posts.iter().any(is_rival))
        };
        let chosen = candidates
            .into_iter()
            .min_by_key(|&(likeness, label, index)| (likeness, is_taken(index), label));
        if let Some((.., index)) = chosen {
            found.entry(index).or_default().push(sent);
        }
    }
    found
}

impl<'a> QueueState<'a> {
    /// The key under which `post`, one of this file's rows, is to be recorded.
    pub fn key_of(&self, post: &Post) -> PostKey {
        let pending = self.pending();
        let others = || {
            pending
                .iter()
                .map(|(_, other)| *other)
                .filter(|other| !std::ptr::eq(*other, post))
        };
        let namesakes: Vec<_> = others().filter(|other| other.id == post.id).collect();
        // A half-sent row without an id is known by its label, so the other rows with that label must be told apart.
        let goes_by_label = !self.queue.targets.is_empty() && post.label.is_some();
        let lookalikes = others().filter(|other| {
            !other.has_id
                && (goes_by_label && other.label == post.label
                    || other.shingles().resembles(post.shingles(), SAME_TEXT))
        });
        let lookalikes: Vec<_> = lookalikes
            .map(|other| other.id.clone())
            .take(MOST_LOOKALIKES + 1)
            .collect();
        let shares_label = |other: &&Post| {
            other.label == post.label && (other.text != post.text || other.picture != post.picture)
        };
        let matching = if namesakes.iter().any(shares_label) {
            Matching::Text
        } else if namesakes.is_empty() && lookalikes.len() <= MOST_LOOKALIKES {
            Matching::Changed
        } else {
            Matching::Label
        };
        PostKey {
            id: post.id.clone(),
            label: post.labelled_at(),
            source: post.source,
            alias: self.former_id(post),
            file: Some(self.queue.path.clone()),
            picture: post.picture.clone(),
            lookalikes: if matching == Matching::Changed {
                lookalikes
            } else {
                Vec::new()
            },
            matching,
        }
    }

    /// The id under which another network has had `post`, if an edit has changed the id since.
    fn former_id(&self, post: &Post) -> Option<String> {
        if post.has_id || self.queue.targets.is_empty() {
            return None;
        }
        let (index, _) = self
            .document
            .posts()
            .find(|(_, other)| std::ptr::eq(*other, post))?;
        let posts = self
            .on_any_network
            .iter()
            .filter(|sent| sent.state == SendState::Posted);
        let id = by_row(posts, self.document, self.queue)
            .remove(&index)?
            .first_id();
        (*id != post.id).then(|| id.clone())
    }

    /// The key by which a network can tell a second try of the row at `index` from a new post. The first try
    /// derives it from the row, and later ones take it over, so that it outlasts a new label or an edit.
    pub fn retry_key(&self, index: usize, post: &Post, target: Option<&str>) -> String {
        if let Some(key) = self
            .sent_from(index)
            .and_then(|earlier| earlier.retry_key.clone())
        {
            return key;
        }
        // A row without a label may be posted again as it is, so only the posts before it set it apart.
        let occasion = match post.labelled_at() {
            Some(label) => Some(label),
            None => self
                .sent
                .iter()
                .filter(|sent| sent.state == SendState::Posted && sent.key.id == post.id)
                .map(|sent| sent.at)
                .max(),
        };
        let identity = serde_json::json!([
            self.queue.path,
            target,
            post.id,
            occasion,
            post.text,
            post.picture
        ]);
        digest::sha256_hex(identity.to_string().as_bytes())[..32].to_owned()
    }

    /// The post or attempt that came from the row at `index`, if there has been one.
    pub fn sent_from(&self, index: usize) -> Option<&'a Sent> {
        by_row(self.sent, self.document, self.queue).remove(&index)
    }

    /// The current slot, and the number of posts that have gone out in it, or may have, on the network that has most.
    pub fn slot_usage(&self) -> Option<(Instant, usize)> {
        let slot = self.queue.slots.as_ref()?.at_or_before(self.now)?;
        let in_slot = || {
            self.on_any_network
                .iter()
                .filter(|sent| sent.may_be_out() && sent.at >= slot)
        };
        let by_network = self
            .queue
            .targets
            .iter()
            .map(|network| in_slot().filter(|sent| sent.is_for(&network.name)).count());
        Some((slot, by_network.max().unwrap_or_else(|| in_slot().count())))
    }
}

/// Truncates a post's text for a record. The result fits the record size limit even if every byte is escaped to six.
pub fn recorded_text(text: &str) -> String {
    crate::sys::text::clip(text, 8000).into_owned()
}
