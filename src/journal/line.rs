//! A record as one line that checks itself.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::{Body, Id, Record};
use crate::error::{Context, Result};
use crate::sys::digest::sha256;
use crate::sys::limit;
use crate::time::Instant;

const FORMAT: u64 = 1;
pub const START: &[u8] = br#"{"id":""#;
/// The length of `{"id":"<64 hex>",`.
const HEAD: usize = START.len() + 64 + 2;
/// JSON's largest exact integer.
const LARGEST_SEQ: u64 = (1 << 53) - 1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Content<'a> {
    pub seq: u64,
    pub prev: Option<Id>,
    pub at: Instant,
    pub recorded_at: Option<Instant>,
    #[serde(flatten)]
    pub body: &'a Body,
}

/// The line, without its newline, and its id.
pub fn encode(content: &Content<'_>) -> Result<(Id, String)> {
    let cannot = || "cannot encode the record";
    let mut value = serde_json::to_value(content).context(cannot)?;
    drop_absent(&mut value);
    value["v"] = FORMAT.into();
    let canonical = serde_json_canonicalizer::to_string(&value).context(cannot)?;
    let id = Id(sha256(&[canonical.as_bytes()]));
    let line = format!(r#"{{"id":"{id}",{}"#, &canonical[1..]);
    limit::RECORD.check(line.len() as u64).map_err(|error| error.within("cannot write this record"))?;
    Ok((id, line))
}

/// A key that does not apply is left out, except the three whose empty value means something.
fn drop_absent(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_absent),
        Value::Object(members) => members.retain(|key, value| {
            drop_absent(value);
            let empty = value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(|o| o.is_empty());
            !(value.is_null() || empty) || matches!(key.as_str(), "prev" | "until" | "missing")
        }),
        _ => {}
    }
}

/// The id that a line says it has.
pub fn claimed_id(line: &[u8]) -> Option<Id> {
    let hex = line.get(..HEAD)?.strip_prefix(START)?.strip_suffix(b"\",")?;
    // The id's own digits are not hashed, so only one spelling of them may pass.
    Id::from_hex(hex).filter(|_| !hex.iter().any(u8::is_ascii_uppercase))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Common<'a> {
    v: u64,
    seq: u64,
    prev: Option<Id>,
    at: Instant,
    recorded_at: Option<Instant>,
    kind: &'a str,
}

/// All that can be assumed of a later format.
#[derive(Deserialize)]
struct Later {
    v: u64,
    #[serde(default)]
    seq: Value,
}

/// `None` unless the line is an intact record.
pub fn decode(line: &[u8]) -> Option<Record> {
    decode_kinds(line, |_| true)
}

/// As [`decode`], for callers that need only the record's place in the chain.
pub fn decode_link(line: &[u8]) -> Option<Record> {
    decode_kinds(line, |_| false)
}

/// As [`decode_link`], for callers that also need to know what has been given up as lost.
pub fn decode_repair(line: &[u8]) -> Option<Record> {
    decode_kinds(line, |kind| kind == "repair")
}

/// Leaves the body `Unknown` unless its kind is wanted.
fn decode_kinds(line: &[u8], wanted: impl Fn(&str) -> bool) -> Option<Record> {
    let id =
        claimed_id(line).filter(|id| line.len() <= limit::RECORD.bytes && id.0 == sha256(&[b"{", &line[HEAD..]]))?;
    let text = str::from_utf8(line).ok()?;
    let Some(Common { v, seq, prev, at, recorded_at, kind }) = read(text) else {
        let Later { v, seq } = read(text).filter(|later: &Later| later.v > FORMAT)?;
        let seq = seq.as_u64().unwrap_or_default().min(LARGEST_SEQ);
        return Some(Record { id, seq, prev: None, at: Instant::default(), recorded_at: None, body: Body::Newer(v) });
    };
    let body = match kind {
        _ if v > FORMAT => Some(Body::Newer(v)),
        _ if !wanted(kind) => None,
        "receipt" => read(text).map(Body::Receipt),
        "step" => read(text).map(Body::Step),
        "consumed" => read(text).map(Body::Consumed),
        "voided" => read(text).map(Body::Voided),
        "retry" => read(text).map(Body::Retry),
        "incident" => read(text).map(Body::Incident),
        "notice" => read(text).map(Body::Notice),
        "pause" => read(text).map(Body::Pause),
        "repair" => read(text).map(Body::Repair),
        _ => None,
    };
    (seq <= LARGEST_SEQ).then(|| Record { id, seq, prev, at, recorded_at, body: body.unwrap_or(Body::Unknown) })
}

fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    serde_json::from_str(text).ok()
}

/// The bytes by which a canonical line says that `key` is `value`.
pub fn needle(key: &str, value: &str) -> String {
    format!("\"{key}\":{}", crate::sys::json::quote(value))
}
