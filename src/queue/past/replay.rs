//! Replays git history to check whether the selection rule would have picked the rows that were really sent.

use foldhash::HashMap;
use serde::Serialize;

use crate::config::Queue;
use crate::error::Result;
use crate::git::ObjectId;
use crate::queue::file::row::Content;
use crate::queue::past::versions::{Revision, VersionReader};
use crate::queue::{Document, Post, QueueState, Sent};
use crate::time::{Instant, Span, Zoned};

/// The tolerance for a send's time. A commit is only close in time to its post, and some bots send slightly early, so a
/// row sent within this span of its label or expiry is judged as if sent at that moment.
const LEEWAY: Span = Span::minutes(15);
/// The most disagreements that are kept. The rest are only counted.
const MOST_KEPT: usize = 100;

/// One commit that sent rows.
pub struct SendingCommit {
    pub commit: ObjectId,
    pub time: Instant,
    /// The time of the previous commit that changed the queue.
    since: Instant,
    /// The indices of the rows that the commit flagged as sent. These and `removed` index the queue before the commit.
    pub flagged: Vec<usize>,
    pub removed: Vec<usize>,
    /// Whether fewer rows were pending after the commit than before it.
    pub shrinks: bool,
}

/// How many of the sends in the history the selection rule predicts.
#[derive(Debug, Default, Serialize)]
pub struct Agreement {
    pub sends: usize,
    pub agreed: usize,
    /// The first `MOST_KEPT` disagreements, oldest first.
    pub disagreements: Vec<Disagreement>,
}

/// A row that was sent when the selection rule would have sent another row, or none.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Disagreement {
    pub commit: String,
    pub committed_at: Zoned,
    pub sent: String,
    pub expected: Option<String>,
    pub reason: &'static str,
}

/// The commits among `revisions` that sent rows, oldest first, each with the queue as it was before the commit.
/// Unreadable versions are skipped.
pub fn departures<'a>(
    reader: &'a mut VersionReader,
    revisions: &'a [Revision],
) -> impl Iterator<Item = Result<(SendingCommit, Document)>> + 'a {
    let mut departure = move |n: usize| {
        let revision = &revisions[n];
        let (Some(Ok(before)), Some(Ok(after))) =
            (reader.before(revision)?, reader.after(revision)?)
        else {
            return Ok(None);
        };
        let (flagged, removed) = sent_rows(&before, &after, revision.time);
        let Revision { commit, time, .. } = *revision;
        let since = revisions[n.saturating_sub(1)].time;
        Ok((flagged.len() + removed.len() > 0).then_some((
            SendingCommit {
                commit,
                time,
                since,
                flagged,
                removed,
                shrinks: after.posts().count() < before.posts().count(),
            },
            before,
        )))
    };
    (0..revisions.len()).filter_map(move |n| departure(n).transpose())
}

/// The time of the latest revision that sent a row, removed the first pending row or restocked an empty queue. If there
/// is no such revision, the time of the first revision.
pub fn last_movement(
    reader: &mut VersionReader,
    revisions: &[Revision],
) -> Result<Option<Instant>> {
    for revision in revisions.iter().rev() {
        if let (Some(Ok(before)), Some(Ok(after))) =
            (reader.before(revision)?, reader.after(revision)?)
        {
            let is_left = |(_, old): (_, &Post)| after.posts().any(|(_, post)| post.id == old.id);
            if !before.posts().take(1).any(is_left)
                || sent_rows(&before, &after, revision.time) != Default::default()
            {
                return Ok(Some(revision.time));
            }
        }
    }
    Ok(revisions.first().map(|revision| revision.time))
}

/// The rows of `before` that `after` flags as sent, and those that it has removed as sent.
fn sent_rows(before: &Document, after: &Document, now: Instant) -> (Vec<usize>, Vec<usize>) {
    // Three counts per id: the increase in rows flagged as sent, the increase in shelved or unreadable rows, and the
    // rows still pending in `after`.
    let mut counts = HashMap::<&str, [isize; 3]>::default();
    for (document, change) in [(before, -1), (after, 1)] {
        for row in &document.rows {
            let [sent, shelved, kept] = counts.entry(row.id()).or_default();
            match &row.content {
                Content::Flagged(flagged) if flagged.was_sent => *sent += change,
                Content::Flagged(_) | Content::Bad(_) => *shelved += change,
                Content::Pending(_) => *kept += change.max(0),
            }
        }
    }
    let mut flagged = Vec::new();
    let mut removed = Vec::new();
    // Among rows that share an id, the later rows are assumed to be those that stay pending.
    for (index, post) in Vec::from_iter(before.posts()).into_iter().rev() {
        let [sent, shelved, kept] = counts.entry(&post.id).or_default();
        if *kept > 0 {
            *kept -= 1;
        } else if *sent > 0 {
            *sent -= 1;
            flagged.push(index);
        } else if *shelved > 0 {
            *shelved -= 1;
        } else {
            removed.push((index, post));
        }
    }
    // In a commit that also adds rows, a removal counts as a restock or an edit, not a send. The exception is a single
    // removed row that was due, if no added row has its label or a similar text.
    let mut added = after
        .posts()
        .map(|(_, post)| post)
        .filter(|post| counts[post.id.as_str()][2] > 0)
        .peekable();
    let is_send = |old: &Post, new: &Post| {
        old.due() <= now && old.label != new.label && !old.shingles().resembles(new.shingles(), 0.5)
    };
    if added.peek().is_some()
        && !matches!(removed[..], [(_, old)] if added.all(|new| is_send(old, new)))
    {
        removed.clear();
    }
    (
        flagged,
        removed.into_iter().map(|(index, _)| index).collect(),
    )
}

