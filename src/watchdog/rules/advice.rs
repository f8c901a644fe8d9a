//! Whether to redeploy a channel that is in trouble. A needless rerun deploys twice.

use super::offset::Offset;
use crate::config::Channel;
use crate::deploy::rules::{RetryState, RetryStatus, failing, last_failure};
use crate::error::Refusal;
use crate::ledger::state::{ChannelState, Deployed, LastResult};
use crate::model::{Cause, Reason, Status};
use crate::sys::text::shell_word;
use crate::time::{Instant, Span};
use crate::workspace::rules::Need;

/// One sentence that says whether to redeploy, with the command to type. `reasons` are the verdict's.
pub fn for_channel(
    name: &str,
    channel: &Channel,
    state: &ChannelState,
    statuses: &[RetryStatus],
    reasons: &[Reason],
    has_remote: bool,
    now: Instant,
) -> String {
    let case = Case {
        channel,
        state,
        statuses,
        reasons,
        has_remote,
        now,
        flag: format!("--channel {}", shell_word(name)),
    };
    case.against_redeploying()
        .or_else(|| case.when_nothing_is_owed())
        .unwrap_or_else(|| case.how_to_redeploy())
}

struct Case<'a> {
    channel: &'a Channel,
    state: &'a ChannelState,
    statuses: &'a [RetryStatus],
    reasons: &'a [Reason],
    has_remote: bool,
    now: Instant,
    /// The flag that names the channel in a command.
    flag: String,
}

