//! HTTP requests with a time limit. Errors never repeat the URL, which may be a secret.

use std::io::Read;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use base64::Engine;
use percent_encoding::percent_decode_str;
use ureq::http::Response;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, RequestBuilder};
use url::Url;

/// How much of a service's reply is read.
pub const MOST_OF_A_REPLY: u64 = 64 << 10;
const MOST_REDIRECTS: usize = 10;

/// The built-in authorities, and the system's or else those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
static ROOTS: LazyLock<RootCerts> = LazyLock::new(|| {
    let own = rustls_native_certs::load_native_certs().certs;
    let all = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().chain(&own);
    all.map(|root| Certificate::from_der(root).to_owned())
        .into()
});

/// A request's headers, by name.
pub type Headers = Vec<(String, String)>;

/// A POST request.
pub struct HttpPost {
    pub url: Url,
    pub headers: Headers,
    pub body: String,
}

/// A GET request.
pub struct HttpGet<'a> {
    pub url: &'a Url,
    /// These go only to the URL's own scheme, host and port.
    pub headers: &'a [(String, String)],
    /// Statuses that are an answer even if they redirect.
    pub wanted: &'a [u16],
    /// How many bytes of the body to read.
    pub most: u64,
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

/// Follows redirects as a browser does, with the cookies that they set.
pub fn get(request: &HttpGet<'_>, limit: Duration) -> Result<Reply, String> {
    let (agent, deadline, mut url) = (agent(), Instant::now() + limit, request.url.clone());
    for _ in 0..=MOST_REDIRECTS {
        let is_home = url.origin() == request.url.origin();
        let (login, headers) = if is_home {
            (request.url, request.headers)
        } else {
            (&url, &[][..])
        };
        let left = deadline.saturating_duration_since(Instant::now());
        let response = prepare(agent.get(bare(&url)), login, headers, left)
            .call()
            .map_err(|error| describe(&error))?;
        let status = response.status().as_u16();
        let location = response
            .headers()
            .get("location")
            .filter(|_| (300..400).contains(&status) && !request.wanted.contains(&status));
        let Some(location) = location else {
            return Ok(reply(response, request.most));
        };
        let next = url.join(&String::from_utf8_lossy(location.as_bytes())).ok();
        url = next
            .and_then(|next| parse_url(next.as_str()).ok())
            .ok_or("it redirects to something that is not a web address")?;
    }
    Err("too many redirects".into())
}

/// Follows no redirect: that would turn the POST into a GET, whose 200 delivers nothing.
pub fn post(post: &HttpPost, limit: Duration) -> Result<Reply, String> {
    let sent = prepare(
        agent().post(bare(&post.url)),
        &post.url,
        &post.headers,
        limit,
    )
    .send(&post.body);
    sent.map(|response| reply(response, MOST_OF_A_REPLY))
        .map_err(|error| describe(&error))
}

/// The URL without its user name and password.
fn bare(url: &Url) -> String {
    let mut url = url.clone();
    let _ = url.set_username("").and(url.set_password(None));
    url.into()
}

/// The value of the header that sends the URL's user name and password, if it has them.
pub fn basic_login(url: &Url) -> Option<String> {
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let decoded: Vec<u8> = percent_decode_str(&login).collect();
    (login != ":").then(|| format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(decoded)))
}

fn prepare<B>(
    request: RequestBuilder<B>,
    login: &Url,
    headers: &[(String, String)],
    limit: Duration,
) -> RequestBuilder<B> {
    let has_own = headers
        .iter()
        .any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    let login = basic_login(login)
        .filter(|_| !has_own)
        .map(|value| ("Authorization".into(), value));
    let request = headers
        .iter()
        .chain(&login)
        .fold(request, |request, (name, value)| {
            request.header(name, value)
        });
    request.config().timeout_global(Some(limit)).build()
}

fn reply(response: Response<ureq::Body>, most: u64) -> Reply {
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
        .take(most)
        .read_to_end(&mut body);
    Reply {
        status,
        retry_after,
        body,
    }
}

fn agent() -> Agent {
    #[allow(
        deprecated,
        reason = "the recommended provider is a large native build"
    )]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    Agent::config_builder()
        .tls_config(
            TlsConfig::builder()
                .unversioned_rustls_crypto_provider(ring)
                .root_certs(ROOTS.clone())
                .build(),
        )
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("kittyclaw/", env!("CARGO_PKG_VERSION")))
        .build()
        .into()
}

fn describe(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Timeout(_) => "no answer in time".into(),
        ureq::Error::HostNotFound => "host not found".into(),
        _ if error.to_string().contains("UnknownIssuer") => {
            "the TLS handshake failed: the certificate's authority is not trusted; SSL_CERT_FILE can name it".into()
        }
        ureq::Error::Io(io) if io.kind() == std::io::ErrorKind::InvalidData => "the TLS handshake failed".into(),
        ureq::Error::Io(io) if io.to_string().contains("lookup") => "host not found".into(),
        ureq::Error::Io(io) => io.kind().to_string(),
        ureq::Error::Tls(_) | ureq::Error::Rustls(_) => "the TLS handshake failed".into(),
        ureq::Error::Http(_) => "a header's name or value is not valid".into(),
        _ => "the request failed".into(),
    }
}