impl SendingCommit {
    /// The number of rows that the commit sent.
    pub fn size(&self) -> usize {
        self.flagged.len() + self.removed.len()
    }

    /// Forgets the removed rows that were not due within `tolerance` of the commit: their owner deleted them.
    /// `document` is the queue before the commit.
    pub fn ignore_undue_removals(&mut self, document: &Document, tolerance: Span) {
        let latest = self.time + tolerance;
        self.removed.retain(|index| {
            document.rows[*index]
                .post()
                .is_some_and(|post| post.due() <= latest)
        });
    }

    /// Maps each row index through `new`, for use with a document that omits some of the other rows.
    pub fn renumber(&mut self, new: impl Fn(usize) -> usize) {
        self.flagged
            .iter_mut()
            .chain(&mut self.removed)
            .for_each(|index| *index = new(*index));
    }
}

impl Agreement {
    /// Counts the sends of one commit. `document` is the queue before the commit, parsed with the settings in `queue`.
    pub fn add(&mut self, departure: &SendingCommit, document: &Document, queue: &Queue) {
        let post = |index: usize| document.rows[index].post();
        let has_expired = |index: &usize| {
            post(*index).is_some_and(|post| post.is_expired(departure.time - LEEWAY, queue))
        };
        // A bot may delete expired rows in the commit that sends another row. Those deletions are not sends.
        let has_real_send =
            !departure.flagged.is_empty() || !departure.removed.iter().all(has_expired);
        let removed = departure
            .removed
            .iter()
            .filter(|index| !(has_real_send && has_expired(index)));
        let sent: Vec<_> = departure.flagged.iter().chain(removed).copied().collect();

        let slots = queue
            .slots
            .iter()
            .flat_map(|slots| slots.coming(departure.since));
        let slots = slots
            .take(sent.len())
            .take_while(|slot| *slot <= departure.time)
            .count()
            .max(1);
        let most = queue.per_slot.most().saturating_mul(slots).min(sent.len());
        let mut picks = HashMap::<Instant, Vec<usize>>::default();
        for &index in sent.iter().rev() {
            let window = post(index)
                .map(|post| (post.due(), post.last_moment(queue).unwrap_or(Instant::MAX)));
            let nearest = window.map_or(departure.time, |(due, last)| {
                departure.time.min(last).max(due)
            });
            let now = Some(nearest)
                .filter(|at| (departure.time - LEEWAY..=departure.time + LEEWAY).contains(at))
                .unwrap_or(departure.time);
            let picked = picks
                .entry(now)
                .or_insert_with(|| QueueState::of_file(queue, document, now).picks(most));
            self.sends += 1;
            if picked.contains(&index) {
                self.agreed += 1;
            } else if self.disagreements.len() < MOST_KEPT {
                let expected = picked.iter().find(|other| !sent.contains(other));
                let reason = match post(index) {
                    None => "it was not pending",
                    Some(post) if post.due() > now => "its label had not come",
                    Some(post) if post.is_expired(now, queue) => "it had expired",
                    Some(post) => match (post.unfit(), expected) {
                        (Some(skip), _) => skip.describe(),
                        (None, Some(_)) => "another row came first",
                        (None, None) => "the slot was full",
                    },
                };
                self.disagreements.push(Disagreement {
                    commit: departure.commit.to_string(),
                    committed_at: departure.time.in_zone(queue.zone),
                    sent: document.rows[index].id().into(),
                    expected: expected.map(|other| document.rows[*other].id().into()),
                    reason,
                });
            }
        }
    }

    /// Replays `revisions` with the reader's queue settings. `posts` are the posts that have receipts, oldest first.
    pub fn of(
        reader: &mut VersionReader,
        revisions: &[Revision],
        posts: &[Sent],
        progress: impl Fn(),
    ) -> Result<Self> {
        let queue = reader.queue.clone();
        let mut agreement = Self::default();
        for departure in departures(reader, revisions) {
            let (mut departure, document) = departure?;
            // A row with a receipt counts as agreed, because the selection rule itself picked the row, using failures
            // and recent posts that git history does not show.
            let posts = &posts[..posts.partition_point(|post| post.at <= departure.time + LEEWAY)];
            let own = QueueState::of_file(&queue, &document, departure.time)
                .with_posts(posts)
                .unsent_and_sent()
                .1;
            let picked = [&mut departure.flagged, &mut departure.removed]
                .map(|rows| rows.extract_if(.., |row| own.contains(row)).count());
            agreement.sends = agreement.sends + picked[0] + picked[1];
            agreement.agreed = agreement.agreed + picked[0] + picked[1];
            // Once a queue's posts have receipts, a row removed without a receipt was dropped, not sent.
            if !posts.is_empty() {
                departure.removed.clear();
            }
            departure.ignore_undue_removals(&document, LEEWAY);
            agreement.add(&departure, &document, &queue);
            progress();
        }
        Ok(agreement)
    }

    /// A sentence that says how many sends the selection rule agrees with.
    pub fn summary(&self) -> String {
        match self.sends {
            0 => "no commit shows a row being sent, so the rule is untested".into(),
            sends => format!(
                "the rule agrees with {} of {}",
                self.agreed,
                crate::sys::text::count(sends, "send")
            ),
        }
    }
}
