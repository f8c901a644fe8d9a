//! The rules that a queue must keep, and which violations a change introduces.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::row::{CONFLICT, Post, Skip};
use super::{Document, Situation, Unreadable, similar};
use crate::config::Queue;
use crate::error::Refusal;
use crate::time::Instant;

/// A rule that a queue can break. Those that block a commit come first.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rule {
    Parse,
    Alternation,
    Duplicate,
    DuplicateId,
    Length,
    SameSlot,
    OffSlot,
    Placeholder,
    Drift,
    WillExpire,
}

/// One breach of a rule, and the rows that it is about.
#[derive(Debug, Clone, Serialize)]
pub struct Violation {
    pub rule: Rule,
    pub lines: Vec<usize>,
    pub ids: Vec<String>,
    pub message: String,
    pub hint: &'static str,
    pub blocking: bool,
    /// Each row, for people.
    #[serde(skip)]
    pub rows: Vec<String>,
}

impl Rule {
    /// The refusal of a change that would break this rule.
    pub fn refusal(self) -> Refusal {
        match self {
            Self::Parse => Refusal::Parse,
            Self::Alternation => Refusal::Alternation,
            Self::Duplicate => Refusal::Duplicate,
            Self::DuplicateId => Refusal::DuplicateId,
            Self::Length => Refusal::Length,
            Self::SameSlot => Refusal::SameSlot,
            Self::OffSlot => Refusal::OffSlot,
            Self::Placeholder => Refusal::Placeholder,
            Self::Drift => Refusal::Drift,
            Self::WillExpire => Refusal::WillExpire,
        }
    }

    /// Whether breaking this rule stops a commit. The others only warn.
    pub fn blocks(self) -> bool {
        self <= Self::Length
    }

    fn hint(self, message: &str) -> &'static str {
        match self {
            Self::Parse if message.contains(CONFLICT) => "finish the merge, and delete the markers",
            Self::Parse => "a row has a label and a text; `fields` in kittyclaw.toml names them",
            Self::Alternation => {
                "give one of them an image or video, or run `kittyclaw queue realign`"
            }
            Self::Duplicate => "reword or drop one of them, or mark it as a repost",
            Self::DuplicateId => "give each row an id of its own",
            Self::Length => "shorten it, or change `max_length` in kittyclaw.toml",
            Self::WillExpire => "give it an earlier turn, or a later label",
            Self::Placeholder => "finish the text; until then the row is not sent",
            Self::SameSlot | Self::OffSlot | Self::Drift => {
                "`kittyclaw queue realign` gives each row a slot of its own"
            }
        }
    }
}

impl Violation {
    fn new(rule: Rule, rows: &[usize], message: String, situation: Situation<'_>) -> Self {
        let Situation {
            document, queue, ..
        } = situation;
        Self {
            rule,
            lines: rows.iter().map(|row| document.rows[*row].line).collect(),
            ids: rows
                .iter()
                .map(|row| document.rows[*row].id().to_owned())
                .collect(),
            hint: rule.hint(&message),
            message,
            blocking: rule.blocks(),
            rows: rows.iter().map(|row| document.cite(*row, queue)).collect(),
        }
    }

    /// The violation of a file that cannot be read at all.
    pub fn of_file(unreadable: &Unreadable, queue: &Queue) -> Self {
        let Unreadable { line, cause } = unreadable;
        Self {
            rule: Rule::Parse,
            lines: vec![*line],
            ids: Vec::new(),
            message: format!("the queue cannot be read: {cause}"),
            hint: Rule::Parse.hint(cause),
            blocking: true,
            rows: vec![format!("{}:{line}", queue.path)],
        }
    }

    /// A violation is its rule and its rows' ids: moving the rows does not make it new.
    fn identity(&self) -> (Rule, Vec<String>) {
        let mut ids = self.ids.clone();
        ids.sort();
        (self.rule, ids)
    }
}

/// Everything that is wrong, the rules that block first.
pub fn check(situation: Situation<'_>) -> Vec<Violation> {
    let mut found = faults(situation);
    found.extend(warnings(situation));
    found
}

/// The violations of the rules that block.
pub fn faults(situation: Situation<'_>) -> Vec<Violation> {
    let order = executor_order(situation);
    let mut found = plain_faults(situation, &order);
    if let Some(threshold) = situation.queue.similarity {
        let originals: Vec<_> = order.iter().filter(|(_, post)| !post.repost).collect();
        let texts: Vec<_> = originals.iter().map(|(_, post)| post.shingles()).collect();
        found.extend(similar::twins(&texts, threshold).into_iter().map(|(a, b)| {
            Violation::new(
                Rule::Duplicate,
                &[originals[a].0, originals[b].0],
                "two posts say nearly the same".into(),
                situation,
            )
        }));
    }
    found.sort_by_key(|violation| violation.rule);
    found
}

/// The pending rows in the order of their sending. Unless that is by label, it depends on which are
/// ready at each slot, so only the projection knows it.
fn executor_order<'a>(situation: Situation<'a>) -> Vec<(usize, &'a Post)> {
    let pending = situation.pending();
    if pending.is_sorted_by_key(|(_, post)| post.due()) {
        return pending;
    }
    situation
        .project()
        .entries
        .iter()
        .filter_map(|entry| Some((entry.index, entry.row.post()?)))
        .collect()
}

