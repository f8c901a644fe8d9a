//! How each past slot went.

use serde::Serialize;

use super::rules::watching;
use crate::config::{Cadence, Channel};
use crate::error::Result;
use crate::ledger::Snapshot;
use crate::ledger::state::State;
use crate::model::{ChannelName, Subject};
use crate::time::{Instant, Span, Zone};
use crate::watchdog::rules::{PastSuccesses, Slot, SlotOutcome};
use crate::workspace::Workspace;
use crate::workspace::rules::Calendar;
use crate::workspace::rules::subjects::{channel_names, subjects_named};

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

/// The slots since `since`, oldest first. The default is the last 30 days, but no earlier than the slot of the
/// channel's first receipt.
pub fn history(
    workspace: &Workspace,
    only: Option<&str>,
    since: Option<Instant>,
) -> Result<Vec<PastSlot>> {
    super::newer::catch_up(workspace)?;
    let (config, snapshot) = workspace.read_for_verdict()?;
    let config = &*config;
    let mut names = channel_names(config, snapshot.state()?);
    if let Some(only) = only {
        let subjects = subjects_named(only, config, snapshot.state()?)?;
        names.retain(|name| subjects.contains(&Subject::Channel(name.clone())));
    }
    let channels: Vec<_> = names
        .iter()
        .map(|name| {
            watching::settings(
                config,
                snapshot.known_state(),
                name,
                &|| workspace.config_committed_at(),
                snapshot.now,
            )
        })
        .collect();
    let start = since.unwrap_or(snapshot.now - USUAL_PERIOD);
    let periods: Vec<_> = names
        .iter()
        .zip(&channels)
        .map(|(name, channel)| Period {
            name,
            channel,
            since: start,
        })
        .collect();
    let mut all = Vec::new();
    for (Period { name, channel, .. }, slots) in
        periods
            .iter()
            .zip(slots_of(&snapshot, &periods, since.is_none())?)
    {
        all.extend(slots.iter().map(|slot| PastSlot {
            channel: (*name).clone(),
            slot: slot.at,
            outcome: slot.outcome,
            success_at: slot.covered_at,
            zone: channel.zone,
        }));
    }
    all.sort_by_key(|past| past.slot);
    Ok(all)
}

/// One channel and the start time of its period of interest.
#[derive(Clone, Copy)]
pub(crate) struct Period<'a> {
    pub name: &'a ChannelName,
    pub channel: &'a Channel,
    pub since: Instant,
}

/// The slots of each period, oldest first, from one pass over the journal. `from_first_receipt` leaves out
/// those before the slot of the channel's first receipt.
pub(crate) fn slots_of(
    snapshot: &Snapshot,
    periods: &[Period<'_>],
    from_first_receipt: bool,
) -> Result<Vec<Vec<Slot>>> {
    let state = snapshot.state()?;
    let now = snapshot.now;
    let starts = Vec::from_iter(
        periods
            .iter()
            .map(|period| first_slot_time(period, state, now, from_first_receipt)),
    );
    let mut wanted = Vec::new();
    for (period, start) in periods.iter().zip(&starts) {
        // A success may cover a slot from `early` before it. A channel without slots needs no results.
        let since = match &period.channel.cadence {
            Some(Cadence::Slots { early, .. }) => *start - *early,
            _ => Instant::MAX,
        };
        wanted.push((period.name, since));
    }
    let mut all = Vec::new();
    for ((period, start), outcomes) in periods.iter().zip(starts).zip(snapshot.results(&wanted)?) {
        let mut slots = Vec::new();
        if let Some(Cadence::Slots { .. }) = period.channel.cadence {
            let calendar = Calendar::new(period.name, period.channel, state);
            slots.extend(super::rules::history(
                calendar,
                &PastSuccesses::of(&outcomes),
                start,
                now,
            ));
            slots.reverse();
        }
        all.push(slots);
    }
    Ok(all)
}

/// The time from which a period's slots are listed.
fn first_slot_time(
    period: &Period<'_>,
    state: &State,
    now: Instant,
    from_first_receipt: bool,
) -> Instant {
    let first_receipt = state.channel(period.name).first_receipt_at.unwrap_or(now);
    if from_first_receipt
        && let Some(Cadence::Slots {
            schedule, early, ..
        }) = &period.channel.cadence
        && let Some(first_slot) = schedule.at_or_before(first_receipt + *early)
    {
        return period.since.max(first_slot);
    }
    period.since
}
