//! HTTP requests with a time limit. Errors never repeat the URL, which may be a secret.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::Response;
use ureq::tls::TlsConfig;
use url::Url;

const MOST_OF_A_REPLY: u64 = 64 << 10;

/// A POST request.
pub struct HttpPost {
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

/// A server's answer, with the start of its body.
pub struct Reply {
    pub status: u16,
    pub retry_after: Option<String>,
    pub body: Vec<u8>,
}

impl Reply {
    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

/// Reads an HTTP or HTTPS URL. The error does not repeat the text, which may be a secret.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "expected a URL that starts with http:// or https://".into())
}

/// Follows redirects, and leaves the body unread.
pub fn get(url: &Url, limit: Duration) -> Result<u16, String> {
    let response = agent(limit, 10)
        .get(url.as_str())
        .call()
        .map_err(|error| describe(&error))?;
    Ok(response.status().as_u16())
}

/// Follows no redirect: that would turn the POST into a GET, whose 200 delivers nothing.
pub fn post(post: &HttpPost, limit: Duration) -> Result<Reply, String> {
    let request = agent(limit, 0).post(post.url.as_str());
    let request = post.headers.iter().fold(request, |request, (name, value)| {
        request.header(*name, value)
    });
    request
        .send(&post.body)
        .map(reply)
        .map_err(|error| describe(&error))
}

fn reply(response: Response<ureq::Body>) -> Reply {
    let status = response.status().as_u16();
    let retry_after = response
        .headers()
        .get("retry-after")
        .and_then(|value| value.to_str().ok())
        .map(String::from);
    let mut body = Vec::new();
    // The status stands even if the body breaks off.
    let _ = response
        .into_body()
        .into_reader()
        .take(MOST_OF_A_REPLY)
        .read_to_end(&mut body);
    Reply {
        status,
        retry_after,
        body,
    }
}

fn agent(limit: Duration, redirects: u32) -> ureq::Agent {
    #[allow(
        deprecated,
        reason = "the recommended provider is a large native build"
    )]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    ureq::Agent::config_builder()
        .tls_config(
            TlsConfig::builder()
                .unversioned_rustls_crypto_provider(ring)
                .build(),
        )
        .timeout_global(Some(limit))
        .max_redirects(redirects)
        .http_status_as_error(false)
        .user_agent(concat!("kittyclaw/", env!("CARGO_PKG_VERSION")))
        .build()
        .into()
}

fn describe(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Timeout(_) => "no answer in time".into(),
        ureq::Error::HostNotFound => "host not found".into(),
        ureq::Error::TooManyRedirects => "too many redirects".into(),
        ureq::Error::Io(io) if io.kind() == std::io::ErrorKind::InvalidData => {
            "the TLS handshake failed".into()
        }
        ureq::Error::Io(io) if io.to_string().contains("lookup") => "host not found".into(),
        ureq::Error::Io(io) => io.kind().to_string(),
        ureq::Error::Tls(_) | ureq::Error::Rustls(_) => "the TLS handshake failed".into(),
        _ => "the request failed".into(),
    }
}
