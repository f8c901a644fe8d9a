//! Offering the row to send now, to a job that sends it by itself.

use serde::Serialize;
use serde_json::value::RawValue;

use super::{LoadedQueue, SelectedQueue, posts};
use crate::config::ChannelKind;
use crate::error::{Context, Error, Refusal, Result};
use crate::ledger::policy::Effective;
use crate::ledger::{Consistency, Snapshot};
use crate::model::{Body, Offer, OfferHold, QueueName};
use crate::queue::rules::admission::{self, Obstacles};
use crate::queue::rules::sending::{posting, retire};
use crate::queue::{Document, Post, QueueState};
use crate::sys::text::count;
use crate::time::Zoned;
use crate::workspace::rules::refusals::by_own_clock;
use crate::workspace::{Workspace, is_forgetful, lost_records};

/// A row in the form that the posting command receives.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Offered {
    pub id: String,
    pub planned_for: Option<Zoned>,
    pub text: String,
    /// The row as the file has it.
    pub row: Box<RawValue>,
    /// Whether the machine's own clock would have kept the row back, where `KITTYCLAW_NOW` did not.
    #[serde(skip)]
    is_swayed_by_clock: bool,
}

impl Offered {
    /// Warns if the row goes out only because `KITTYCLAW_NOW` is set.
    pub(super) fn tell_of_clock(&self, workspace: &Workspace) {
        if self.is_swayed_by_clock {
            workspace.warn(by_own_clock(&format!("{} would not go out now", self.id)));
        }
    }
}

/// The row to send now, if one is ready. With `sync`, no other clone is given that row for the queue's `timeout`.
pub fn next(selected: &SelectedQueue<'_>) -> Result<Option<Offered>> {
    let offered = pick_and_record(selected)?;
    if let Some(offered) = &offered {
        offered.tell_of_clock(selected.workspace);
    }
    Ok(offered)
}

fn pick_and_record(selected: &SelectedQueue<'_>) -> Result<Option<Offered>> {
    let workspace = selected.workspace;
    if !selected.queue.targets.is_empty() {
        let hint = format!("use `{}`", selected.queue.command_line("send"));
        return Err(Error::new(
            "this queue has `targets`, and `next` cannot tell which network has had a row",
        )
        .hint(hint));
    }
    let document = read_for_posting(selected)?;
    if workspace.ledger.is_shared() {
        return workspace.transact(workspace.consistency_by_hand(), |transaction, policy| {
            transaction.recheck()?;
            let hold = OfferHold {
                clone: posts::clone_id(workspace),
                until: transaction.now + selected.queue.timeout,
            };
            let Some((offered, record)) =
                pick(selected, transaction, policy, &document, Some(hold))?
            else {
                return Ok(None);
            };
            if let Some(record) = record {
                transaction.add(Body::Offer(record))?;
            }
            Ok(Some(offered))
        });
    }

    // Without other clones, the record only helps `queue done`, so a journal that cannot be written stops nothing.
    let mut snapshot = workspace.read(Consistency::Local)?;
    snapshot.recheck()?;
    let Some((offered, record)) = pick(selected, &snapshot, &workspace.policy(), &document, None)?
    else {
        return Ok(None);
    };
    if let Some(record) = record
        && let Err(error) = workspace.transact(Consistency::Local, |transaction, _| {
            transaction.add(Body::Offer(record.clone()))
        })
    {
        workspace.warn(
            error.within("the offer is not recorded, so leave the row as it is until `queue done`"),
        );
    }
    Ok(Some(offered))
}

/// The row that is ready, and the record of offering it unless that would be a repeat.
fn pick(
    selected: &SelectedQueue<'_>,
    snapshot: &Snapshot,
    policy: &Effective,
    document: &Document,
    hold: Option<OfferHold>,
) -> Result<Option<(Offered, Option<Offer>)>> {
    let SelectedQueue {
        workspace,
        name,
        queue,
    } = selected;
    admit(workspace, snapshot, policy, name)?;
    let posts = posts::before_posting(workspace, snapshot, name, queue, document)?;
    let loaded = LoadedQueue::new(queue, document, posts, None, snapshot.now);
    let state = loaded.state(queue);
    let Some((index, post)) = state.next() else {
        return Ok(None);
    };
    let earlier = snapshot
        .known_state()
        .channel(&name.channel())
        .offers
        .of(&post.id);
    Ok(Some((
        offer(workspace, snapshot, name, &state, index, post)?,
        posting::offer(&state, name, post, hold, earlier),
    )))
}

/// Reads the queue, and refuses one that a sent row could not be taken out of.
pub(super) fn read_for_posting(selected: &SelectedQueue<'_>) -> Result<Document> {
    let store = selected.store()?;
    store.require_unparked()?;
    let document = store.read()?;
    if document.why_read_only(&selected.queue).is_none() {
        store.check_writable(&document)?;
    }
    if let Some((row, cause)) = document.bad_rows().next() {
        let place = document.place(row, &selected.queue);
        selected
            .workspace
            .warn(match document.bad_rows().count() - 1 {
                0 => format!("skipping {place}: {cause}"),
                others => format!(
                    "skipping {place} and {}: {cause}",
                    count(others, "other row")
                ),
            });
    }
    Ok(document)
}

/// Refuses to pick a row of the queue `name` while anything forbids a post. The snapshot must have been rechecked.
pub(super) fn admit(
    workspace: &Workspace,
    snapshot: &Snapshot,
    policy: &Effective,
    name: &QueueName,
) -> Result<()> {
    admission::admit(Obstacles {
        breach: policy.breach.clone(),
        is_forgetful: is_forgetful(workspace, snapshot, policy, &name.channel()),
        freeze: snapshot.state()?.freezes.holding(
            &name.channel(),
            ChannelKind::Deploy,
            snapshot.now,
        ),
        lost: lost_records(snapshot),
    })
}

/// The row at `index` in the form that a job receives. Refuses a row that could not be removed or marked afterwards.
pub(super) fn offer(
    workspace: &Workspace,
    snapshot: &Snapshot,
    name: &QueueName,
    state: &QueueState<'_>,
    index: usize,
    post: &Post,
) -> Result<Offered> {
    // If a YAML, TOML or folder queue has no place for a mark, the receipt alone keeps the row from being sent again.
    if state.document.why_unplannable(state.queue).is_none() {
        let cannot = |error| {
            Error::refused(
                Refusal::ReadOnly,
                format!("`done` could not mark {}: {error}", post.id),
            )
        };
        retire::rows(state, &[index]).map_err(cannot)?;
    }
    let freezes = &snapshot.known_state().freezes;
    let is_kept_back_at = |now| {
        freezes
            .holding(&name.channel(), ChannelKind::Deploy, now)
            .is_some()
            || now < post.due()
            || post.is_expired(now, state.queue)
    };
    Ok(Offered {
        is_swayed_by_clock: workspace
            .clock
            .machine_time_if_replaced()
            .is_some_and(is_kept_back_at),
        id: post.id.clone(),
        planned_for: post
            .labelled_at()
            .map(|label| label.in_zone(state.queue.zone)),
        text: post.text.clone(),
        row: serde_json::from_str(state.document.source(index))
            .context(|| "cannot read the row")?,
    })
}