impl Case<'_> {
    /// The advice if a redeploy would be refused, do harm or not help.
    fn against_redeploying(&self) -> Option<String> {
        let flag = &self.flag;
        let command = self.channel.command_to_fill_in();
        let redeploy = self.verb();
        let is_job = self.channel.is_job();
        let refusal = |name| self.statuses.iter().find_map(|status| status.refusal(name));
        let advice = if let Some(frozen) = refusal(Refusal::Frozen) {
            format!("Do not {redeploy}: {frozen}.")
        } else if refusal(Refusal::Running).is_some() {
            format!("Do not {redeploy}: a run is going now.")
        } else if let Some(run) = &self.state.unfinished {
            let run = shell_word(run);
            if is_job {
                format!("Find out why it stopped. See: kittyclaw log {run}")
            } else {
                format!(
                    "Look before you redeploy: it may have deployed. See: kittyclaw receipt audit {run}"
                )
            }
        } else if self.channel.observe.is_some()
            && (self.reasons.contains(&Reason::BadCommit)
                || self.any_target(|it| it.live_return().is_some()))
        {
            "Revert what was rolled back, or commit a fix with a `Fixes:` trailer, since the platform deploys it with each push.".into()
        } else if self.reasons.contains(&Reason::BadCommit)
            || self.any_target(|it| it.failed_rollback().is_some())
        {
            format!("Look at the site, then roll back again: kittyclaw rollback {flag}{command}")
        } else if self.any_target(|it| it.live_return().is_some()) {
            format!(
                "Do not redeploy what was rolled back. Revert it, or commit a fix with a `Fixes:` trailer, then: kittyclaw run {flag}{command}"
            )
        } else if !is_job
            && self
                .last_result()
                .is_some_and(|last| last.cause == Some(Cause::ProbeFailed))
        {
            "Look at the site before you redeploy: the work was done, and only a probe failed."
                .into()
        } else if refusal(Refusal::OverBudget).is_some() {
            format!("Do not {redeploy}: find out what has made so many attempts.")
        } else if self.reasons.contains(&Reason::Blocked) && refusal(Refusal::Blocked).is_some() {
            format!("Mend the cause, then allow a {redeploy}: kittyclaw retry reset {flag}")
        } else if let Some((status, wait)) = self.backoff()
            && status.armed
        {
            format!("Do not {redeploy}: a retry starts in {wait}.")
        } else {
            return None;
        };
        Some(advice)
    }

    /// The advice if no success is due and nothing has failed, so that the trouble is of another kind.
    fn when_nothing_is_owed(&self) -> Option<String> {
        let is_due = Need::current(self.channel, self.now)
            .is_some_and(|need| !need.is_met(self.state, &self.channel.targets));
        if is_due
            || self
                .last_result()
                .is_some_and(|last| last.status == Status::Failure)
        {
            return None;
        }
        let flag = &self.flag;
        let advice = if self.reasons.contains(&Reason::Down) {
            "Look at the site: its last deploy succeeded, but it fails its checks now.".into()
        } else if !self.reasons.contains(&Reason::Behind) {
            format!("No {} is needed.", self.verb())
        } else if self.channel.command.is_empty() {
            "Deploy what is waiting.".into()
        } else if let Some(upstream) = &self.channel.requires {
            format!(
                "Promote what is waiting: kittyclaw run {flag} --from {}",
                shell_word(upstream)
            )
        } else {
            // Without a pull, a checkout that is behind would deploy its old commit again.
            let pull = if self.has_remote { " --pull" } else { "" };
            format!("Deploy what is waiting: kittyclaw run {flag}{pull}")
        };
        Some(advice)
    }

    fn how_to_redeploy(&self) -> String {
        let redeploy = self.verb();
        let capital = if self.channel.is_job() {
            "Rerun"
        } else {
            "Redeploy"
        };
        let refused = self
            .statuses
            .iter()
            .find(|it| it.state == RetryState::Refused);
        let when = self
            .backoff()
            .map(|(_, wait)| format!(" in {wait}"))
            .unwrap_or_default();
        if let Some(refusal) = refused.and_then(|it| it.refusals.first()) {
            let hint = refusal
                .hint
                .as_ref()
                .map(|hint| format!("; {hint}"))
                .unwrap_or_default();
            format!("A {redeploy} would be refused: {refusal}{hint}.")
        } else if !self.channel.command.is_empty() {
            format!(
                "{capital}{when}: kittyclaw run {}{}",
                self.flag,
                self.target_flags()
            )
        } else if self.last_result().is_none() {
            format!(
                "Before you {redeploy}, see that the script is followed by: kittyclaw receipt write --exit-code $?"
            )
        } else {
            format!("{capital}{when}.")
        }
    }

    /// The flags that leave the other targets alone, where only some have failed and nothing else is due.
    fn target_flags(&self) -> String {
        let targets = &self.channel.targets;
        let failed = Vec::from_iter(
            failing(self.channel, self.state)
                .into_iter()
                .filter_map(|(target, _)| target),
        );
        let due = Need::current(self.channel, self.now)
            .map(|need| need.lacking(self.state, targets))
            .unwrap_or_default();
        if failed.len() >= targets.len() || due.iter().any(|target| !failed.contains(target)) {
            return String::new();
        }
        failed
            .iter()
            .map(|target| format!(" --target {}", shell_word(target)))
            .collect()
    }

    fn verb(&self) -> &'static str {
        if self.channel.is_job() {
            "rerun"
        } else {
            "redeploy"
        }
    }

    /// The failure that no success has superseded, or else the latest result.
    fn last_result(&self) -> Option<LastResult> {
        last_failure(self.channel, self.state)
            .map(|(last, _)| last)
            .or(self.state.results.last)
    }

    /// A status whose next attempt must wait, and for how long.
    fn backoff(&self) -> Option<(&RetryStatus, Span)> {
        self.statuses.iter().find_map(|status| {
            let until = status.available_at.filter(|at| *at > self.now)?;
            Some((status, until - self.now))
        })
    }

    fn any_target(&self, test: fn(&Deployed) -> bool) -> bool {
        let targets = self.state.deployments.each(&self.channel.targets);
        self.channel.guards_releases() && targets.iter().any(|(_, deployed)| test(deployed))
    }
}

/// Says how to leave the default rule, which suits few channels, and then the `usual` advice.
pub fn for_default_rule(name: &str, usual: &str) -> String {
    format!(
        "If it is not due daily, give [channel.{name}] a rule or `watch = false`. {}",
        otherwise(usual)
    )
}

/// Says that a channel's work is done regularly, but not when its schedule says, and then the `usual` advice.
pub fn for_offset(channel: &Channel, offset: Offset, usual: &str) -> String {
    let when = match offset {
        Offset::Early(distance) => format!("{distance} before"),
        Offset::Late(distance) => format!("{distance} after"),
    };
    format!(
        "Its successes keep coming {when} their slots: if its crontab is not in {}, set `timezone`. {}",
        channel.zone.name(),
        otherwise(usual)
    )
}

fn otherwise(sentence: &str) -> String {
    let mut letters = sentence.chars();
    let first = letters.next().unwrap_or_default().to_ascii_lowercase();
    format!("Otherwise, {first}{}", letters.as_str())
}
