//! HTTP probes, which check that a deployed site responds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use url::Url;

use crate::config::ProbeSpec;
use crate::model::{Probe, Target};
use crate::sys::http::{self, HttpGet};
use crate::sys::text::excerpt;
use crate::sys::{limit, secrets};

const LIMIT: Duration = Duration::from_secs(8);
const TICK: Duration = Duration::from_millis(5);
/// The number of tries for a probe without `wait`, since a site may need a moment after its deploy.
const LEAST_TRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const SHORT_COMMIT: usize = 7;

/// What was deployed, for the probes that ask about it.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    pub commit: Option<&'a str>,
    /// The URLs of its targets.
    pub urls: &'a [&'a str],
}

/// Runs all the probes concurrently, so that the time taken does not grow with their number. Once `is_cancelled` returns
/// true, no probe is retried.
pub fn all(
    specs: &[ProbeSpec],
    release: Release<'_>,
    mut is_cancelled: impl FnMut() -> bool,
) -> Vec<Probe> {
    let stop = &AtomicBool::new(false);
    let urls = Vec::from_iter(BTreeSet::from_iter(release.urls.iter().copied()));
    thread::scope(|scope| {
        let mut running = Vec::new();
        for spec in specs {
            for address in spec.url.addresses(&urls) {
                running.push(scope.spawn(move || match address {
                    Ok(url) => one(spec, &url, release.commit, stop),
                    Err(cause) => Probe {
                        url: spec.url.to_string(),
                        status: None,
                        error: Some(cause),
                        passed: None,
                    },
                }));
            }
        }
        while !running.iter().all(|probe| probe.is_finished()) {
            stop.fetch_or(is_cancelled(), Ordering::Relaxed);
            thread::sleep(TICK);
        }
        running
            .into_iter()
            .map(|probe| probe.join().expect("a probe does not panic"))
            .collect()
    })
}

/// The text of a page, or why it cannot be had. Like a probe, it is tried a few times.
pub fn page(url: &Url) -> Result<String, String> {
    let request = HttpGet {
        url,
        headers: &[],
        wanted: &[],
        most: limit::PROBED_PAGE.bytes as u64,
    };
    let get = || {
        let reply = http::get(&request, LIMIT)?;
        if reply.is_success() {
            Ok(reply.text().to_string())
        } else {
            Err(format!("HTTP {}", reply.status))
        }
    };
    for _ in 1..LEAST_TRIES {
        match get() {
            Ok(page) => return Ok(page),
            Err(_) => thread::sleep(FIRST_PAUSE),
        }
    }
    get()
}

fn one(spec: &ProbeSpec, address: &Url, commit: Option<&str>, stop: &AtomicBool) -> Probe {
    let url = secrets::mask_url(address.as_str());
    let (headers, wanted) = match spec
        .headers
        .reveal()
        .and_then(|headers| Ok((headers, wanted_text(spec, commit)?)))
    {
        Ok(prepared) => prepared,
        Err(cause) => {
            return Probe {
                url,
                status: None,
                error: Some(cause),
                passed: None,
            };
        }
    };
    let most = wanted
        .as_ref()
        .map_or(0, |_| limit::PROBED_PAGE.bytes as u64);
    let request = HttpGet {
        url: address,
        headers: &headers,
        wanted: &spec.status,
        most,
    };
    let end = spec.wait.map(|wait| Instant::now() + Duration::from(wait));
    let mut tries = 0;
    let mut pause = FIRST_PAUSE;
    loop {
        let mut probe = Probe {
            url: url.clone(),
            status: None,
            error: None,
            passed: None,
        };
        match http::get(&request, LIMIT) {
            Err(cause) => probe.error = Some(cause),
            Ok(reply) => {
                let fits = if spec.status.is_empty() {
                    reply.is_success()
                } else {
                    spec.status.contains(&reply.status)
                };
                let lacking = wanted
                    .as_ref()
                    .filter(|text| fits && !reply.text().contains(text.as_str()));
                let part = if reply.body.len() as u64 == most {
                    "the first 4 MiB of the page lack"
                } else {
                    "the page lacks"
                };
                probe.error = lacking.map(|text| format!("{part} {:?}", excerpt(text, 80)));
                probe.passed =
                    Some(fits && lacking.is_none()).filter(|passed| *passed != reply.is_success());
                probe.status = Some(reply.status);
            }
        }
        tries += 1;
        let is_over = end.map_or(tries >= LEAST_TRIES, |end| Instant::now() >= end);
        let now = Instant::now();
        let resume = end.map_or(now + pause, |end| end.min(now + pause));
        while !passed(&probe)
            && !is_over
            && Instant::now() < resume
            && !stop.load(Ordering::Relaxed)
        {
            thread::sleep(TICK);
        }
        if passed(&probe) || is_over || stop.load(Ordering::Relaxed) {
            return probe;
        }
        pause = (pause * 3).min(LONGEST_PAUSE);
    }
}

fn wanted_text(spec: &ProbeSpec, commit: Option<&str>) -> Result<Option<String>, String> {
    let Some(text) = &spec.contains else {
        return Ok(None);
    };
    match commit {
        Some(commit) => Ok(Some(
            text.replace("{commit}", commit)
                .replace("{short_commit}", &commit[..SHORT_COMMIT.min(commit.len())]),
        )),
        None if text.contains("commit}") => Err("there is no commit to look for".into()),
        None => Ok(Some(text.clone())),
    }
}

/// Whether the URL answered as it should.
pub fn passed(probe: &Probe) -> bool {
    probe
        .passed
        .unwrap_or(matches!(probe.status, Some(200..300)))
}

/// The error message for the first probe that failed, if any did.
pub fn failure(probes: &[Probe]) -> Option<String> {
    probes
        .iter()
        .find(|probe| !passed(probe))
        .map(|probe| format!("the probe of {} failed: {}", probe.url, answer(probe)))
}

/// A short description of a probe's response or error.
pub fn answer(probe: &Probe) -> String {
    let parts = probe
        .status
        .map(|status| format!("HTTP {status}"))
        .into_iter()
        .chain(probe.error.clone());
    crate::sys::text::join(parts, ", but ")
}

/// The URLs that `targets` were given or, for one without, that it is `known` to have. No targets stand for all.
pub fn urls_of<'a>(targets: &'a [Target], known: &'a BTreeMap<String, String>) -> Vec<&'a str> {
    if targets.is_empty() {
        return known.values().map(String::as_str).collect();
    }
    let url_of = |target: &'a Target| target.url.as_ref().or(known.get(&target.name));
    targets
        .iter()
        .filter_map(url_of)
        .map(String::as_str)
        .collect()
}
