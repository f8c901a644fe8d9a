//! Asking whether what was deployed answers.

use std::time::Duration;

use url::Url;

use crate::model::Probe;
use crate::sys::{http, secrets};

const LIMIT: Duration = Duration::from_secs(8);
/// Before each try. A site may need a moment after its deploy.
const PAUSES: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(500),
    Duration::from_millis(1500),
];

/// All at once, so that the time taken does not grow with their number.
pub fn all(urls: &[Url]) -> Vec<Probe> {
    std::thread::scope(|scope| {
        let running: Vec<_> = urls
            .iter()
            .map(|url| scope.spawn(move || one(url)))
            .collect();
        running
            .into_iter()
            .map(|probe| probe.join().expect("a probe does not panic"))
            .collect()
    })
}

fn one(url: &Url) -> Probe {
    let mut probe = Probe {
        url: secrets::mask_url(url.as_str()),
        status: None,
        error: None,
    };
    for pause in PAUSES {
        std::thread::sleep(pause);
        let answer = http::get(url, LIMIT);
        (probe.status, probe.error) = (answer.as_ref().ok().copied(), answer.err());
        if passed(&probe) {
            break;
        }
    }
    probe
}

/// Whether the URL answered with a success.
pub fn passed(probe: &Probe) -> bool {
    matches!(probe.status, Some(200..300))
}

/// What went wrong with the first that failed, if one did.
pub fn failure(probes: &[Probe]) -> Option<String> {
    probes
        .iter()
        .find(|probe| !passed(probe))
        .map(|probe| format!("the probe of {} failed: {}", probe.url, answer(probe)))
}

/// What came back, in a few words.
pub fn answer(probe: &Probe) -> String {
    probe
        .status
        .map(|status| format!("HTTP {status}"))
        .or(probe.error.clone())
        .unwrap_or_default()
}
