//! Encoding and decoding a record as one line, which includes its own hash.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::envelope::{self, Envelope, SIGNATURE};
use crate::error::{Context, Result};
use crate::model::{Author, Body, Endorsement, Kind, ROLLBACK_FORMAT, Receipt, Record, RecordId};
use crate::sys::{digest, limit, ssh};
use crate::time::Instant;

/// How every line begins.
pub const START: &[u8] = br#"{"id":""#;
/// The length of `{"id":"<64 hex>",`.
const HEAD: usize = START.len() + 64 + 2;
/// The largest `seq` allowed, which is the largest integer that every JSON parser reads exactly.
const LARGEST_SEQ: u64 = (1 << 53) - 1;

/// A record that has no id yet. The id is a hash that covers all of these fields.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Draft<'a> {
    pub seq: u64,
    pub prev: Option<RecordId>,
    pub at: Instant,
    pub recorded_at: Option<Instant>,
    #[serde(flatten)]
    pub body: &'a Body,
}

/// Signs some bytes, and returns the signature's text.
pub type Signer = std::sync::Arc<dyn Fn(&[u8]) -> Result<String> + Send + Sync>;

/// The author of new records, and the signer for them, if any.
#[derive(Clone, Default)]
pub struct Writer {
    pub author: Author,
    pub signer: Option<Signer>,
}

/// Encodes a record, and returns its id and its line without the newline.
pub fn encode(content: &Draft<'_>, writer: &Writer) -> Result<(RecordId, String)> {
    #[derive(Serialize)]
    struct Whole<'a> {
        #[serde(flatten)]
        content: &'a Draft<'a>,
        #[serde(flatten)]
        author: &'a Author,
    }
    let cannot = || "cannot encode the record";
    let mut value = serde_json::to_value(Whole {
        content,
        author: &writer.author,
    })
    .context(cannot)?;
    drop_absent(&mut value);
    value["v"] = content.body.format().into();
    let mut canonical = serde_json_canonicalizer::to_string(&value).context(cannot)?;
    if let Some(sign) = &writer.signer {
        value[SIGNATURE] = sign(canonical.as_bytes())?.into();
        canonical = serde_json_canonicalizer::to_string(&value).context(cannot)?;
    }
    let id = id_of(&canonical.as_bytes()[1..]);
    let line = format!(r#"{{"id":"{id}",{}"#, &canonical[1..]);
    limit::RECORD
        .check(line.len() as u64)
        .map_err(|error| error.within("cannot write this record"))?;
    Ok((id, line))
}

/// The id of the object whose members and closing brace are `rest`.
fn id_of(rest: &[u8]) -> RecordId {
    RecordId(digest::sha256(&[b"{", rest]))
}

/// Removes the keys that are null or empty, except the few for which an empty value has a meaning.
fn drop_absent(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_absent),
        Value::Object(members) => members.retain(|key, value| {
            drop_absent(value);
            let empty = value.as_array().is_some_and(Vec::is_empty)
                || value.as_object().is_some_and(|o| o.is_empty());
            !(value.is_null() || empty)
                || matches!(key.as_str(), "prev" | "until" | "missing" | "ends")
        }),
        _ => {}
    }
}

/// Verifies a record's signature. The signature covers every key but itself and the id. That includes the record's
/// position in the chain, so a signature cannot be reused for another record or another time.
fn endorsement(text: &str) -> Option<Box<Endorsement>> {
    let mut members: serde_json::Map<String, Value> = read(text)?;
    let (signature, _) = members.remove(SIGNATURE).zip(members.remove("id"))?;
    let signed = serde_json_canonicalizer::to_vec(&members).ok()?;
    Some(Box::new(Endorsement {
        key: ssh::signer_of(signature.as_str()?, &signed)?,
        content: id_of(&signed[1..]),
    }))
}

/// The id at the start of a line, not yet checked against the line's hash.
pub fn claimed_id(line: &[u8]) -> Option<RecordId> {
    let hex = line
        .get(..HEAD)?
        .strip_prefix(START)?
        .strip_suffix(b"\",")?;
    // The id is not covered by the hash, so only lower case is accepted. Lower-case letters and digits have bit 0x20.
    let is_lower_case = hex.iter().fold(0x20, |all, digit| all & digit) != 0;
    if is_lower_case {
        RecordId::from_hex(hex)
    } else {
        None
    }
}

