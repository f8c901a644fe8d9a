//! When a site that fails its checks is down.

use crate::config::Channel;
use crate::ledger::state::Outages;
use crate::model::SiteFinding;

/// Whether a site has passed a check.
pub type SiteResult = Result<(), SiteFailure>;

/// Why a site has failed a check.
#[derive(Debug, Clone)]
pub struct SiteFailure {
    pub message: String,
    /// The names of the probes that failed.
    pub probes: Vec<String>,
}

/// What to record after a check in which the site has or has not `passed`. `None` if the journal says so already.
pub fn news(channel: &Channel, outages: &Outages, passed: bool) -> Option<SiteFinding> {
    if passed {
        let had_failed = outages.is_ongoing() || outages.failed_checks > 0;
        had_failed.then_some(SiteFinding::Up)
    } else if outages.is_ongoing() {
        None
    } else if outages.failed_checks + 1 < channel.failures {
        Some(SiteFinding::Failing)
    } else {
        Some(SiteFinding::Down)
    }
}
