//! The verdict on one channel: a pure function of its config, its state and the time.

mod missed;
mod recovery;
mod runs;

use super::outages::SiteResult;
use super::verdict::{Finding, Verdict};
use crate::config::Channel;
use crate::deploy::rules::{LocalRuns, releases};
use crate::ledger::state::{ChannelState, Incident, OpenRun, State};
use crate::model::{ChannelName, Level, Reason, Subject};
use crate::sys::text::{count, join};
use crate::time::Instant;
use crate::workspace::rules::{Calendar, Need};

struct Case<'a> {
    channel: &'a Channel,
    state: &'a ChannelState,
    /// The channel's open incident.
    incident: Option<&'a Incident>,
    calendar: Calendar<'a>,
    /// The runs that are still going, less those that a reset has dismissed.
    running: Vec<&'a OpenRun>,
    now: Instant,
}

/// The oldest change that a channel with `max_behind` has yet to deploy.
#[derive(Debug, Clone, Default)]
pub enum Undeployed {
    #[default]
    Nothing,
    /// The change that `what` describes has been waiting to be deployed from the time `since`.
    Waiting { since: Instant, what: String },
    /// This clone cannot tell whether a change is waiting. The string gives the reason.
    Unknown(String),
}

/// What a check has found out about a channel from outside the journal.
#[derive(Debug, Clone, Default)]
pub struct Observations {
    pub undeployed: Undeployed,
    /// Whether the channel's probes passed, or why they failed; `None` if they were not run.
    pub probes: Option<SiteResult>,
    /// A live commit that brings back what was rolled back, although its receipt does not say so.
    pub revival: Option<String>,
}

/// The verdict on a channel at `now`.
pub fn judge(
    name: &ChannelName,
    channel: &Channel,
    state: &State,
    Observations {
        undeployed,
        probes,
        revival,
    }: &Observations,
    now: Instant,
) -> Verdict {
    let subject = Subject::Channel(name.clone());
    let calendar = Calendar::new(name, channel, state);
    let need = calendar.overdue(now);
    let any_clone = LocalRuns::of_any_clone();
    let running = any_clone.running(channel, state.channel(name), now);
    let case = Case {
        running: running.filter(|run| !run.dismissed).collect(),
        channel,
        state: state.channel(name),
        incident: state.incidents.get(&subject),
        calendar,
        now,
    };
    let behind_level = if matches!(undeployed, Undeployed::Unknown(_)) {
        Level::Warn
    } else {
        Level::Alert
    };
    let findings = [
        (
            Reason::Missed,
            Level::Alert,
            need.and_then(|need| case.missed(need))
                .or_else(|| case.still_missed()),
        ),
        (Reason::Down, Level::Alert, case.down(probes)),
        (Reason::Behind, behind_level, case.behind(undeployed)),
        (Reason::Blocked, Level::Alert, case.blocked()),
        (Reason::OverBudget, Level::Alert, case.over_budget()),
        (Reason::Failed, Level::Warn, case.failed()),
        (
            Reason::BadCommit,
            Level::Warn,
            case.bad_commit(revival.as_deref()),
        ),
        (Reason::Stuck, Level::Warn, case.stuck()),
        (Reason::Slow, Level::Warn, case.slow()),
        (Reason::RetryOverdue, Level::Warn, case.retry_overdue()),
        (Reason::ClockSkew, Level::Warn, case.clock_skew()),
    ];
    let findings = findings.into_iter().filter_map(|(reason, level, message)| {
        Some(Finding {
            reason,
            level,
            message: message?,
        })
    });
    let mut verdict = Verdict::new(subject, findings.collect(), case.last_success());
    for reason in verdict.reasons.clone() {
        let causes = case.causes(&reason, need, probes);
        verdict.add_causes(reason, causes);
    }
    let remarks = [
        releases::holds::news(channel, case.state),
        case.failing_site(),
    ];
    Verdict {
        message: join(
            [&verdict.message]
                .into_iter()
                .chain(remarks.iter().flatten()),
            "; ",
        ),
        recovery: case.recovery(&verdict.reasons),
        last_success_at: case.state.successes.last(),
        slot: need.and_then(|need| need.slot),
        ..verdict
    }
}

