//! Looking at a queue: how far it reaches.

use super::Chosen;
use crate::error::{Error, Result};
use crate::queue::rules::schedule::horizon::Horizon;
use crate::time;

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
