//! Finding receipts, and voiding one.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Serialize;

use super::Written;
use crate::error::{Error, Result};
use crate::journal::{Snapshot, Stored, Writer};
use crate::model::record::{Body, Remark, Status};
use crate::time::Instant;

/// Fewer digits are too easy to match by accident.
const SHORTEST_PREFIX: usize = 4;

pub struct Filter<'a> {
    pub channel: Option<&'a str>,
    pub status: Option<Status>,
    pub dates: RangeInclusive<Instant>,
    /// Keeps the newest.
    pub limit: Option<usize>,
}

/// A record, with `"voided":true` added if it is.
pub struct Listed {
    pub stored: Stored,
    pub voided: bool,
}

impl Serialize for Listed {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.stored.line.strip_suffix('}').filter(|_| self.voided) {
            Some(open) => Stored {
                line: format!(r#"{open},"voided":true}}"#),
                ..self.stored.clone()
            }
            .serialize(serializer),
            None => self.stored.serialize(serializer),
        }
    }
}

/// Oldest first. A voided receipt has no status to match.
pub fn list(snapshot: &Snapshot, filter: &Filter<'_>) -> Result<Vec<Listed>> {
    let mut found = BTreeMap::new();
    snapshot.receipts(
        filter.channel,
        *filter.dates.start(),
        |record, receipt, line| {
            let voided = snapshot.is_voided(record.id);
            if filter.dates.contains(&record.at)
                && filter
                    .status
                    .is_none_or(|status| status == receipt.status && !voided)
            {
                found.insert(
                    (record.at, record.key()),
                    Listed {
                        stored: Stored::new(record.clone(), line),
                        voided,
                    },
                );
            }
            if filter.limit.is_some_and(|limit| found.len() > limit) {
                found.pop_first();
            }
        },
    )?;
    Ok(found.into_values().collect())
}

/// The receipt that an id prefix or run id names, and all the records of its run.
pub fn show(snapshot: &Snapshot, reference: &str) -> Result<(Listed, Vec<Stored>)> {
    let mut records = snapshot.run(reference)?;
    let rank = |stored: &&Stored| {
        (
            stored.record.receipt().is_some(),
            !snapshot.is_voided(stored.record.id),
        )
    };
    let stored = match records.iter().max_by_key(rank) {
        Some(latest) => latest.clone(),
        None => {
            let stored = by_prefix(snapshot, reference)?;
            records = stored
                .record
                .receipt()
                .map(|receipt| snapshot.run(&receipt.run))
                .transpose()?
                .unwrap_or_default();
            stored
        }
    };
    for id in records
        .iter()
        .filter(|stored| stored.record.receipt().is_some())
        .map(|stored| stored.record.id)
        .collect::<Vec<_>>()
    {
        records.extend(snapshot.remarks_on(id)?);
    }
    records.sort_by_key(|stored| stored.record.key());
    Ok((
        Listed {
            voided: snapshot.is_voided(stored.record.id),
            stored,
        },
        records,
    ))
}

pub fn void(writer: &mut Writer<'_>, prefix: &str, message: Option<String>) -> Result<Written> {
    let receipt = by_prefix(writer, prefix)?.record.id;
    let earlier = writer
        .remarks_on(receipt)?
        .into_iter()
        .find(|stored| matches!(stored.record.body, Body::Voided(_)));
    match earlier {
        Some(stored) => writer.sync().map(|()| Written {
            stored,
            repeat: true,
        }),
        None => Ok(Written {
            stored: writer.append_one(Body::Voided(Remark {
                receipt,
                by: None,
                message,
            }))?,
            repeat: false,
        }),
    }
}

fn by_prefix(snapshot: &Snapshot, prefix: &str) -> Result<Stored> {
    let mut found = if prefix.len() < SHORTEST_PREFIX {
        Vec::new()
    } else {
        snapshot.with_id_prefix(prefix)?
    };
    found.retain(|stored| stored.record.receipt().is_some());
    if found.len() > 1 {
        return Err(
            Error::new(format!("{} receipts' ids start with {prefix}", found.len()))
                .hint("give more digits"),
        );
    }
    found.pop().ok_or_else(|| {
        Error::new(format!("no receipt matches {prefix:?}")).hint(format!(
            "`kittyclaw receipt list` shows the ids; give at least {SHORTEST_PREFIX} digits of one"
        ))
    })
}
