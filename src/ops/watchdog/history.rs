//! How each past slot went.

use serde::Serialize;

use super::watchlist::{channel_names, subjects_named};
use crate::config::{Cadence, Channel};
use crate::error::Result;
use crate::ledger::Snapshot;
use crate::model::{ChannelName, Subject};
use crate::ops::{FOR_A_VERDICT, Workspace};
use crate::rules::{self, PastSuccesses, Slot, SlotOutcome};
use crate::state::SKEW;
use crate::time::{Instant, Span, Zone};

const USUAL_PERIOD: Span = Span::days(30);

/// One slot of one channel.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PastSlot {
    pub channel: ChannelName,
    pub slot: Instant,
    pub outcome: SlotOutcome,
    pub success_at: Option<Instant>,
    #[serde(skip)]
    pub zone: Zone,
}

/// The slots since `since`, oldest first. By default that is 30 days, or since the first receipt.
pub fn history(
    workspace: &Workspace,
    only: Option<&str>,
    since: Option<Instant>,
) -> Result<Vec<PastSlot>> {
    let (config, snapshot) = (workspace.config()?, workspace.read(FOR_A_VERDICT)?);
    let mut names = channel_names(config, snapshot.state()?);
    if let Some(only) = only {
        let subjects = subjects_named(only, config, snapshot.state()?)?;
        names.retain(|name| subjects.contains(&Subject::Channel(name.clone())));
    }
    let mut all = Vec::new();
    for name in names {
        let channel = config.channel(&name);
        let slots = slots_of(
            &snapshot,
            &name,
            &channel,
            since.unwrap_or(snapshot.now - USUAL_PERIOD),
            since.is_none(),
        )?;
        all.extend(slots.iter().map(|slot| PastSlot {
            channel: name.clone(),
            slot: slot.at,
            outcome: slot.outcome,
            success_at: slot.covered_at,
            zone: channel.zone,
        }));
    }
    all.sort_by_key(|past| past.slot);
    Ok(all)
}

/// A channel's slots since `since`, oldest first. `from_birth` leaves out those before the slot of
/// its first receipt.
pub(in crate::ops) fn slots_of(
    snapshot: &Snapshot,
    name: &ChannelName,
    channel: &Channel,
    since: Instant,
    from_birth: bool,
) -> Result<Vec<Slot>> {
    let (state, now) = (snapshot.state()?, snapshot.now);
    let Some(Cadence::Slots {
        schedule, early, ..
    }) = &channel.cadence
    else {
        return Ok(Vec::new());
    };
    let first_receipt = state.channel(name).first_receipt_at.unwrap_or(now);
    let birth = schedule
        .at_or_before(first_receipt + *early)
        .filter(|_| from_birth);
    let since = since.max(birth.unwrap_or_default());

    let mut successes = PastSuccesses::default();
    snapshot.receipts(Some(name), since - *early, |record, receipt, _| {
        let counts = receipt.origin.within.is_none()
            && !snapshot.is_voided(record.id)
            && record.at <= now + SKEW;
        if receipt.is_success() && counts {
            successes.add(record.at, receipt);
        }
    })?;
    let mut slots: Vec<_> = rules::history(
        rules::Calendar::new(name, channel, state),
        &successes,
        since,
        now,
    )
    .collect();
    slots.reverse();
    Ok(slots)
}
