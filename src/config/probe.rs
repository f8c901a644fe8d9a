//! Probes: URLs that are requested after a deploy, and the responses that they must give.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de};
use url::Url;

use crate::sys::{self, http};
use crate::time::Span;

/// One entry of `probes`.
#[derive(Debug, Clone, PartialEq)]
pub struct ProbeSpec {
    pub url: Url,
    /// Text that the response body must contain. `{commit}` and `{short_commit}` expand to the deployed commit.
    pub contains: Option<String>,
    /// The HTTP statuses that pass. An empty list accepts any 2xx.
    pub status: Vec<u16>,
    pub headers: HeaderVariables,
    /// How long to keep retrying a probe that fails.
    pub wait: Option<Span>,
}

/// For each header of a request, the environment variable that holds its value.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct HeaderVariables(pub BTreeMap<String, String>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProbeTable {
    url: String,
    contains: Option<String>,
    status: Option<Statuses>,
    #[serde(default)]
    headers_env: HeaderVariables,
    wait: Option<Span>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of HTTP statuses")]
enum Statuses {
    One(u16),
    Many(Vec<u16>),
}

impl From<Url> for ProbeSpec {
    fn from(url: Url) -> Self {
        Self {
            url,
            contains: None,
            status: Vec::new(),
            headers: HeaderVariables::default(),
            wait: None,
        }
    }
}

impl ProbeSpec {
    fn read(value: toml::Value) -> Result<Self, String> {
        if let Some(url) = value.as_str() {
            return http::parse_url(url).map(Self::from);
        }
        let table: ProbeTable = value
            .try_into()
            .map_err(|error: toml::de::Error| error.message().to_owned())?;
        let status = match table.status {
            None => Vec::new(),
            Some(Statuses::One(code)) => vec![code],
            Some(Statuses::Many(codes)) => codes,
        };
        if !status.iter().all(|code| (100..600).contains(code)) {
            return Err("an HTTP status is from 100 to 599".into());
        }
        if table.contains.as_deref() == Some("") {
            return Err("`contains` is empty, so any page would pass".into());
        }
        Ok(Self {
            url: http::parse_url(&table.url)?,
            contains: table.contains,
            status,
            headers: table.headers_env,
            wait: table.wait,
        })
    }
}

pub(super) fn probes<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<ProbeSpec>, D::Error> {
    let entries = match toml::Value::deserialize(deserializer)? {
        toml::Value::Array(entries) => entries,
        one => vec![one],
    };
    entries
        .into_iter()
        .map(ProbeSpec::read)
        .collect::<Result<_, _>>()
        .map_err(de::Error::custom)
}

impl TryFrom<BTreeMap<String, String>> for HeaderVariables {
    type Error = &'static str;

    fn try_from(headers: BTreeMap<String, String>) -> Result<Self, Self::Error> {
        match headers
            .values()
            .all(|name| super::values::is_variable(name))
        {
            true => Ok(Self(headers)),
            false => Err("`headers_env` takes the names of environment variables, without `$`"),
        }
    }
}

impl HeaderVariables {
    /// The headers, with their values read from the environment. The values are secrets: send them, but
    /// never print them.
    pub fn reveal(&self) -> Result<http::Headers, String> {
        self.0
            .iter()
            .map(|(header, name)| Ok((header.clone(), sys::required_env(name)?.trim().into())))
            .collect()
    }
}
