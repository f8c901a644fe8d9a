//! The keys that every record has, which are parsed in the same pass as the record's body.
//!
//! `#[serde(flatten)]` would do the same, but it buffers every value, which doubles the parsing time of a replay.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, Visitor};

use crate::model::RecordId;
use crate::time::Instant;

/// The key that holds a record's signature.
pub(super) const SIGNATURE: &str = "signature";

/// The keys that every record has.
#[derive(Default)]
pub struct Envelope<'a> {
    pub v: Option<u64>,
    pub seq: Option<u64>,
    pub prev: Option<RecordId>,
    pub at: Option<Instant>,
    pub recorded_at: Option<Instant>,
    pub kind: &'a str,
    pub is_signed: bool,
}

/// Parses a record into its envelope, and its other keys as a `T`.
pub fn open<'a, T: Deserialize<'a>>(text: &'a str) -> Option<(Envelope<'a>, T)> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let opened = parser.deserialize_map(Opener(PhantomData)).ok()?;
    parser.end().ok()?;
    Some(opened)
}

struct Opener<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Opener<T> {
    type Value = (Envelope<'de>, T);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a record")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let mut rest = Rest {
            map,
            envelope: Envelope::default(),
        };
        let body = T::deserialize(MapAccessDeserializer::new(&mut rest))?;
        Ok((rest.envelope, body))
    }
}

/// A map adapter that collects the envelope's keys, and passes on only the other keys.
struct Rest<'de, A> {
    map: A,
    envelope: Envelope<'de>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Rest<'de, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        let Self { map, envelope } = self;
        while let Some(key) = map.next_key()? {
            match key {
                "v" => envelope.v = map.next_value()?,
                "seq" => envelope.seq = map.next_value()?,
                "prev" => envelope.prev = map.next_value()?,
                "at" => envelope.at = map.next_value()?,
                "recordedAt" => envelope.recorded_at = map.next_value()?,
                "kind" => envelope.kind = map.next_value()?,
                SIGNATURE => {
                    envelope.is_signed = map.next_value::<serde::de::IgnoredAny>().map(|_| true)?
                }
                _ => {
                    return seed
                        .deserialize(BorrowedStrDeserializer::new(key))
                        .map(Some);
                }
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}
