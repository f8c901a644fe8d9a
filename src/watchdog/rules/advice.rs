//! Whether to redeploy a channel that is in trouble. A needless rerun deploys twice.

use super::offset::Offset;
use crate::config::Channel;
use crate::deploy::rules::{RetryState, RetryStatus};
use crate::error::Refusal;
use crate::ledger::state::{ChannelState, Deployed};
use crate::model::{Cause, Reason, Status};
use crate::sys::text::shell_word;
use crate::time::Instant;
use crate::workspace::rules::Need;

/// One sentence that says whether to redeploy, with the command to type. `reasons` are the verdict's.
pub fn for_channel(
    name: &str,
    channel: &Channel,
    state: &ChannelState,
    standings: &[RetryStatus],
    reasons: &[Reason],
    has_remote: bool,
    now: Instant,
) -> String {
    let (redeploy, capital) = if channel.is_job() {
        ("rerun", "Rerun")
    } else {
        ("redeploy", "Redeploy")
    };
    let deployed = state.deployments.each(&channel.targets);
    let is_any = |test: fn(&Deployed) -> bool| {
        channel.guards_releases() && deployed.iter().any(|(_, it)| test(it))
    };
    let flag = format!("--channel {}", shell_word(name));
    let refusal = |name| standings.iter().find_map(|status| status.refusal(name));
    let waiting = standings.iter().find_map(|standing| {
        Some((
            standing.armed,
            standing.available_at.filter(|at| *at > now)? - now,
        ))
    });
    let last = crate::deploy::rules::last_failure(channel, state)
        .map(|(last, _)| last)
        .or(state.results.last);
    let failed = Vec::from_iter(
        crate::deploy::rules::failing(channel, state)
            .into_iter()
            .filter_map(|(target, _)| target),
    );
    let need = Need::current(channel, now);
    // Without a pull, a checkout that is behind would deploy its old commit again.
    let pull = if has_remote { " --pull" } else { "" };
    if let Some(frozen) = refusal(Refusal::Frozen) {
        format!("Do not {redeploy}: {frozen}.")
    } else if refusal(Refusal::Running).is_some() {
        format!("Do not {redeploy}: a run is going now.")
    } else if let Some(run) = state.unfinished.as_ref().filter(|_| channel.is_job()) {
        format!(
            "Find out why it stopped. See: kittyclaw log {}",
            shell_word(run)
        )
    } else if let Some(run) = &state.unfinished {
        format!(
            "Look before you redeploy: it may have deployed. See: kittyclaw receipt audit {}",
            shell_word(run)
        )
    } else if is_any(|it| {
        it.failed_rollback().is_some() || it.current().is_some_and(|live| live.is_revival)
    }) {
        format!("Look at the site, then roll back again: kittyclaw rollback {flag}")
    } else if is_any(|it| it.live_return().is_some()) {
        format!(
            "Do not redeploy what was rolled back. Revert it, or commit a fix with a `Fixes:` trailer, then: kittyclaw run {flag}"
        )
    } else if !channel.is_job() && last.is_some_and(|last| last.cause == Some(Cause::ProbeFailed)) {
        "Look at the site before you redeploy: the work was done, and only a probe failed.".into()
    } else if refusal(Refusal::OverBudget).is_some() {
        format!("Do not {redeploy}: find out what has made so many attempts.")
    } else if reasons.contains(&Reason::Blocked) && refusal(Refusal::Blocked).is_some() {
        format!("Mend the cause, then allow a {redeploy}: kittyclaw retry reset {flag}")
    } else if let Some((true, wait)) = waiting {
        format!("Do not {redeploy}: a retry starts in {wait}.")
    } else if need.is_none_or(|need| need.is_met(state, &channel.targets))
        && last.is_none_or(|last| last.status != Status::Failure)
    {
        match (reasons.contains(&Reason::Behind), &channel.requires) {
            _ if reasons.contains(&Reason::Down) => {
                "Look at the site: its last deploy succeeded, but its probes fail now.".into()
            }
            (false, _) => format!("No {redeploy} is needed."),
            (true, _) if channel.command.is_empty() => "Deploy what is waiting.".into(),
            (true, None) => format!("Deploy what is waiting: kittyclaw run {flag}{pull}"),
            (true, Some(upstream)) => format!(
                "Promote what is waiting: kittyclaw run {flag} --from {}",
                shell_word(upstream)
            ),
        }
    } else if let Some(refused) = standings
        .iter()
        .find(|it| it.state == RetryState::Refused)
        .and_then(|it| it.refusals.first())
    {
        let hint = refused.hint.as_ref().map(|hint| format!("; {hint}"));
        format!(
            "A {redeploy} would be refused: {refused}{}.",
            hint.unwrap_or_default()
        )
    } else if !channel.command.is_empty() {
        // Where only some targets have failed and nothing else is due, the others are left alone.
        let is_partial = failed.len() < channel.targets.len()
            && need.is_none_or(|need| {
                need.lacking(state, &channel.targets)
                    .iter()
                    .all(|it| failed.contains(it))
            });
        let targets = String::from_iter(
            failed
                .iter()
                .filter(|_| is_partial)
                .map(|target| format!(" --target {}", shell_word(target))),
        );
        format!(
            "{capital}{}: kittyclaw run {flag}{targets}",
            waiting
                .map(|(_, wait)| format!(" in {wait}"))
                .unwrap_or_default()
        )
    } else if last.is_none() {
        format!("Before you {redeploy}, see that the script ends with: kittyclaw receipt write")
    } else {
        format!("{capital}.")
    }
}

/// A sentence on how to leave the default rule, which suits few channels.
pub fn for_default_rule(name: &str) -> String {
    format!("If it is not due daily, give [channel.{name}] a rule or `watch = false`.")
}

/// A sentence for a channel whose work is done regularly, but not when its schedule says.
pub fn for_offset(channel: &Channel, offset: Offset) -> String {
    let (distance, side) = match offset {
        Offset::Early(distance) => (distance, "before"),
        Offset::Late(distance) => (distance, "after"),
    };
    format!(
        "Its successes keep coming {distance} {side} their slots: if its crontab is not in {}, set `timezone`.",
        channel.zone.name()
    )
}
