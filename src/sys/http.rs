//! HTTP requests with a time limit. Errors never repeat the URL, which may be a secret.

use std::io::Read;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use base64::Engine;
use percent_encoding::percent_decode_str;
use reqwest::Method;
use reqwest::blocking::{Client, Response};
use reqwest::cookie::Jar;
use reqwest::header::HeaderMap;
use url::Url;

use super::proxy;

/// How much of a service's reply is read.
pub const MOST_OF_A_REPLY: u64 = 64 << 10;
const MOST_REDIRECTS: usize = 10;

/// The TLS settings. They trust the built-in certificate authorities, plus those in `SSL_CERT_FILE` and `SSL_CERT_DIR`
/// if either is set, or else the system's.
static TLS: LazyLock<rustls::ClientConfig> = LazyLock::new(|| {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(
        webpki_root_certs::TLS_SERVER_ROOT_CERTS
            .iter()
            .cloned()
            .chain(rustls_native_certs::load_native_certs().certs),
    );
    #[allow(
        deprecated,
        reason = "the recommended provider is a large native build"
    )]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    rustls::ClientConfig::builder_with_provider(ring)
        .with_safe_default_protocol_versions()
        .expect("ring has the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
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
    /// The request's headers. After a redirect, they are sent only to the original URL's scheme, host and port.
    pub headers: &'a [(String, String)],
    /// The statuses that are returned as the final reply, even if they are redirects.
    pub wanted: &'a [u16],
    /// How many bytes of the body to read, after gzip decompression.
    pub most: u64,
}

/// A server's answer, with the start of its body.
pub struct Reply {
    pub status: u16,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The value of a header, if it is there and is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body, in the charset that its `Content-Type` names, or else in UTF-8.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        let charset = || {
            let kind: mime::Mime = self.header("content-type")?.parse().ok()?;
            encoding_rs::Encoding::for_label(kind.get_param(mime::CHARSET)?.as_str().as_bytes())
        };
        charset().unwrap_or(encoding_rs::UTF_8).decode(&self.body).0
    }
}

/// Reads an HTTP or HTTPS URL. The error does not repeat the text, which may be a secret.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "expected a URL that starts with http:// or https://".into())
}

/// Sends a GET request, and follows redirects as a browser does, with the cookies that they set.
pub fn get(request: &HttpGet<'_>, limit: Duration) -> Result<Reply, String> {
    let cookies = Arc::default();
    let deadline = Instant::now() + limit;
    let mut url = request.url.clone();
    for _ in 0..=MOST_REDIRECTS {
        let is_home = url.origin() == request.url.origin();
        let (login, headers) = if is_home {
            (request.url, request.headers)
        } else {
            (&url, &[][..])
        };
        let left = deadline.saturating_duration_since(Instant::now());
        let response = send(&url, None, &with_login(headers, login), &cookies, left)?;
        let status = response.status().as_u16();
        let is_redirect = (300..400).contains(&status) && !request.wanted.contains(&status);
        let location = if is_redirect {
            response.headers().get("location")
        } else {
            None
        };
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

/// Sends a POST request. Redirects are not followed, since a redirect would turn the POST into a GET, which could
/// return 200 without delivering anything.
pub fn post(post: &HttpPost, limit: Duration) -> Result<Reply, String> {
    let headers = with_login(&post.headers, &post.url);
    Ok(reply(
        send(
            &post.url,
            Some(&post.body),
            &headers,
            &Arc::default(),
            limit,
        )?,
        MOST_OF_A_REPLY,
    ))
}

/// The URL without its user name and password.
fn bare(url: &Url) -> String {
    let mut url = url.clone();
    let _ = url.set_username("").and(url.set_password(None));
    url.into()
}

/// The Basic `Authorization` header value for the URL's user name and password, if it has them.
pub fn basic_login(url: &Url) -> Option<String> {
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let decoded: Vec<u8> = percent_decode_str(&login).collect();
    (login != ":").then(|| format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(decoded)))
}

/// `headers`, plus an `Authorization` header for the URL's user name and password unless `headers` has its own.
fn with_login(headers: &[(String, String)], url: &Url) -> Headers {
    let has_own = headers
        .iter()
        .any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    let mut all = headers.to_vec();
    if !has_own && let Some(login) = basic_login(url) {
        all.push(("Authorization".into(), login));
    }
    all
}

/// Sends one request: a POST if there is a `body`, and otherwise a GET.
fn send(
    url: &Url,
    body: Option<&str>,
    headers: &Headers,
    cookies: &Arc<Jar>,
    limit: Duration,
) -> Result<Response, String> {
    let (variable, proxy) = proxy::for_url(url)?
        .map(|it| (it.variable, it.proxy))
        .unzip();
    let failed = |error: reqwest::Error| match &variable {
        Some(variable) => format!("{}, through the proxy in {variable}", describe(&error)),
        None => describe(&error),
    };
    let client = Client::builder()
        .no_proxy()
        .tls_backend_preconfigured(TLS.clone())
        .redirect(reqwest::redirect::Policy::none())
        .cookie_provider(cookies.clone())
        .user_agent(concat!("kittyclaw/", env!("CARGO_PKG_VERSION")));
    let client = proxy
        .into_iter()
        .fold(client, |client, proxy| client.proxy(proxy))
        .build()
        .map_err(failed)?;
    let request = client
        .request(
            if body.is_some() {
                Method::POST
            } else {
                Method::GET
            },
            bare(url),
        )
        .timeout(limit);
    let request = headers.iter().fold(request, |request, (name, value)| {
        request.header(name, value)
    });
    let response = body
        .into_iter()
        .fold(request, |request, body| request.body(body.to_owned()))
        .send()
        .map_err(failed)?;
    match variable {
        Some(variable) if response.status() == 407 => Err(format!(
            "the proxy in {variable} wants another user name or password"
        )),
        _ => Ok(response),
    }
}

fn reply(response: Response, most: u64) -> Reply {
    let mut reply = Reply {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        body: Vec::new(),
    };
    // A read error is ignored, since the status is valid even if the body is truncated.
    let _ = response.take(most).read_to_end(&mut reply.body);
    reply
}

fn describe(error: &reqwest::Error) -> String {
    use std::error::Error;
    // The `source` of an I/O error skips the error that it wraps.
    let causes = std::iter::successors(error.source(), |&cause| {
        match cause.downcast_ref::<std::io::Error>() {
            Some(io) => io.get_ref().map(|inner| inner as &dyn Error),
            None => cause.source(),
        }
    });
    let tls = causes
        .clone()
        .find_map(<dyn Error>::downcast_ref::<rustls::Error>);
    match (tls, causes.filter_map(<dyn Error>::downcast_ref::<std::io::Error>).last()) {
        _ if error.is_timeout() => "no answer in time".into(),
        _ if error.is_dns() => "host not found".into(),
        _ if error.is_builder() => "a header's name or value is not valid".into(),
        (Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)), _) => {
            "the TLS handshake failed: the certificate's authority is not trusted; SSL_CERT_FILE can name it".into()
        }
        (Some(_), _) => "the TLS handshake failed".into(),
        (None, Some(io)) => io.kind().to_string(),
        (None, None) if error.is_connect() => "no connection was made".into(),
        (None, None) => "the request failed".into(),
    }
}