impl Case<'_> {
    fn show(&self, instant: Instant) -> String {
        instant.in_zone(self.channel.zone).to_string()
    }

    fn last_success(&self) -> String {
        match self.state.successes.last() {
            Some(at) => format!("last success {} ({} ago)", self.show(at), self.now - at),
            None => "it has never succeeded".into(),
        }
    }

    fn is_running(&self, run: &OpenRun) -> bool {
        self.running.contains(&run)
    }

    /// Whether the open incident has this reason.
    fn was(&self, reason: Reason) -> bool {
        self.incident
            .is_some_and(|incident| incident.reasons.contains(&reason))
    }

    /// The targets or probes that lie behind one of the verdict's reasons.
    fn causes(
        &self,
        reason: &Reason,
        need: Option<Need<'_>>,
        probes: &Option<SiteResult>,
    ) -> Vec<String> {
        let causes = match reason {
            Reason::Missed => {
                let lacking = need
                    .into_iter()
                    .flat_map(|need| need.lacking(self.state, &self.channel.targets));
                lacking.map(String::from).collect()
            }
            Reason::Blocked => Vec::from_iter(self.blocked_targets()),
            Reason::Failed => self.failed_targets().map(String::from).collect(),
            Reason::Down if let Some(Err(failure)) = probes => failure.probes.clone(),
            _ => Vec::new(),
        };
        // An incident that names no cause has told of one all the same.
        let is_told = causes.len() == 1
            && self.was(reason.clone())
            && self.incident.is_some_and(|it| it.all_causes.is_empty());
        if is_told { Vec::new() } else { causes }
    }

    /// The message for a site that is down. A site stays down until a probe passes, either in a check or in a
    /// successful deploy.
    fn down(&self, probes: &Option<SiteResult>) -> Option<String> {
        if !self.is_probed() || !self.state.outages.is_ongoing() {
            return None;
        }
        match probes {
            Some(result) => result.clone().err().map(|failure| failure.message),
            None => Some("its probes failed when they were last run".into()),
        }
    }

    /// A remark on a site that has failed, but not often enough to be down.
    fn failing_site(&self) -> Option<String> {
        let failed = self.state.outages.failed_checks;
        if !self.is_probed() || failed == 0 {
            return None;
        }
        Some(format!(
            "the site has failed {}, and is down after {} in a row",
            count(failed, "check"),
            self.channel.failures
        ))
    }

    fn is_probed(&self) -> bool {
        self.channel.watch_probes || self.channel.observe.is_some()
    }

    fn behind(&self, backlog: &Undeployed) -> Option<String> {
        // A commit that is still soaking could not have been deployed yet.
        let most = self
            .channel
            .max_behind?
            .max(self.channel.soak.unwrap_or_default());
        match backlog {
            Undeployed::Nothing => None,
            Undeployed::Waiting { since, what } => (*since
                <= self.calendar.count_back(self.now, most))
            .then(|| format!("{what} has waited {} to be deployed", self.now - *since)),
            Undeployed::Unknown(why) => {
                Some(format!("cannot tell whether a change is waiting: {why}"))
            }
        }
    }

    /// The message for a rolled-back change that is live again. `run` refuses such a commit, but a script that pulls,
    /// or that writes its own receipts, can still deploy one.
    fn bad_commit(&self, observed: Option<&str>) -> Option<String> {
        if !self.channel.guards_releases() {
            return None;
        }
        let targets = self
            .state
            .deployments
            .each(&self.channel.targets)
            .into_iter();
        let recorded = targets
            .filter_map(|(_, deployed)| deployed.current())
            .find(|live| live.is_revival);
        let commit = recorded
            .and_then(|live| live.commit.as_deref())
            .or(observed)?;
        Some(format!(
            "what was rolled back is live again, in {commit:.10}"
        ))
    }

    fn clock_skew(&self) -> Option<String> {
        self.state.earliest_future.map(|at| {
            format!(
                "a receipt is dated {}, in the future, and does not count",
                self.show(at)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::rules::examples::{SITE, at, channel, journal};

    #[test]
    fn each_reason_is_given_when_the_manual_says() {
        #[rustfmt::skip]
        let table = [
            // Config                             Journal                            Reasons at noon
            ("schedule = '0 6 * * *'",            "06:10 success",                   ""),
            ("schedule = '0 6 * * *'",            "05:50 success",                   "missed"),
            ("max_age = '2h'",                    "09:59 success",                   "missed"),
            ("retry.max_runs = 1",                "01:00 run failure",               "blocked failed"),
            ("retry.max_per_day = 1",             "01:00 run success",               "over_budget"),
            ("",                                  "01:00 success, 02:00 failure",    "failed"),
            ("failures = 2",                      "01:00 success, 02:00 failure",    ""),
            ("",                                  "10:00 started",                   "stuck"),
            ("",                                  "11:30 started",                   ""),
            ("warn_after = '10m'",                "11:30 started",                   "slow"),
            ("",                                  "12:06 success",                   "clock_skew"),
        ];
        for (config, events, reasons) in table {
            let state = State::of(&journal(events), at("12:00"));
            let verdict = judge(
                &SITE.into(),
                &channel(config),
                &state,
                &Observations::default(),
                at("12:00"),
            );
            assert_eq!(join(&verdict.reasons, " "), reasons, "{config} | {events}");
        }
    }
}
