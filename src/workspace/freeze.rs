//! Stopping deploys for a while, in every clone.

use serde::Serialize;

use super::Workspace;
use crate::error::{Error, Result};
use crate::ledger::Consistency;
use crate::ledger::state::Frozen;
use crate::model::{Body, ChannelName, Freeze};
use crate::time::{Instant, UTC};
use crate::workspace::rules::subjects;

/// What a freeze or an unfreeze left in force.
#[derive(Serialize)]
pub struct FreezeOutcome {
    pub channel: Option<ChannelName>,
    pub until: Option<Instant>,
    pub freezes: Vec<Frozen>,
    /// Whether every clone that syncs will see the change.
    #[serde(skip)]
    pub is_shared: bool,
    /// Whether this call ended a freeze.
    #[serde(skip)]
    pub has_lifted: bool,
}

/// Freezes one channel or all. `until` computes the end time from the current time; if it returns `None`, the freezes
/// are lifted.
pub fn freeze(
    workspace: &Workspace,
    channel: Option<ChannelName>,
    until: impl Fn(Instant) -> Option<Instant>,
    message: Option<String>,
) -> Result<FreezeOutcome> {
    let (until, has_lifted, freezes) =
        workspace.transact(Consistency::Shared, |transaction, policy| {
            let state = transaction.state()?;
            let now = transaction.now;
            let until = until(now);
            if let Some(until) = until.filter(|until| *until <= now) {
                return Err(Error::new(format!(
                    "a freeze must end in the future, and {} has passed",
                    until.in_zone(UTC)
                )));
            }
            channel
                .iter()
                .try_for_each(|name| subjects::require_known(policy.rules(), state, name))?;
            let channel = channel.as_ref().map(|name| state.name_now(name).clone());
            let before = state.freezes.in_force(now).count();
            let lifted = state.freezes.in_force(now).filter(|frozen| {
                until.is_none() && (channel.is_none() || frozen.channel == channel)
            });
            let ends: Vec<_> = lifted.map(|frozen| frozen.id).collect();
            if until.is_some() || !ends.is_empty() {
                let message = message.clone();
                let actor = workspace.ledger.writer.author.actor.clone();
                transaction.add(Body::Freeze(Freeze {
                    channel,
                    until,
                    ends: until.is_none().then_some(ends),
                    message,
                    actor,
                }))?;
            }
            // A clone that knows only a channel's former name must learn that it is frozen.
            if !policy.rules().renames().is_empty() {
                super::note_timetables(
                    workspace,
                    transaction,
                    policy,
                    crate::workspace::rules::timetables::Authority::MayBeOld,
                )?;
            }
            Ok((
                until,
                transaction.known_state().freezes.in_force(now).count() < before,
                transaction
                    .known_state()
                    .freezes
                    .in_force(now)
                    .cloned()
                    .collect(),
            ))
        })?;
    Ok(FreezeOutcome {
        channel,
        until,
        freezes,
        has_lifted,
        is_shared: workspace.ledger.doubts().is_empty(),
    })
}
