//! Everything that the views show, gathered once.

use serde::Serialize;

pub use super::queue_view::QueueView;
use crate::config::{Cadence, Channel};
use crate::deploy::live::{self, Live};
use crate::deploy::rules::{self, RetryStatus};
use crate::deploy::{log, retry};
use crate::error::Result;
use crate::ledger::state::Incident;
use crate::ledger::{Consistency, Snapshot};
use crate::model::{ChannelName, Subject};
use crate::process::output::last_lines;
use crate::queue::{self};
use crate::time::Instant;
use crate::watchdog::history::{Period, slots_of};
use crate::watchdog::rules::watching::Selection;
use crate::watchdog::rules::{Health, Slot, SlotOutcome, Verdict};
use crate::watchdog::{RecentChecks, Watchlist, briefing};
use crate::workspace::Workspace;
use crate::workspace::rules::{Calendar, next_deadline, subjects};

const RECENT_SLOTS: usize = 14;

/// The current status of a repository.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub status: Health,
    pub checked_at: Instant,
    /// Whether `KITTYCLAW_NOW` gave that time.
    pub clock_replaced: bool,
    pub checks: Vec<Verdict>,
    pub channels: Vec<ChannelView>,
    pub live: Vec<Live>,
    pub freezes: Vec<crate::ledger::state::Frozen>,
    pub sealed: bool,
    pub retries: Vec<RetryStatus>,
    pub queues: Vec<QueueView>,
    pub incidents: Vec<Incident>,
    pub last_watchdog_at: Option<Instant>,
    pub watchdog_stopped: bool,
    /// Warnings about the config or the sync.
    pub warnings: Vec<String>,
    /// One note for each file whose newer version on the remote was used, and one if the worktree is parked.
    pub notes: Vec<String>,
    /// The commit that this worktree is parked at, if it is parked.
    pub parked_at: Option<String>,
    /// A sentence on when the watchdog last ran.
    #[serde(skip)]
    pub watchdog_line: String,
}

/// The current status of one channel.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChannelView {
    pub name: ChannelName,
    pub status: Health,
    pub last_success_at: Option<Instant>,
    pub next_deadline: Option<Instant>,
    pub failures_in_a_row: u32,
    /// The outcomes of the most recent slots, oldest first.
    pub recent_slots: Vec<SlotOutcome>,
    /// Advice on whether to redeploy.
    pub advice: Option<String>,
    /// The last lines of output from the channel's last result, if that was a failure.
    pub output: Option<String>,
    /// The command that prints that failure's full log, if this clone has kept it.
    pub log: Option<String>,
    #[serde(skip)]
    pub config: Channel,
}

/// Judges everything, or `only` one channel or queue, as a check would. It opens no incident and sends nothing.
pub fn overview(workspace: &Workspace, only: Option<&str>) -> Result<Overview> {
    gather(workspace, only).map(|(overview, _)| overview)
}

/// The overview, and the snapshot that it was made from.
pub(super) fn gather(workspace: &Workspace, only: Option<&str>) -> Result<(Overview, Snapshot)> {
    let names = Vec::from_iter(only.map(String::from));
    let selection = Selection {
        only: &names,
        max_age: None,
    };
    let mut watchlist = Watchlist::load(workspace, selection)?;
    let snapshot = workspace.read(Consistency::Local)?;
    let state = snapshot.state()?;
    let now = snapshot.now;
    let policy = workspace.policy();
    if let Some(name) = only {
        subjects::require_known(policy.rules(), state, &name.into())?;
    }
    let checks = watchlist.judge(&snapshot, &policy, workspace.commits())?;
    let health = |subject| {
        checks
            .iter()
            .find(|check| check.subject == subject)
            .map_or(Health::Ok, |check| check.status)
    };

    let mut channels = Vec::new();
    let mut retries = Vec::new();
    let mut queues = Vec::new();
    let watched: Vec<_> = selection
        .channels(
            policy.rules(),
            state,
            &|| workspace.config_committed_at(),
            now,
        )?
        .into_iter()
        .collect();
    let periods = watched.iter().map(|(name, channel)| Period {
        name,
        channel,
        since: recent_start(channel, now),
    });
    let recent = slots_of(&snapshot, &Vec::from_iter(periods), true)?;
    for ((name, config), slots) in watched.into_iter().zip(recent) {
        let statuses = retry::statuses(
            workspace,
            &snapshot,
            &name,
            &config,
            retry::Asker::ThisWorktree,
        );
        let subject = Subject::Channel(name.clone());
        let verdict = checks
            .iter()
            .find(|check| check.subject == subject)
            .expect("each channel that is watched has a verdict");
        channels.push(ChannelView::new(
            workspace, &snapshot, name, config, verdict, &statuses, &slots,
        ));
        retries.extend(statuses);
    }
    for (name, document) in watchlist.queues {
        let queue = &watchlist.config.queues[&name];
        let name = &name;
        let open = |document| queue::open(workspace, &snapshot, name, queue, document);
        let contents = document.ok().map(open).transpose()?;
        let lag = contents.as_ref().map(|it| {
            queue::lag(
                workspace,
                &snapshot,
                name,
                &it.state(queue),
                watchlist.revisions.get(name).map(String::as_str),
            )
        });
        queues.push(QueueView::new(
            name,
            queue,
            health(if policy.can_judge(name) {
                Subject::Queue(name.clone())
            } else {
                Subject::Config
            }),
            contents,
            lag.transpose()?,
        ));
    }

    let names = channels
        .iter()
        .filter(|view| !view.config.is_job())
        .map(|view| view.name.clone())
        .filter(|name| state.channel(name).has_deploys);
    let live = live::of_channels(workspace, policy.rules(), &snapshot, &Vec::from_iter(names))?;
    let recent_checks = RecentChecks::read(workspace);
    let warnings = workspace.doubts();
    let watchdog_stopped =
        recent_checks.is_some_and(|recent_checks| recent_checks.has_stopped(now));
    let at_best = if watchdog_stopped || !warnings.is_empty() {
        Health::Warn
    } else {
        Health::Ok
    };
    let mut notes = watchlist.notes;
    let parking = workspace.repo.parking();
    let parked_at = parking
        .as_ref()
        .and_then(|it| it.commit().ok())
        .map(|id| id.to_string());
    if let Some((parking, commit)) = parking.zip(parked_at.as_ref()) {
        let parked_by = parking
            .channels
            .last()
            .map(|name| (name.as_str(), policy.rules().channel(&name.as_str().into())));
        let parked_by = parked_by.as_ref().map(|(name, channel)| (*name, channel));
        notes.push(crate::deploy::run::parking_note(
            &workspace.repo,
            commit,
            &parking.left,
            parked_by,
        ));
    }
    let is_shown =
        |subject: &Subject| only.is_none() || checks.iter().any(|check| check.subject == *subject);
    let incidents = state
        .incidents
        .open()
        .filter(|incident| is_shown(&incident.subject));
    let freezes = state.freezes.in_force(now).filter(|freeze| {
        freeze
            .channel
            .clone()
            .is_none_or(|name| is_shown(&Subject::Channel(name)))
    });
    let overview = Overview {
        parked_at,
        incidents: incidents.cloned().collect(),
        freezes: freezes.cloned().collect(),
        status: Health::worst(&checks).max(at_best),
        checked_at: now,
        clock_replaced: workspace.clock.machine_time_if_replaced().is_some(),
        checks,
        live,
        sealed: policy.is_sealed,
        channels,
        retries,
        queues,
        last_watchdog_at: recent_checks.map(|recent_checks| recent_checks.last),
        watchdog_stopped,
        warnings,
        notes,
        watchdog_line: super::text::status::watchdog_line(
            recent_checks,
            workspace.ledger.is_shared(),
            now,
        ),
    };
    Ok((overview, snapshot))
}