/// The only keys that a record in a later format can be assumed to have.
#[derive(Deserialize)]
struct Later {
    v: u64,
    #[serde(default)]
    seq: Value,
}

/// Decodes a line; `None` unless the line is an intact record.
pub fn decode(line: &[u8]) -> Option<Record> {
    decode_kinds(line, |_| true)
}

/// As [`decode`], for callers that need only the record's place in the chain.
pub fn decode_link(line: &[u8]) -> Option<Record> {
    decode_kinds(line, |_| false)
}

/// As [`decode_link`], but also decodes repair records, which list the records that were given up as lost.
pub fn decode_repair(line: &[u8]) -> Option<Record> {
    decode_kinds(line, |kind| kind == Kind::Repair)
}

/// Decodes a line, but leaves the body `Unknown` unless its kind is `wanted`.
fn decode_kinds(line: &[u8], wanted: impl Fn(Kind) -> bool) -> Option<Record> {
    let id = claimed_id(line)
        .filter(|id| line.len() <= limit::RECORD.bytes && *id == id_of(&line[HEAD..]))?;
    let text = str::from_utf8(line).ok()?;
    // Nearly every record is a receipt, so trying that type first usually parses the line in one pass.
    let as_receipt = wanted(Kind::Receipt)
        .then(|| envelope::open::<Receipt>(text))
        .flatten()
        .map(|(envelope, r)| (envelope, Some(r)));
    let opened =
        as_receipt.or_else(|| envelope::open(text).map(|(envelope, IgnoredAny)| (envelope, None)));
    let Some((
        Envelope {
            v: Some(v),
            seq: Some(seq),
            prev,
            at: Some(at),
            recorded_at,
            kind,
            is_signed,
        },
        receipt,
    )) = opened
    else {
        let Later { v, seq } = read(text).filter(|later: &Later| later.v > 1)?;
        let seq = seq.as_u64().unwrap_or_default().min(LARGEST_SEQ);
        return Some(Record {
            id,
            seq,
            prev: None,
            at: Instant::default(),
            recorded_at: None,
            body: Body::Newer(v),
            endorsement: None,
        });
    };
    let kind = kind
        .parse()
        .ok()
        .filter(|kind: &Kind| v > 1 || wanted(*kind));
    let body = kind.and_then(|kind| match kind {
        Kind::Receipt if v == ROLLBACK_FORMAT => read(text).map(Body::Receipt),
        Kind::Receipt => receipt.map(Body::Receipt),
        Kind::Step => receipt.map(Body::Step),
        Kind::Consumed => read(text).map(Body::Consumed),
        Kind::Voided => read(text).map(Body::Voided),
        Kind::Retry => read(text).map(Body::Retry),
        Kind::Incident => read(text).map(Body::Incident),
        Kind::Watch => read(text).map(Body::Watch),
        Kind::Probed => read(text).map(Body::Probed),
        Kind::Batch => read(text).map(Body::Batch),
        Kind::Notice => read(text).map(Body::Notice),
        Kind::Pause => read(text).map(Body::Pause),
        Kind::Sighting => read(text).map(Body::Sighting),
        Kind::Observation => read(text).map(Body::Observation),
        Kind::Timetable => read(text).map(Body::Timetable),
        Kind::Repair => read(text).map(Body::Repair),
        Kind::Offer => read(text).map(Body::Offer),
        Kind::Withdrawn => read(text).map(Body::Withdrawn),
        Kind::Confirmed => read(text).map(Body::Confirmed),
        Kind::Send => read(text).map(Body::Send),
        Kind::Freeze => read(text).map(Body::Freeze),
        Kind::Seal => read(text).map(Body::Seal),
        Kind::Unknown | Kind::Newer => None,
    });
    // A record in a format above 1 must not be ignored, so an unrecognised body becomes `Newer`, not `Unknown`.
    let body = body
        .filter(|body| body.format() == v.max(1))
        .or((v > 1).then_some(Body::Newer(v)));
    (seq <= LARGEST_SEQ).then(|| Record {
        id,
        seq,
        prev,
        at,
        recorded_at,
        endorsement: (is_signed && body.is_some())
            .then(|| endorsement(text))
            .flatten(),
        body: body.unwrap_or(Body::Unknown),
    })
}

fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    serde_json::from_str(text).ok()
}
