//! Giving the rows the coming slots, so that their labels are true again.

use std::collections::BTreeMap;

use super::arrange::{Position, arrange};
use super::{Plan, skipped};
use crate::error::{Error, Refusal, Result};
use crate::queue::edit::{self, Edits};
use crate::queue::{Label, Post};
use crate::sys::text::count;
use crate::time::{Instant, Schedule};

/// The slots that rows hold already, and whether each of those rows has media.
pub(super) type Taken = BTreeMap<Instant, bool>;

impl super::Planner<'_> {
    /// Gives the rows the coming slots, timely ones first, and keeps the media alternating.
    pub fn realign(&self) -> Result<Plan> {
        self.require_readable()?;
        let (queue, slots) = (self.queue, self.queue.require_slots()?);
        let (embargoed, free): (Vec<_>, Vec<_>) = self
            .pending()
            .into_iter()
            .partition(|(_, post)| post.embargo.is_some_and(|until| until > self.now));
        let (sendable, unfit): (Vec<_>, Vec<_>) = free
            .into_iter()
            .partition(|(_, post)| post.unfit().is_none());

        let mut taken = Taken::new();
        for (_, post) in embargoed.iter().filter(|(_, post)| post.unfit().is_none()) {
            let after_the_last = taken.keys().next_back().and_then(|last| slots.after(*last));
            taken.insert(
                slots
                    .at_or_after(post.due())
                    .max(after_the_last)
                    .ok_or_else(out_of_slots)?,
                post.has_media,
            );
        }
        let open = open_slots(slots, &taken, self.now, sendable.len() + unfit.len())?;

        let held = self.held_back(&sendable, open.first().copied().unwrap_or(self.now));
        let posts: Vec<_> = sendable.iter().map(|(_, post)| *post).collect();
        let mut warnings = Vec::new();
        let order = self
            .order(&posts, &held, &open[..posts.len()], &taken)
            .unwrap_or_else(|| {
                let text_only = posts.iter().filter(|post| !post.has_media).count();
                let (text_only, media) =
                    (count(text_only, "text-only row"), posts.len() - text_only);
                warnings.push(format!(
                    "no order alternates {text_only} and {media} with media, so the order stays"
                ));
                (0..posts.len()).collect()
            });

        let moved = order
            .iter()
            .map(|rank| sendable[*rank])
            .chain(unfit)
            .zip(open)
            .map(|(row, slot)| (slot, row, Label(slot)));
        let mut placed: Vec<_> = embargoed
            .into_iter()
            .map(|row| (row.1.due(), row, row.1.label))
            .chain(moved)
            .collect();
        placed.sort_by_key(|(due, ..)| *due);
        // The rows trade places among themselves; flagged rows and blank lines stay where they are.
        let mut places: Vec<_> = placed.iter().map(|(_, (index, _), _)| *index).collect();
        places.sort_unstable();
        let mut edits = Edits::default();
        for (&(_, (index, post), label), place) in placed.iter().zip(&places) {
            let source = self.document.source(index);
            let source = if label == post.label {
                source.into()
            } else {
                edit::relabel(source, label, Some(source), queue)?
            };
            edits.rows.insert(*place, Some(source));
        }
        let document = self.edited(&edits)?;
        self.require_no_harm(&document, "add a post with media, or change an embargo")?;

        let after = self.with(&document).project();
        let stale = after.stale();
        if !stale.is_empty() {
            let message = format!(
                "nothing was written, because {} would be stale",
                count(stale.len(), "timely row")
            );
            return Err(Error::refused(Refusal::StaleTimely, message)
                .details(stale.into_iter().map(|(_, message)| message))
                .hint(
                    "undo the swap with `kittyclaw queue restore ID`, or swap in a newer source",
                ));
        }
        warnings.extend(skipped(&after.entries));
        if let Some(slot) = slots
            .at_or_before(self.now)
            .filter(|slot| self.now < *slot + queue.delay)
        {
            warnings.push(format!(
                "the job may not have fired yet for {}, and would find nothing ready",
                slot.in_zone(queue.zone)
            ));
        }
        let rows = placed
            .iter()
            .zip(places)
            .map(|((_, (index, _), _), place)| [Some(*index), Some(place)])
            .collect();
        Ok(Plan {
            warnings,
            ..Plan::new(document, rows)
        })
    }

    /// The order in which `posts` should take the `open` slots, or `None` if none alternates.
    /// Timely posts come first, oldest source first, and `held` ones last.
    pub(super) fn order(
        &self,
        posts: &[&Post],
        held: &[bool],
        open: &[Instant],
        taken: &Taken,
    ) -> Option<Vec<usize>> {
        let mut preferred: Vec<_> = (0..posts.len()).collect();
        preferred.sort_by_key(|rank| {
            (
                held[*rank],
                posts[*rank].source.is_none(),
                posts[*rank].source,
            )
        });
        if !self.queue.alternation {
            return Some(preferred);
        }
        let fixed = taken
            .iter()
            .map(|(slot, &has_media)| (*slot, Position::Taken { has_media }));
        let positions: BTreeMap<_, _> = fixed
            .chain(open.iter().map(|slot| (*slot, Position::Free)))
            .collect();
        let has_media: Vec<_> = preferred
            .iter()
            .map(|rank| posts[*rank].has_media)
            .collect();
        Some(
            arrange(&Vec::from_iter(positions.into_values()), &has_media)?
                .into_iter()
                .map(|at| preferred[at])
                .collect(),
        )
    }
}

/// The first `wanted` slots after `now` that are not taken.
pub(super) fn open_slots(
    slots: &Schedule,
    taken: &Taken,
    now: Instant,
    wanted: usize,
) -> Result<Vec<Instant>> {
    let open: Vec<_> = slots
        .coming(now)
        .filter(|slot| !taken.contains_key(slot))
        .take(wanted)
        .collect();
    if open.len() == wanted {
        Ok(open)
    } else {
        Err(out_of_slots())
    }
}

fn out_of_slots() -> Error {
    Error::new("the schedule has too few slots for these rows")
}
