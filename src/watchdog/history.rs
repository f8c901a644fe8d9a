//! How each past slot went.

use serde::Serialize;

use crate::config::{Cadence, Channel};
use crate::error::Result;
use crate::ledger::Snapshot;
use crate::model::{ChannelName, Subject};
use crate::time::{Instant, Span, Zone};
use crate::watchdog::rules::{PastSuccesses, Slot, SlotOutcome};
use crate::workspace::Workspace;
use crate::workspace::rules::Calendar;
use crate::workspace::rules::subjects::{channel_names, subjects_named};
use crate::workspace::rules::timetables;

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
    super::newer::catch_up(workspace, true)?;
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
            timetables::with_past(
                config,
                name,
                snapshot.known_state(),
                (timetables::Authority::Current, &|| {
                    workspace.config_committed_at()
                }),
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

/// The slots of each period, oldest first, from one pass over the journal. `from_birth` leaves out
/// those before the slot of the channel's first receipt.
pub(crate) fn slots_of(
    snapshot: &Snapshot,
    periods: &[Period<'_>],
    from_birth: bool,
) -> Result<Vec<Vec<Slot>>> {
    let (state, now) = (snapshot.state()?, snapshot.now);
    // The time at which a period's slots begin, and how much earlier a success may have covered the first slot.
    let start = |period: &Period<'_>| {
        let Some(Cadence::Slots {
            schedule, early, ..
        }) = &period.channel.cadence
        else {
            return None;
        };
        let first_receipt = state.channel(period.name).first_receipt_at.unwrap_or(now);
        let birth = schedule
            .at_or_before(first_receipt + *early)
            .filter(|_| from_birth);
        Some((period.since.max(birth.unwrap_or_default()), *early))
    };
    let starts: Vec<_> = periods.iter().map(start).collect();
    let wanted = periods.iter().zip(&starts).map(|(period, start)| {
        (
            period.name,
            start.map_or(Instant::MAX, |(since, early)| since - early),
        )
    });
    let results = snapshot.results(&Vec::from_iter(wanted))?;
    let successes = results
        .into_iter()
        .map(|outcomes| PastSuccesses::of(&outcomes));
    let slots = |((period, start), successes): ((&Period<'_>, Option<_>), _)| {
        let Some((since, _)) = start else {
            return Vec::new();
        };
        let calendar = Calendar::new(period.name, period.channel, state);
        let mut slots: Vec<_> = super::rules::history(calendar, &successes, since, now).collect();
        slots.reverse();
        slots
    };
    Ok(periods
        .iter()
        .zip(starts)
        .zip(successes)
        .map(slots)
        .collect())
}
