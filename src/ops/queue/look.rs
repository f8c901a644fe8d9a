//! Looking at a queue: how far behind it is, and how far it reaches.

use super::Chosen;
use crate::error::{Error, Result};
use crate::model::{Reason, Subject};
use crate::queue::Lag;
use crate::queue::schedule::horizon::Horizon;
use crate::rules::{Health, Verdict};
use crate::time;

/// How far behind the queue is, and what the watchdog would say of that.
pub fn lag(chosen: &Chosen<'_>) -> Result<(Lag, Verdict)> {
    let lag = super::lag(
        chosen.workspace,
        &chosen.read()?.situation(&chosen.queue),
        None,
    )?;
    let mut verdict = Verdict::of_queue(Subject::Queue(chosen.name.clone()), &lag);
    if chosen.workspace.policy().breach.is_some() {
        verdict.status = Health::Alert;
        verdict.reasons.push(Reason::Unsealed);
    }
    Ok((lag, verdict))
}

/// Each coming day's posts against its slots, up to the date `until` as it was typed.
pub fn horizon(chosen: &Chosen<'_>, until: Option<&str>) -> Result<Horizon> {
    let zone = chosen.queue.zone;
    let until = until
        .map(|text| time::parse(text, zone).map_err(|cause| Error::new(cause).within("--until")))
        .transpose()?;
    chosen
        .read()?
        .situation(&chosen.queue)
        .project()
        .horizon(until.map(|until| until.instant.in_zone(zone).date()))
}
