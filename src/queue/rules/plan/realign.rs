//! Relabels the rows with the upcoming slots, so that each label again matches the time at which the row will be sent.

use std::collections::BTreeMap;

use super::arrange::{Position, arrange};
use super::{Plan, skipped};
use crate::error::{Error, Refusal, Result};
use crate::queue::file::edit;
use crate::queue::format::Edits;
use crate::queue::{Label, Post, Skip};
use crate::sys::text::count;
use crate::time::{Instant, Span};

/// A slot's time, and an index among the `per_slot` positions in that slot.
pub(super) type Seat = (Instant, usize);
/// The seats that rows hold already, and whether each of those rows has media.
pub(super) type Taken = BTreeMap<Seat, bool>;

impl super::Planner<'_> {
    /// Assigns the upcoming slots to the rows, timely rows first, and keeps text-only posts apart.
    pub fn realign(&self) -> Result<Plan> {
        self.require_readable()?;
        let queue = self.queue;
        let slots = self.slots_to_fill()?;
        let set_aside = self.withheld();
        let partly_sent = self.partly_sent();
        let mut sendable = self.pending();
        sendable.retain(|(_, post)| post.label.is_some());
        // A row that is out on some network, or may be, keeps the label by which its receipt knows it.
        let is_out = |index: &usize| {
            partly_sent.contains_key(index) || set_aside.get(index) == Some(&Skip::SendUnknown)
        };
        let out = Vec::from_iter(sendable.extract_if(.., |(index, _)| is_out(index)));
        let embargoed = Vec::from_iter(sendable.extract_if(.., |(_, post)| {
            post.embargo.is_some_and(|until| until > self.now)
        }));
        let unfit = Vec::from_iter(sendable.extract_if(.., |(index, post)| {
            post.unfit().is_some() || set_aside.get(index) == Some(&Skip::Failing)
        }));

        // An embargoed row keeps its label, and takes the first free seat from then on.
        let mut taken = self.past_seat();
        for (_, post) in embargoed.iter().filter(|(_, post)| post.unfit().is_none()) {
            let last = taken.keys().next_back().map(|(slot, _)| *slot);
            let from = last.map_or(post.due(), |last| last.max(post.due()));
            // `open_seats` looks after a time, and a slot at `from` itself will do.
            taken.insert(
                self.open_seats(&taken, from - Span::millis(1), 1)?[0],
                post.has_media,
            );
        }
        let open = self.open_seats(&taken, self.now, sendable.len() + unfit.len())?;
        // A near-duplicate of a recent post cannot go out yet, so it is placed last.
        let held = self.held_back(&sendable, open.first().map_or(self.now, |seat| seat.0));
        let posts: Vec<_> = sendable.iter().map(|(_, post)| *post).collect();
        let mut warnings = Vec::new();
        let order = self
            .order(&posts, &held, &open[..posts.len()], &taken)
            .unwrap_or_else(|| {
                let text_only = posts.iter().filter(|post| !post.has_media).count();
                let media = posts.len() - text_only;
                let text_only = count(text_only, "text-only row");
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
            .map(|(row, (slot, _))| (slot, row, Some(Label(slot))));
        let mut placed: Vec<_> = out
            .into_iter()
            .chain(embargoed)
            .map(|(index, post)| (post.due(), (index, post), post.label))
            .chain(moved)
            .collect();
        placed.sort_by_key(|(due, ..)| *due);
        // The rows trade places among themselves; rows that are marked as sent, and blank lines, stay where they are.
        let mut places: Vec<_> = placed.iter().map(|(_, (index, _), _)| *index).collect();
        places.sort_unstable();
        let mut edits = Edits::default();
        for (&(_, (index, post), label), place) in placed.iter().zip(&places) {
            let source = self.document.source(index);
            let source = match label {
                Some(label) if Some(label) != post.label => {
                    edit::relabel(source, label, Some(source), queue)?
                }
                _ => source.into(),
            };
            edits.rows.insert(*place, Some(source));
        }
        let document = self.edited(&edits)?;
        self.require_no_harm(&document, "add a post with media, or change an embargo")?;

        let after = self.with(&document).project();
        // No order can make a half-sent row go out sooner.
        let mut stale = after.stale();
        stale.retain(|(entry, _)| !entry.is_partly_sent);
        if !stale.is_empty() {
            let message = format!(
                "nothing was written, because {} would be stale",
                count(stale.len(), "timely row")
            );
            return Err(Error::refused(Refusal::StaleTimely, message)
                .details(stale.into_iter().map(|(_, message)| message))
                .hint(format!(
                    "undo the swap with `{}`, or swap in a newer source",
                    queue.command_line("restore ID")
                )));
        }
        if !partly_sent.is_empty() {
            warnings.push(format!(
                "kept the labels of {} that only some networks have had",
                count(partly_sent.len(), "row")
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

    /// A seat in the past for the last row that only some networks have had, which the next row must alternate with.
    pub(super) fn past_seat(&self) -> Taken {
        let partly_sent = self.partly_sent();
        if partly_sent.is_empty() {
            return Taken::new();
        }
        let last = self
            .in_turn(self.pending())
            .into_iter()
            .rfind(|(index, _)| partly_sent.contains_key(index));
        Taken::from_iter(last.map(|(_, post)| ((Instant::default(), 0), post.has_media)))
    }

    /// The order in which `posts` should take the `open` slots, or `None` if no order alternates. Timely posts come
    /// first, oldest source first, and posts marked in `held` come last.
    pub(super) fn order(
        &self,
        posts: &[&Post],
        held: &[bool],
        open: &[Seat],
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

    /// The first `wanted` seats after `now` that are not taken.
    pub(super) fn open_seats(
        &self,
        taken: &Taken,
        now: Instant,
        wanted: usize,
    ) -> Result<Vec<Seat>> {
        let planned_rows =
            |slot| (0..self.queue.per_slot.planned_rows()).map(move |place| (slot, place));
        let all = self
            .queue
            .require_slots()?
            .coming(now)
            .flat_map(planned_rows);
        let open: Vec<_> = all
            .filter(|seat| !taken.contains_key(seat))
            .take(wanted)
            .collect();
        if open.len() < wanted {
            return Err(Error::new("the schedule has too few slots for these rows"));
        }
        Ok(open)
    }
}
