//! One list of all that has happened: deploys, failures, guards and incidents.

use crate::ledger::ResultList;
use crate::ledger::state::Outcome;
use crate::ledger::state::Reading;
use std::collections::BTreeMap;
use std::ops::{ControlFlow, RangeInclusive};

use serde::Serialize;

use crate::config::Channel;
use crate::config::Config;
use crate::deploy::graph::ChannelGraph;
use crate::error::Result;
use crate::ledger::{Filter, Snapshot, Stored};
use crate::model::{
    Author, Body, ChannelName, IncidentEvent, Receipt, RecordId, RetryEvent, SealChange, Status,
    Subject,
};
use crate::sys::text::join;
use crate::time::{Instant, UTC};
use crate::workspace::Workspace;
use crate::workspace::rules::subjects;
use foldhash::HashMap;

/// One thing that happened.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TimelineEntry {
    pub at: Instant,
    /// The id of the entry's record.
    pub id: RecordId,
    pub kind: Happening,
    /// The entry's subject; `None` if the entry is about the whole repository.
    pub subject: Option<Subject>,
    pub commit: Option<String>,
    pub message: String,
    /// The id and subject of each commit that a deploy brought, or that a rollback took away.
    pub commits: Vec<String>,
    /// The id and subject of each live commit that a deploy took away, although it was no rollback.
    pub removed: Vec<String>,
    #[serde(flatten)]
    pub by: Author,
    #[serde(skip)]
    seq: u64,
    /// The entry's place in the order, which for a deploy under a slow clock is later than `at`.
    #[serde(skip)]
    placed_at: Instant,
}

/// What sort of thing happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Happening {
    Deploy,
    /// A success of a job.
    Job,
    Failure,
    Cancelled,
    Rollback,
    Override,
    Freeze,
    Unfreeze,
    Pause,
    Resume,
    Reset,
    Stop,
    Seal,
    Unseal,
    Incident,
    Acknowledged,
    Resolved,
}

/// The events in `dates`, oldest first, on one channel or on all. Events about the whole repository are always
/// included.
pub fn timeline(
    workspace: &Workspace,
    only: Option<&ChannelName>,
    dates: RangeInclusive<Instant>,
) -> Result<Vec<TimelineEntry>> {
    let (config, snapshot) = workspace.read_for_verdict()?;
    let state = snapshot.state()?;
    only.into_iter()
        .try_for_each(|name| subjects::require_known(&config, state, name))?;
    gather(
        workspace,
        &config,
        &snapshot,
        Filter {
            channel: only.cloned(),
            status: None,
            dates,
            limit: None,
        },
    )
}

