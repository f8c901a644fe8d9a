//! Offering the row to send now, to a job that sends it by itself.

use serde::Serialize;
use serde_json::value::RawValue;

use super::Chosen;
use crate::error::{Context, Error, Refusal, Result};
use crate::ledger::policy::Effective;
use crate::ledger::{Consistency, Snapshot};
use crate::model::{Body, QueueName};
use crate::queue::rules::admission::{self, Obstacles};
use crate::queue::rules::sending::{posting, retire};
use crate::queue::{Document, Post, Situation};
use crate::time::Zoned;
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
}

/// The row to send now, if one is ready.
pub fn next(chosen: &Chosen<'_>) -> Result<Option<Offered>> {
    let workspace = chosen.workspace;
    if !chosen.queue.targets.is_empty() {
        return Err(Error::new(
            "this queue has `targets`, and `next` cannot tell which network has had a row",
        )
        .hint("use `kittyclaw queue send`"));
    }
    let document = read_for_posting(chosen)?;
    let mut snapshot = workspace.read(workspace.by_hand())?;
    snapshot.recheck()?;
    admit(workspace, &snapshot, &workspace.policy(), &chosen.name)?;
    let loaded = chosen.open(&snapshot, document)?;
    let situation = loaded.situation(&chosen.queue);
    let Some((index, post)) = situation.next() else {
        return Ok(None);
    };
    let offered = offer(&situation, index, post)?;
    let earlier = snapshot
        .known_state()
        .channel(&chosen.name.channel())
        .offers
        .of(&post.id);
    if let Some(record) = posting::offer(&situation, &chosen.name, post, earlier) {
        let added = workspace.transact(Consistency::Local, |transaction, _| {
            transaction.add(Body::Offer(record.clone()))
        });
        if let Err(error) = added {
            workspace.warn(
                error.within(
                    "the offer is not recorded, so leave the row as it is until `queue done`",
                ),
            );
        }
    }
    Ok(Some(offered))
}

/// Reads the queue, and refuses one that a sent row could not be taken out of.
pub(super) fn read_for_posting(chosen: &Chosen<'_>) -> Result<Document> {
    let store = chosen.store()?;
    let document = store.read()?;
    if document.why_read_only(&chosen.queue).is_none() {
        store.check_writable(&document)?;
    }
    if let Some((row, cause)) = document.bad_rows().next() {
        chosen.workspace.warn(format!(
            "skipping {}: {cause}",
            document.place(row, &chosen.queue)
        ));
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
            crate::config::ChannelKind::Deploy,
            snapshot.now,
        ),
        lost: lost_records(snapshot),
    })
}

/// The row at `index` in the form that a job receives. Refuses a row that could not be removed or marked afterwards.
pub(super) fn offer(situation: &Situation<'_>, index: usize, post: &Post) -> Result<Offered> {
    // If a YAML, TOML or folder queue has no place for a mark, the receipt alone keeps the row from being sent again.
    if situation
        .document
        .why_unplannable(situation.queue)
        .is_none()
    {
        let cannot = |error| {
            Error::refused(
                Refusal::ReadOnly,
                format!("`done` could not mark {}: {error}", post.id),
            )
        };
        retire::rows(situation, &[index]).map_err(cannot)?;
    }
    Ok(Offered {
        id: post.id.clone(),
        planned_for: post
            .labelled_at()
            .map(|label| label.in_zone(situation.queue.zone)),
        text: post.text.clone(),
        row: serde_json::from_str(situation.document.source(index))
            .context(|| "cannot read the row")?,
    })
}
