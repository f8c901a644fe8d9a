//! What the HTTP notifiers share: secrets, replies and rate limits.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde::Serialize;
use url::Url;

use super::Failure;
use crate::config::Secret;
use crate::sys::http::{self, HttpGet, HttpPost, Reply};
use crate::sys::json::Object;
use crate::sys::text::excerpt;
use crate::sys::{self, secrets::Masker};

/// The longest rate-limit delay that is waited out. After a longer request, a later check retries the notice instead.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The minimum length of a URL component that is treated as a possible token, and masked in errors.
const SHORTEST_TOKEN: usize = 6;

/// The URL that a secret holds or names. Use the URL for requests, but never print it.
pub fn reveal(secret: &Secret) -> Result<Url, String> {
    match secret {
        Secret::Url(url) => Ok(url.clone()),
        Secret::Env(name) => http::parse_url(&sys::required_env(name)?)
            .map_err(|cause| format!("in {name}: {cause}")),
    }
}

/// A request with a body of JSON.
pub fn json(url: Url, body: &impl Serialize) -> HttpPost {
    let body = serde_json::to_string(body).expect("a notice has only strings for keys");
    HttpPost {
        url,
        headers: vec![("Content-Type".into(), "application/json".into())],
        body,
    }
}

/// Sends a GET request and returns the reply, whatever its status.
pub fn get(url: &Url, headers: &[(String, String)], limit: Duration) -> Result<Reply, String> {
    http::get(
        &HttpGet {
            url,
            headers,
            wanted: &[],
            most: http::MOST_OF_A_REPLY,
        },
        limit,
    )
}

/// Sends a GET request, and fails unless the service accepted the ping.
pub fn ping(url: &Url, headers: &[(String, String)], limit: Duration) -> Result<(), Failure> {
    let reply = get(url, headers, limit)?;
    // Healthchecks answers 200 with "OK (not found)" or "OK (rate limited)" for a ping that it ignores.
    let is_ignored =
        reply.body.starts_with(b"OK (") || field(&reply, "ok").as_deref() == Some("false");
    match reply.is_success() && !is_ignored {
        true => Ok(()),
        false => Err(describe_failure(&reply, url, headers).into()),
    }
}

/// Sends a POST request. If the service asks for a short delay, waits and retries once.
pub fn send(post: &HttpPost, limit: Duration) -> Result<Reply, Failure> {
    let mut reply = http::post(post, limit)?;
    if let Some(pause) = retry_after(&reply).filter(|pause| *pause <= LONGEST_PAUSE) {
        std::thread::sleep(pause);
        reply = http::post(post, limit)?;
    }
    if reply.is_success() {
        return Ok(reply);
    }
    Err(Failure {
        cause: describe_failure(&reply, &post.url, &post.headers),
        permanent: matches!(reply.status, 300..500) && !matches!(reply.status, 408 | 425 | 429),
        retry_after: retry_after(&reply),
        status: Some(reply.status),
    })
}

/// A scalar in a JSON reply.
pub fn field(reply: &Reply, name: &str) -> Option<String> {
    Some(
        Object::parse(str::from_utf8(&reply.body).ok()?)
            .ok()?
            .text(name)?
            .into_owned(),
    )
}

/// The delay that a 429 reply asks for. Discord gives fractional seconds in the body, and other services give whole
/// seconds in the `Retry-After` header.
fn retry_after(reply: &Reply) -> Option<Duration> {
    let seconds = field(reply, "retry_after")
        .or(reply.retry_after.clone())
        .filter(|_| reply.status == 429)?;
    Duration::try_from_secs_f64(seconds.trim().parse().ok()?).ok()
}

/// An error message with the HTTP status and the start of the reply. Any secret from the request is masked.
fn describe_failure(reply: &Reply, url: &Url, headers: &[(String, String)]) -> String {
    let said = ["error", "message", "msg"]
        .iter()
        .find_map(|name| field(reply, name));
    let said = said.unwrap_or_else(|| String::from_utf8_lossy(&reply.body).into_owned());
    let tokens = url
        .as_str()
        .split(['/', '?', '&', '=', ':', '@'])
        .filter(|part| part.len() >= SHORTEST_TOKEN)
        .chain(url.password());
    let tokens = tokens.flat_map(|token| {
        [
            token.to_owned(),
            percent_decode_str(token).decode_utf8_lossy().into_owned(),
        ]
    });
    let own = headers
        .iter()
        .filter(|(name, _)| !["Content-Type", "Title", "Priority"].contains(&name.as_str()));
    let values = own
        .map(|(_, value)| value.clone())
        .chain(http::basic_login(url));
    let hidden: Vec<_> = values
        .flat_map(|value| {
            [
                value.rsplit(' ').next().unwrap_or_default().to_owned(),
                value,
            ]
        })
        .chain(tokens)
        .collect();
    // The whole path is masked too, because a path shorter than `SHORTEST_TOKEN` may still be a secret.
    let path = Some(url.path().to_owned()).filter(|path| path.len() > 1);
    let said = Masker::current()
        .with(hidden.into_iter().chain(path))
        .printed(&said);
    match excerpt(&said, 160) {
        said if said.is_empty() => format!("HTTP {}", reply.status),
        said => format!("HTTP {} ({said})", reply.status),
    }
}