/// As [`timeline`], for the receipts that `filter` picks and the time that they span.
pub(super) fn gather(
    workspace: &Workspace,
    config: &Config,
    snapshot: &Snapshot,
    filter: Filter,
) -> Result<Vec<TimelineEntry>> {
    let _shown = workspace.busy("reading the timeline");
    let state = snapshot.known_state();
    let mut results = BTreeMap::<ChannelName, ResultList>::new();
    let mut entries = HashMap::default();
    let mut listed = 0;
    let mut earliest = None;
    snapshot.list(&filter, |stored| {
        listed += 1;
        earliest.get_or_insert(stored.record.at);
        if let Some(receipt) = stored.record.receipt().filter(|it| it.work.post.is_none()) {
            let list = results.entry(receipt.channel.clone()).or_default();
            if let Reading::Start | Reading::Result = list.push(snapshot, &stored.record, receipt) {
                let is_job = config
                    .channels
                    .get(&receipt.channel)
                    .is_some_and(Channel::is_job);
                entries.extend(of_receipt(&stored, receipt, is_job).map(|entry| (entry.id, entry)));
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    // Only the first lookup may fetch: one fetch covers most of a history, and missing commits must not cost a fetch
    // each.
    let mut may_fetch = true;
    for (name, list) in results {
        let outcomes = list.in_order();
        let channel = config.channel(&name);
        let mut graph = ChannelGraph::new(workspace.commits(), &channel);
        let began = outcomes.first().map(Outcome::placed_at).unwrap_or_default();
        let mut deployments = state.channel(&name).deployments.before(began);
        for outcome in &outcomes {
            let target = outcome.touched.first().map(String::as_str);
            let live = deployments
                .of(target)
                .current()
                .and_then(|it| graph.commit_of(it))
                .map(String::from);
            deployments.add(outcome, 2);
            let Some(entry) = entries.get_mut(&outcome.key.1) else {
                continue;
            };
            entry.placed_at = outcome.placed_at();
            let (Happening::Deploy | Happening::Rollback, Some(commit)) =
                (entry.kind, graph.commit_of(&outcome.deployment))
            else {
                continue;
            };
            if !std::mem::take(&mut may_fetch) {
                graph.commits = graph.commits.offline();
            }
            let live = deployments
                .replaced_by(outcome)
                .pop_last()
                .or(live.as_deref());
            if entry.kind == Happening::Rollback {
                entry.commits = graph.removed(commit, live);
            } else {
                entry.commits = graph.added(commit, live);
                if channel.guards_releases() {
                    entry.removed = graph.removed(commit, live);
                }
            }
        }
    }
    let mut all = Vec::from_iter(entries.into_values());
    let start = match earliest {
        Some(earliest) if filter.limit == Some(listed) => earliest,
        _ => *filter.dates.start(),
    };
    let wanted = filter
        .channel
        .map(|name| Subject::Channel(state.name_now(&name).clone()));
    for mut entry in snapshot
        .events(&(start..=*filter.dates.end()))?
        .iter()
        .filter_map(of_event)
    {
        entry.subject = entry.subject.map(|subject| state.subject_now(&subject));
        if wanted.is_none() || entry.subject.is_none() || entry.subject == wanted {
            all.push(entry);
        }
    }
    all.sort_by_key(|entry| (entry.placed_at, entry.seq, entry.id));
    Ok(all)
}

impl TimelineEntry {
    /// An entry whose message joins the non-empty `parts`.
    fn new<const N: usize>(
        stored: &Stored,
        kind: Happening,
        subject: Option<Subject>,
        parts: [Option<String>; N],
    ) -> Self {
        let record = &stored.record;
        let message = join(
            parts.into_iter().flatten().filter(|part| !part.is_empty()),
            "; ",
        );
        Self {
            at: record.at,
            id: record.id,
            kind,
            subject,
            commit: None,
            message,
            commits: Vec::new(),
            removed: Vec::new(),
            by: stored.author(),
            seq: record.seq,
            placed_at: record.at,
        }
    }
}

fn of_receipt(stored: &Stored, receipt: &Receipt, is_job: bool) -> Option<TimelineEntry> {
    let kind = receipt.work.rollback.map(|_| "a rollback".to_owned());
    let overrides = &receipt.work.overrides;
    let (happening, what) = match receipt.status {
        Status::Started if overrides.is_empty() => return None,
        Status::Started => (
            Happening::Override,
            Some(format!("let past {}", join(overrides, ", "))),
        ),
        Status::Success if is_job => (Happening::Job, None),
        Status::Success if receipt.is_step_back() => (Happening::Rollback, None),
        Status::Success => (
            Happening::Deploy,
            receipt.origin.dirty.then(|| "dirty".into()),
        ),
        Status::Failure => (Happening::Failure, kind),
        Status::Cancelled => (Happening::Cancelled, kind),
    };
    let targets = (!receipt.work.targets.is_empty())
        .then(|| format!("for {}", join(receipt.target_names(), ", ")));
    let code = match (receipt.status, receipt.observed.exit_code) {
        (Status::Failure, Some(code)) => Some(format!("exit code {code}")),
        _ => None,
    };
    let entry = TimelineEntry::new(
        stored,
        happening,
        Some(Subject::Channel(receipt.channel.clone())),
        [what, targets, receipt.notes.message.clone().or(code)],
    );
    Some(TimelineEntry {
        commit: if is_job {
            None
        } else {
            receipt.origin.commit.clone()
        },
        ..entry
    })
}

fn of_event(stored: &Stored) -> Option<TimelineEntry> {
    let until = |until: Option<Instant>| until.map(|until| format!("until {}", until.in_zone(UTC)));
    let (kind, subject, parts) = match &stored.record.body {
        Body::Freeze(freeze) => {
            let kind = if freeze.until.is_some() {
                Happening::Freeze
            } else {
                Happening::Unfreeze
            };
            (
                kind,
                freeze.channel.clone().map(Subject::Channel),
                [until(freeze.until), freeze.message.clone()],
            )
        }
        Body::Pause(pause) => (
            if pause.until.is_some() {
                Happening::Pause
            } else {
                Happening::Resume
            },
            Some(pause.subject.clone()),
            [until(pause.until), None],
        ),
        Body::Retry(retry) => {
            let kind = if retry.event == RetryEvent::Reset {
                Happening::Reset
            } else {
                Happening::Stop
            };
            (
                kind,
                Some(Subject::Channel(retry.channel.clone())),
                [retry.subject.as_ref().map(ToString::to_string), None],
            )
        }
        Body::Seal(SealChange::Sealed { .. }) => (Happening::Seal, None, [None, None]),
        Body::Seal(SealChange::Unsealed) => (Happening::Unseal, None, [None, None]),
        Body::Incident(change) => {
            let kind = match change.event {
                IncidentEvent::Opened | IncidentEvent::Updated => Happening::Incident,
                IncidentEvent::Acknowledged => Happening::Acknowledged,
                IncidentEvent::Resolved => Happening::Resolved,
                IncidentEvent::Recovering | IncidentEvent::Relapsed => return None,
            };
            (
                kind,
                Some(change.subject.clone()),
                [Some(join(&change.reasons, ", ")), change.message.clone()],
            )
        }
        _ => return None,
    };
    Some(TimelineEntry::new(stored, kind, subject, parts))
}
