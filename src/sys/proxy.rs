//! Which proxy a request goes through, by the variables that curl reads.

use hyper_util::client::proxy::matcher::Matcher;
use url::Url;

/// A proxy, and the variable that names it. A message shows only the variable, since the value may hold a password.
pub struct NamedProxy {
    pub variable: String,
    pub proxy: reqwest::Proxy,
}

/// The proxy for `url`, if any applies. An unusable proxy setting is an error, and never falls back to a direct
/// connection.
pub fn for_url(url: &Url) -> Result<Option<NamedProxy>, String> {
    let Some((variable, value)) = setting(url.scheme()).or_else(|| setting("all")) else {
        return Ok(None);
    };
    let exceptions = setting("no")
        .map(|(_, list)| list.replace(' ', ","))
        .unwrap_or_default();
    let target = url
        .origin()
        .ascii_serialization()
        .parse()
        .map_err(|_| "the URL's host is not valid")?;
    // `no_proxy` is checked with a placeholder proxy, since its exceptions apply even if the real proxy is invalid.
    if Matcher::builder()
        .all("proxy")
        .no(exceptions)
        .build_lossy()
        .intercept(&target)
        .is_none()
    {
        return Ok(None);
    }
    let is_usable = Matcher::builder()
        .all(value.as_str())
        .build_strict()
        .is_ok();
    match reqwest::Proxy::all(&value) {
        Ok(proxy) if is_usable => Ok(Some(NamedProxy { variable, proxy })),
        _ => Err(format!(
            "{variable} is not the address of an HTTP, HTTPS or SOCKS proxy"
        )),
    }
}

/// The name and value of `PREFIX_proxy`, in lower case or else in upper case.
fn setting(prefix: &str) -> Option<(String, String)> {
    let name = format!("{prefix}_proxy");
    [name.clone(), name.to_uppercase()]
        .into_iter()
        .find_map(|name| {
            let value = super::env_text(&name)?.trim().to_owned();
            (!value.is_empty()).then_some((name, value))
        })
}
