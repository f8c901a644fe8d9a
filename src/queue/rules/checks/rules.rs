//! The rules that a queue must keep, and which violations a change introduces.

use foldhash::{HashMap, HashSet};

use crate::git::tree_path;
use crate::queue::file::row::{Post, Skip};
use crate::queue::format::Layout;
use crate::queue::rules::checks::similar;
use crate::queue::rules::checks::violation::{Breach, Rule};
use crate::queue::{Document, QueueState};
use crate::time::Instant;

/// The breaches of every rule except missing media. Breaches of blocking rules come first.
pub fn check(state: QueueState<'_>) -> Vec<Breach> {
    let mut found = faults(state);
    found.extend(warnings(state));
    found
}

/// The breaches for rows that name a media file which `exists` does not find. Nothing is reported unless at least one
/// media file of the queue is found. A name may be relative to the repository root or to the queue's folder.
pub fn missing_media(state: QueueState<'_>, exists: &mut dyn FnMut(&str) -> bool) -> Vec<Breach> {
    let path = &state.queue.path;
    let folders = [
        "",
        if state.document.layout == Layout::Folder {
            path
        } else {
            path.rsplit_once('/').map_or("", |(folder, _)| folder)
        },
    ];
    let mut known = HashMap::<&str, bool>::default();
    let mut found = Vec::new();
    for (row, post) in state.pending() {
        let mut is_there = |name| {
            *known.entry(name).or_insert_with(|| {
                folders
                    .iter()
                    .filter_map(|folder| tree_path(&format!("{folder}/{name}")))
                    .any(|path| exists(&path))
            })
        };
        let missing = Vec::from_iter(post.media_files.iter().map(|name| !is_there(name)));
        found.extend(
            missing
                .iter()
                .position(|is_missing| *is_missing)
                .map(|file| Breach::of_file(row, file)),
        );
    }
    if known.values().any(|is_there| *is_there) {
        found
    } else {
        Vec::new()
    }
}

/// The breaches of the blocking rules, except missing media.
pub fn faults(state: QueueState<'_>) -> Vec<Breach> {
    let order = sending_order(state);
    let mut found = plain_faults(state, &order);
    if let Some(threshold) = state.queue.similarity {
        let mut originals = state.in_turn(order);
        originals.retain(|(_, post)| !post.repost);
        let texts: Vec<_> = originals.iter().map(|(_, post)| post.shingles()).collect();
        let twins = similar::twins(&texts, threshold).into_iter();
        found.extend(
            twins.map(|(a, b)| Breach::between(Rule::Duplicate, originals[a].0, originals[b].0)),
        );
    }
    found.sort_by_key(|breach| breach.rule);
    found
}

/// The pending rows in the order in which they will be sent. Unless the queue is sorted by label, that order depends on
/// which rows are ready at each slot, so it is taken from the projection.
fn sending_order<'a>(state: QueueState<'a>) -> Vec<(usize, &'a Post)> {
    let pending = state.pending();
    if pending.is_sorted_by_key(|(_, post)| post.due()) {
        return pending;
    }
    state
        .project_posts()
        .entries
        .iter()
        .filter_map(|entry| Some((entry.index, entry.row.post()?)))
        .collect()
}

/// The breaches that [`faults`] reports, except near-duplicates, which are more expensive to find.
fn plain_faults(state: QueueState<'_>, order: &[(usize, &Post)]) -> Vec<Breach> {
    let unreadable = state.document.bad_rows();
    let mut found: Vec<_> = unreadable
        .map(|(row, _)| Breach::of(Rule::Parse, row))
        .collect();
    if state.queue.alternation {
        let mut sendable = state.in_turn(order.to_vec());
        sendable.retain(|(_, post)| post.unfit().is_none());
        for [(first, one), (second, other)] in sendable.array_windows() {
            if !one.has_media && !other.has_media {
                found.push(Breach::between(Rule::Alternation, *first, *second));
            }
        }
    }
    let mut holders = HashMap::default();
    for &(row, post) in order {
        if let Some(earlier) = holders.insert(&post.id, row)
            && post.has_id
        {
            found.push(Breach::between(Rule::DuplicateId, earlier, row));
        }
        if post.excess.is_some() {
            found.push(Breach::of(Rule::Length, row));
        }
    }
    found
}

fn warnings(state: QueueState<'_>) -> Vec<Breach> {
    let queue = state.queue;
    let misspelled = state
        .document
        .rows
        .iter()
        .enumerate()
        .filter(|(_, row)| row.unknown_status().is_some());
    let mut found = Vec::from_iter(misspelled.map(|(row, _)| Breach::of(Rule::Misspelled, row)));
    let mut holders = HashMap::<Instant, Vec<usize>>::default();
    for (row, post) in state.pending() {
        if post.placeholder.is_some() {
            found.push(Breach::of(Rule::Placeholder, row));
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
        // Rows labelled with a bare date may share that date, because each takes the next free slot.
        if holders.len() >= queue.per_slot.most()
            && !post.is_all_day
            && let Some(&earlier) = holders.last()
        {
            found.push(Breach::between(Rule::SameSlot, earlier, row));
        }
        holders.push(row);
        if slot != label && !post.is_all_day {
            found.push(Breach::of(Rule::OffSlot, row));
        }
    }
    let projection = state.project_posts();
    for entry in projection
        .entries
        .iter()
        .filter(|entry| entry.skip == Some(Skip::WillExpire))
    {
        found.push(Breach::of(Rule::WillExpire, entry.index));
    }
    if let Some((entry, _)) = projection.worst_drift() {
        found.push(Breach::of(Rule::Drift, entry.index));
    }
    found.sort_by_key(|breach| breach.rule);
    found
}

/// Marks each of the `breaches` of `new` as non-blocking if `base` already had the same breach.
pub fn forgive_old(breaches: &mut [Breach], new: &Document, base: QueueState<'_>) {
    if !breaches.iter().any(|breach| breach.blocking) {
        return;
    }
    let mut old = HashMap::<_, usize>::default();
    for breach in plain_faults(base, &sending_order(base)) {
        *old.entry(breach.identity(base.document)).or_default() += 1;
    }
    let mut originals = HashMap::<&str, Vec<&Post>>::default();
    for (_, post) in base.document.posts().filter(|(_, post)| !post.repost) {
        originals.entry(&post.id).or_default().push(post);
    }
    let named = |id: &str| originals.get(id).into_iter().flatten();
    for breach in breaches {
        let was_there = match (breach.identity(new), base.queue.similarity) {
            ((Rule::Duplicate, [a, b]), Some(threshold)) => named(a).any(|one| {
                named(b).any(|other| {
                    !std::ptr::eq(*one, *other)
                        && one.shingles().resembles(other.shingles(), threshold)
                })
            }),
            ((Rule::MissingMedia, [id, _]), _) => base.document.posts().any(|(_, post)| {
                post.id == id
                    && breach
                        .file(new)
                        .is_some_and(|file| post.media_files.contains(file))
            }),
            (identity, _) => match old.get_mut(&identity) {
                Some(left) if *left > 0 => {
                    *left -= 1;
                    true
                }
                _ => false,
            },
        };
        breach.blocking &= !was_there;
    }
}

/// Whether a change only removes or flags rows that were due, as the posting job's own commit does.
pub fn only_records_sending(base: &Document, new: &Document, now: Instant) -> bool {
    // Rows are compared by content, not by bytes, because a job may rewrite the whole file in its own style.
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
        for (_, post) in document.posts() {
            *left.entry(meaning(post)).or_default() += change;
        }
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