/// All but the near-duplicates, which cost more to find.
fn plain_faults(situation: Situation<'_>, order: &[(usize, &Post)]) -> Vec<Violation> {
    let mut found = Vec::new();
    let mut report =
        |rule, rows: &[usize], message| found.push(Violation::new(rule, rows, message, situation));
    for (row, cause) in situation.document.bad_rows() {
        report(
            Rule::Parse,
            &[row],
            format!("a row cannot be read: {cause}"),
        );
    }
    let sendable: Vec<_> = order
        .iter()
        .filter(|(_, post)| situation.queue.alternation && post.unfit().is_none())
        .collect();
    for [(first, one), (second, other)] in sendable.array_windows() {
        if !one.has_media && !other.has_media {
            report(
                Rule::Alternation,
                &[*first, *second],
                "two text-only posts are next to each other".into(),
            );
        }
    }
    let mut holders = HashMap::default();
    for &(row, post) in order {
        if let Some(earlier) = holders.insert(&post.id, row).filter(|_| post.has_id) {
            report(
                Rule::DuplicateId,
                &[earlier, row],
                "two rows have the same id".into(),
            );
        }
        if let Some(excess) = &post.excess {
            report(
                Rule::Length,
                &[row],
                format!("a post is too long: {excess}"),
            );
        }
    }
    found
}

fn warnings(situation: Situation<'_>) -> Vec<Violation> {
    let queue = situation.queue;
    let mut found = Vec::new();
    let mut report =
        |rule, rows: &[usize], message| found.push(Violation::new(rule, rows, message, situation));
    let mut holders = HashMap::<Instant, Vec<usize>>::default();
    for (row, post) in situation.pending() {
        if let Some(placeholder) = &post.placeholder {
            report(
                Rule::Placeholder,
                &[row],
                format!("a post still says {placeholder:?}"),
            );
        }
        let Some(label) = post.labelled_at() else {
            continue;
        };
        let slot = queue
            .slots
            .as_ref()
            .and_then(|slots| slots.at_or_after(label))
            .unwrap_or(label);
        let holders = holders.entry(slot).or_default();
        // Rows that name only their day may share it, since each takes the next slot.
        if let Some(&earlier) = holders
            .last()
            .filter(|_| holders.len() >= queue.per_slot.most() && !post.is_all_day)
        {
            let rows = if queue.per_slot.most() == 1 {
                "two rows"
            } else {
                "too many rows"
            };
            report(
                Rule::SameSlot,
                &[earlier, row],
                format!("{rows} are labelled for one slot"),
            );
        }
        holders.push(row);
        if slot != label && !post.is_all_day {
            report(
                Rule::OffSlot,
                &[row],
                format!(
                    "a label is not on a slot; the next is {}",
                    slot.in_zone(queue.zone)
                ),
            );
        }
    }
    let projection = situation.project();
    for entry in projection
        .entries
        .iter()
        .filter(|entry| entry.skip == Some(Skip::WillExpire))
    {
        report(
            Rule::WillExpire,
            &[entry.index],
            "a row will expire before its turn".into(),
        );
    }
    if let Some((entry, message)) = projection.worst_drift() {
        report(Rule::Drift, &[entry.index], message);
    }
    found.sort_by_key(|violation| violation.rule);
    found
}

/// Stops each violation that `base` has too from blocking.
pub fn forgive_old(violations: &mut [Violation], base: Situation<'_>) {
    if !violations.iter().any(|violation| violation.blocking) {
        return;
    }
    let mut old = HashMap::<_, usize>::default();
    for violation in plain_faults(base, &executor_order(base)) {
        *old.entry(violation.identity()).or_default() += 1;
    }
    let mut originals = HashMap::<&str, Vec<&Post>>::default();
    for (_, post) in base.document.posts().filter(|(_, post)| !post.repost) {
        originals.entry(&post.id).or_default().push(post);
    }
    let named = |id: &String| originals.get(id.as_str()).into_iter().flatten();
    for violation in violations {
        let was_there = match (violation.rule, &violation.ids[..], base.queue.similarity) {
            (Rule::Duplicate, [a, b], Some(threshold)) => named(a).any(|one| {
                named(b).any(|other| {
                    !std::ptr::eq(*one, *other)
                        && one.shingles().resembles(other.shingles(), threshold)
                })
            }),
            _ => old
                .get_mut(&violation.identity())
                .filter(|left| **left > 0)
                .map(|left| *left -= 1)
                .is_some(),
        };
        violation.blocking &= !was_there;
    }
}

/// Whether a change does nothing but remove or flag rows that were due: the posting job's commit.
pub fn only_records_sending(base: &Document, new: &Document, now: Instant) -> bool {
    // By meaning, not by bytes: a job may write the whole file out again in its own style.
    fn meaning(post: &Post) -> (&str, Instant, &str, bool, bool) {
        (
            &post.id,
            post.due(),
            &post.text,
            post.has_media,
            post.repost,
        )
    }
    let mut left = HashMap::<_, isize>::default();
    for (document, change) in [(base, 1), (new, -1)] {
        document
            .posts()
            .for_each(|(_, post)| *left.entry(meaning(post)).or_default() += change);
    }
    let old_bad: HashSet<_> = base
        .bad_rows()
        .map(|(row, _)| base.rows[row].id())
        .collect();
    left.into_iter()
        .all(|((_, due, ..), removed)| removed == 0 || removed > 0 && due <= now)
        && new
            .bad_rows()
            .all(|(row, _)| old_bad.contains(new.rows[row].id()))
}