/// The time of the earliest of a channel's recent slots.
fn recent_start(channel: &Channel, now: Instant) -> Instant {
    let Some(Cadence::Slots { schedule, .. }) = &channel.cadence else {
        return now;
    };
    let slots = std::iter::successors(schedule.at_or_before(now), |slot| schedule.before(*slot));
    slots.take(RECENT_SLOTS).last().unwrap_or(now)
}

impl ChannelView {
    fn new(
        workspace: &Workspace,
        snapshot: &Snapshot,
        name: ChannelName,
        config: Channel,
        verdict: &Verdict,
        statuses: &[RetryStatus],
        slots: &[Slot],
    ) -> Self {
        let status = verdict.status;
        let state = snapshot.known_state().channel(&name);
        let now = snapshot.now;
        let failure = briefing::last_failure(snapshot, &name, &config).map(|(failure, _)| failure);
        let kept = failure
            .as_ref()
            .and_then(|failure| log::of_result(workspace, failure));
        let shared = failure
            .as_ref()
            .and_then(|failure| failure.observed.output.clone());
        Self {
            log: if kept.is_some() {
                failure.as_ref().and_then(briefing::log_command)
            } else {
                None
            },
            output: shared
                .or(kept.map(|output| last_lines(&output, 2048)))
                .filter(|lines| !lines.is_empty()),
            status,
            last_success_at: state.successes.last(),
            next_deadline: next_deadline(
                Calendar::new(&name, &config, snapshot.known_state()),
                state,
                now,
            ),
            failures_in_a_row: rules::last_failure(&config, state)
                .map_or(0, |(_, failures)| failures),
            recent_slots: slots.iter().map(|slot| slot.outcome).collect(),
            advice: status
                .level()
                .map(|_| briefing::advise(workspace, snapshot, &name, &config, statuses, verdict)),
            name,
            config,
        }
    }
}

impl Overview {
    /// The view of the channel that `subject` names; `None` for any other subject.
    pub fn channel(&self, subject: &Subject) -> Option<&ChannelView> {
        self.channels
            .iter()
            .find(|view| matches!(subject, Subject::Channel(name) if *name == view.name))
    }

    /// Each verdict that is not ok, worst first, with what to do about it.
    pub fn troubles(&self) -> Vec<(&Verdict, Option<&str>)> {
        let advice = |subject: &Subject| match subject {
            Subject::Channel(_) => self.channel(subject)?.advice.as_deref(),
            Subject::Queue(name) => self
                .queues
                .iter()
                .find(|view| view.name == *name)?
                .advice
                .as_deref(),
            _ => None,
        };
        let mut troubles: Vec<_> = self
            .checks
            .iter()
            .filter(|check| check.status != Health::Ok)
            .collect();
        troubles.sort_by_key(|check| std::cmp::Reverse(check.status));
        troubles
            .into_iter()
            .map(|check| (check, advice(&check.subject)))
            .collect()
    }
}
