//! Probes: URLs that are requested after a deploy, and the responses that they must give.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_with::{As, DisplayFromStr};
use url::Url;

use super::values;
use crate::sys::secrets::MASK;
use crate::sys::{self, http};
use crate::time::Span;

/// One entry of `probes`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a URL, or a table with `url`")]
pub struct ProbeSpec {
    #[serde(with = "As::<DisplayFromStr>")]
    pub url: ProbeUrl,
    /// Text that the response body must contain. `{commit}` and `{short_commit}` expand to the deployed commit.
    pub contains: Option<String>,
    /// The HTTP statuses that pass. An empty list accepts any 2xx.
    #[serde(default, deserialize_with = "statuses")]
    pub status: Vec<u16>,
    #[serde(default, rename = "headers_env")]
    pub headers: HeaderVariables,
    /// How long to keep retrying a probe that fails.
    pub wait: Option<Span>,
}

/// The address that a probe requests.
#[derive(Debug, Clone, PartialEq)]
pub enum ProbeUrl {
    Fixed(Url),
    /// An address with `{url}` in it, which stands for the URL of each target.
    OfTargets(String),
}

const TARGET_URL: &str = "{url}";

impl ProbeUrl {
    /// The addresses to request, given the URLs of the targets that were deployed.
    pub fn addresses(&self, target_urls: &[&str]) -> Vec<Result<Url, String>> {
        match self {
            Self::Fixed(url) => vec![Ok(url.clone())],
            Self::OfTargets(_) if target_urls.is_empty() => vec![Err(
                "no target has a URL; give one with `--target NAME=URL`".into(),
            )],
            Self::OfTargets(pattern) => target_urls
                .iter()
                .map(|url| fill_in(pattern, url))
                .collect(),
        }
    }
}

fn fill_in(pattern: &str, url: &str) -> Result<Url, String> {
    if url.contains(MASK) {
        return Err(
            "a target's URL is kept without its query or secrets; put those in the probe".into(),
        );
    }
    let has_path = pattern.contains("{url}/");
    http::parse_url(&pattern.replace(
        TARGET_URL,
        if has_path {
            url.trim_end_matches('/')
        } else {
            url
        },
    ))
}

impl std::str::FromStr for ProbeUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(TARGET_URL) {
            fill_in(text, "https://example.com").map(|_| Self::OfTargets(text.into()))
        } else {
            http::parse_url(text).map(Self::Fixed)
        }
    }
}

impl std::fmt::Display for ProbeUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Fixed(url) => url.fmt(f),
            Self::OfTargets(pattern) => f.write_str(pattern),
        }
    }
}

/// For each header of a request, the environment variable that holds its value.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct HeaderVariables(pub BTreeMap<String, String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of HTTP statuses")]
enum Statuses {
    One(u16),
    Many(Vec<u16>),
}

fn statuses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u16>, D::Error> {
    Ok(match Statuses::deserialize(deserializer)? {
        Statuses::One(code) => vec![code],
        Statuses::Many(codes) => codes,
    })
}

impl From<ProbeUrl> for ProbeSpec {
    fn from(url: ProbeUrl) -> Self {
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
            return url.parse::<ProbeUrl>().map(Self::from);
        }
        let probe: Self = value
            .try_into()
            .map_err(|error: toml::de::Error| error.message().to_owned())?;
        if !probe.status.iter().all(|code| (100..600).contains(code)) {
            return Err("an HTTP status is from 100 to 599".into());
        }
        if probe.contains.as_deref() == Some("") {
            return Err("`contains` is empty, so any page would pass".into());
        }
        Ok(probe)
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
        if headers.values().all(|name| values::is_variable(name)) {
            Ok(Self(headers))
        } else {
            Err("`headers_env` takes the names of environment variables, without `$`")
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

impl ProbeSpec {
    /// Whether the probe passes only on a page that names the deployed commit.
    pub fn looks_for_commit(&self) -> bool {
        self.contains
            .as_deref()
            .is_some_and(|text| text.contains("{commit}") || text.contains("{short_commit}"))
    }
}
