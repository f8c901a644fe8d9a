//! What the HTTP notifiers share: secrets, replies and rate limits.

use std::time::Duration;

use serde::Serialize;
use url::Url;

use super::Failure;
use crate::config::Secret;
use crate::sys;
use crate::sys::http::{self, HttpPost, Reply};
use crate::sys::json::Object;
use crate::sys::text::excerpt;

/// A service that asks for a longer wait than this is tried by a later check instead.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The value of an environment variable that a notifier needs.
pub fn variable(name: &str) -> Result<String, String> {
    sys::env_text(name).ok_or_else(|| format!("the environment variable {name} is not set"))
}

/// The URL behind a secret. It is for a request, never for a message.
pub fn reveal(secret: &Secret) -> Result<Url, String> {
    match secret {
        Secret::Url(url) => Ok(url.clone()),
        Secret::Env(name) => {
            http::parse_url(&variable(name)?).map_err(|cause| format!("in {name}: {cause}"))
        }
    }
}

/// A request with a body of JSON.
pub fn json(url: Url, body: &impl Serialize) -> HttpPost {
    let body = serde_json::to_string(body).expect("a notice has only strings for keys");
    HttpPost {
        url,
        headers: vec![("Content-Type", "application/json".into())],
        body,
    }
}

/// Sends a GET, and expects a success.
pub fn ping(url: &Url, limit: Duration) -> Result<(), Failure> {
    match http::get(url, limit)? {
        200..300 => Ok(()),
        status => Err(format!("HTTP {status}").into()),
    }
}

/// Sends a request. If the service asks for a short pause, it waits and tries once more.
pub fn send(post: &HttpPost, limit: Duration) -> Result<Reply, Failure> {
    let mut reply = http::post(post, limit)?;
    if let Some(pause) = retry_after(&reply).filter(|pause| *pause <= LONGEST_PAUSE) {
        std::thread::sleep(pause);
        reply = http::post(post, limit)?;
    }
    if reply.is_success() {
        return Ok(reply);
    }
    let said = field(&reply, "error")
        .filter(|text| !reveals(text, &post.url))
        .map(|text| format!(" ({})", excerpt(&text, 160)));
    Err(Failure {
        cause: format!("HTTP {}{}", reply.status, said.unwrap_or_default()),
        permanent: matches!(reply.status, 300..500) && !matches!(reply.status, 408 | 425 | 429),
        retry_after: retry_after(&reply),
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

/// Discord gives fractions of a second in the body; others, whole ones in a header.
fn retry_after(reply: &Reply) -> Option<Duration> {
    let seconds = field(reply, "retry_after")
        .or(reply.retry_after.clone())
        .filter(|_| reply.status == 429)?;
    Duration::try_from_secs_f64(seconds.trim().parse().ok()?).ok()
}

/// Whether a server's complaint quotes any part of the URL that is long enough to be a token.
fn reveals(text: &str, url: &Url) -> bool {
    text.contains("://")
        || url
            .as_str()
            .split(['/', '?', '&', '=', ':', '@'])
            .any(|part| part.len() > 5 && text.contains(part))
}
