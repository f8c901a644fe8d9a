//! A short way to write a channel and its journal, for the rules' tables of tests.

use serde_json::{Value, json};

use crate::config::Channel;
use crate::model::{Body, Receipt, Record};
use crate::time::{self, Instant, UTC};

/// The name of every example's channel.
pub const SITE: &str = "site";

/// The instant at a time of day, on the fixed date that all examples use.
pub fn at(clock: &str) -> Instant {
    time::parse(&format!("2026-08-30 {clock}"), UTC)
        .unwrap()
        .instant
}

/// The channel that the TOML text `table` configures.
pub fn channel(table: &str) -> Channel {
    Channel::from_table(toml::from_str(table).unwrap()).unwrap()
}

/// A receipt of the run `r`, with these fields.
pub fn receipt(status: &str, fields: Value) -> Receipt {
    let mut receipt = json!({ "channel": SITE, "run": "r", "status": status });
    receipt
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().cloned().unwrap_or_default());
    serde_json::from_str(&receipt.to_string()).unwrap()
}

/// The records for a list of events such as `01:00 success, 02:00 run failure`. A bare status is a receipt written by
/// hand. `run` and a status is an attempt with its result, and a bare `run` is an attempt with no result.
pub fn journal(events: &str) -> Vec<Record> {
    let mut receipts = Vec::new();
    for (number, event) in (1..).zip(events.split(", ").filter(|event| !event.is_empty())) {
        let (clock, rest) = event.split_once(' ').unwrap();
        let (statuses, fields) = match rest.strip_prefix("run") {
            Some(result) => (["started", result.trim()], json!({ "attempt": number })),
            None => (["", rest], Value::Null),
        };
        receipts.extend(
            statuses
                .into_iter()
                .filter(|status| !status.is_empty())
                .map(|status| (at(clock), receipt(status, fields.clone()))),
        );
    }
    let record = |(seq, (at, receipt))| Record {
        id: serde_json::from_str(&format!("\"{seq:064x}\"")).unwrap(),
        seq,
        prev: None,
        at,
        recorded_at: None,
        body: Body::Receipt(receipt),
        endorsement: None,
    };
    (1..).zip(receipts).map(record).collect()
}
