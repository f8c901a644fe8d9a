//! What the HTTP notifiers share: secrets, replies and rate limits.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde::Serialize;
use url::Url;

use super::Failure;
use crate::config::Secret;
use crate::sys::http::{self, HttpGet, HttpPost, Reply};
use crate::sys::json::Object;
use crate::sys::secrets::Masker;
use crate::sys::text::excerpt;
use crate::sys::{self};

/// The longest rate-limit delay that is waited out. After a longer request, a later check retries the notice instead.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The minimum length of a URL component that is treated as a possible token, and masked in errors.
const SHORTEST_TOKEN: usize = 6;
/// The headers of a request that hold no secret.
const PLAIN_HEADERS: &[&str] = &["Content-Type", "Title", "Priority", "Accept"];

/// The URL that a secret holds or names. Use the URL for requests, but never print it.
pub fn reveal(secret: &Secret) -> Result<Url, String> {
    match secret {
        Secret::Url(url) => Ok(url.clone()),
        Secret::Env(name) => http::parse_url(&sys::required_env(name)?)
            .map_err(|cause| format!("in {name}: {cause}")),
    }
}

/// The token in an environment variable, without the line break that a file or a secret store may have left on it.
pub fn token(variable: &str) -> Result<String, String> {
    Ok(sys::required_env(variable)?.trim().to_owned())
}

/// The header that presents the token in an environment variable.
pub fn bearer(variable: &str) -> Result<(String, String), String> {
    Ok((
        "Authorization".into(),
        format!("Bearer {}", token(variable)?),
    ))
}

/// `base`, with `segments` added to its path.
pub fn under<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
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
    if !reply.is_success() || is_ignored {
        return Err(describe_failure(&reply, url, secrets_in(url, headers)).into());
    }
    Ok(())
}

/// Sends a POST request. If the service asks for a short delay, waits and retries once.
pub fn send(post: &HttpPost, limit: Duration) -> Result<Reply, Failure> {
    let reply = post_patiently(post, limit, retry_after)?;
    let wait = retry_after(&reply);
    accepted(reply, wait, &post.url, secrets_in(&post.url, &post.headers))
}

/// Sends a POST request, and once more if `wait` finds in the reply that the service asks for a short delay.
pub fn post_patiently(
    post: &HttpPost,
    limit: Duration,
    wait: impl Fn(&Reply) -> Option<Duration>,
) -> Result<Reply, String> {
    let reply = http::post(post, limit)?;
    match wait(&reply) {
        Some(pause) if pause <= LONGEST_PAUSE => {
            std::thread::sleep(pause);
            http::post(post, limit)
        }
        _ => Ok(reply),
    }
}

/// The reply if it is a success, and otherwise a failure whose text has none of `secrets`. `wait` is the delay that the
/// reply asks for.
pub fn accepted(
    reply: Reply,
    wait: Option<Duration>,
    url: &Url,
    secrets: Vec<String>,
) -> Result<Reply, Failure> {
    if reply.is_success() {
        return Ok(reply);
    }
    let is_passing = wait.is_some() || matches!(reply.status, 408 | 425 | 429);
    Err(Failure {
        cause: describe_failure(&reply, url, secrets),
        permanent: matches!(reply.status, 300..500) && !is_passing,
        retry_after: wait,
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
pub fn retry_after(reply: &Reply) -> Option<Duration> {
    if reply.status != 429 {
        return None;
    }
    let in_body = field(reply, "retry_after");
    let seconds = in_body.as_deref().or(reply.header("retry-after"))?;
    Duration::try_from_secs_f64(seconds.trim().parse().ok()?).ok()
}

/// The parts of a request's URL and headers that may be secret.
pub fn secrets_in(url: &Url, headers: &[(String, String)]) -> Vec<String> {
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
        .filter(|(name, _)| !PLAIN_HEADERS.contains(&name.as_str()));
    let values = own
        .map(|(_, value)| value.clone())
        .chain(http::basic_login(url));
    values
        .flat_map(|value| {
            [
                value.rsplit(' ').next().unwrap_or_default().to_owned(),
                value,
            ]
        })
        .chain(tokens)
        .collect()
}

/// An error message with the HTTP status and the start of the reply, in which `secrets` are masked.
fn describe_failure(reply: &Reply, url: &Url, secrets: Vec<String>) -> String {
    let summary = ["error", "message", "msg"]
        .iter()
        .find_map(|name| field(reply, name));
    let said = match (summary, first_error(reply)) {
        (Some(summary), Some(error)) => format!("{summary}: {error}"),
        (Some(summary), None) => summary,
        (None, _) => String::from_utf8_lossy(&reply.body).into_owned(),
    };
    // The whole path is masked too, because a path shorter than `SHORTEST_TOKEN` may still be a secret.
    let path = Some(url.path().to_owned()).filter(|path| path.len() > 1);
    let said = Masker::current()
        .with(secrets.into_iter().chain(path))
        .printed(&said);
    match excerpt(&said, 160) {
        said if said.is_empty() => format!("HTTP {}", reply.status),
        said => format!("HTTP {} ({said})", reply.status),
    }
}

/// The first of a reply's `errors`, where PagerDuty and GitHub say what was wrong with the request.
fn first_error(reply: &Reply) -> Option<String> {
    let body: serde_json::Value = serde_json::from_slice(&reply.body).ok()?;
    let error = &body["errors"][0];
    Some(error.as_str().or(error["message"].as_str())?.to_owned())
}
