//! Gathering the history that the report shows.

use super::status::{self, Overview, QueueView};
use super::timeline::{self, TimelineEntry};
use crate::deploy::live;
use crate::deploy::rules::deploys::Ended;
use crate::error::Result;
use crate::ledger::Snapshot;
use crate::queue::past::history::{self, HistoryRequest, LagHistory};
use crate::queue::posts;
use crate::time::{Date, Instant};
use crate::watchdog::history::{Period, slots_of};
use crate::watchdog::rules::Slot;
use crate::watchdog::rules::incidents::IncidentHistory;
use crate::watchdog::{briefing, incident};
use crate::workspace::Workspace;

/// The number of most recent receipts that the report's timeline covers.
const RECENT_RECEIPTS: usize = 60;

/// A repository's current status and its history.
pub struct Report {
    pub title: String,
    pub overview: Overview,
    /// The history of each of the overview's channels.
    pub channels: Vec<ChannelPast>,
    /// The lag history of each of the overview's queues.
    pub queues: Vec<LagHistory>,
    pub stories: Vec<IncidentHistory>,
    /// The latest part of the timeline, oldest first.
    pub timeline: Vec<TimelineEntry>,
}

/// What a channel did in the report's period.
pub struct ChannelPast {
    pub slots: Vec<Slot>,
    /// The channel's successes and failures, oldest first.
    pub ends: Vec<Ended>,
    /// The output shared by the channel's last result, if that was a failure.
    pub output: Option<String>,
    /// The author of the channel's last result.
    pub by: Option<crate::model::Author>,
}

/// Gathers everything that has happened since `since`. `progress` is called for each commit examined.
pub fn report(workspace: &Workspace, since: Instant, progress: impl Fn()) -> Result<Report> {
    let (overview, snapshot) = status::gather(workspace, None)?;
    let periods = overview.channels.iter().map(|view| Period {
        name: &view.name,
        channel: &view.config,
        since,
    });
    let names: Vec<_> = overview.channels.iter().map(|view| &view.name).collect();
    let slots = slots_of(&snapshot, &Vec::from_iter(periods), true)?;
    let ends = live::results(&snapshot, &names, since)?;
    let channels = overview
        .channels
        .iter()
        .zip(slots)
        .zip(ends)
        .map(|((view, slots), ends)| channel_past(&snapshot, view, slots, ends));
    let queues = overview
        .queues
        .iter()
        .map(|view| lag_history(workspace, &snapshot, view, since, &progress));
    let mut stories = incident::stories(&snapshot)?;
    stories.retain(|story| story.incident.resolved_at.is_none_or(|at| at >= since));
    Ok(Report {
        title: workspace.name(),
        channels: channels.collect(),
        queues: queues.collect::<Result<_>>()?,
        stories,
        timeline: timeline::latest(workspace, &snapshot, since, RECENT_RECEIPTS)?,
        overview,
    })
}

fn channel_past(
    snapshot: &Snapshot,
    super::status::ChannelView { name, config, .. }: &super::status::ChannelView,
    slots: Vec<Slot>,
    ends: Vec<Ended>,
) -> ChannelPast {
    let last = snapshot.known_state().channel(name).results.last;
    ChannelPast {
        slots,
        ends,
        output: briefing::last_failure(snapshot, name, config)
            .and_then(|(failure, _)| failure.observed.output),
        by: last
            .and_then(|last| snapshot.record_at(last.place))
            .map(|stored| stored.author())
            .filter(|by| by.actor.is_some()),
    }
}

fn lag_history(
    workspace: &Workspace,
    snapshot: &Snapshot,
    view: &QueueView,
    since: Instant,
    progress: impl Fn(),
) -> Result<LagHistory> {
    let queue = &view.config;
    let Some(tip) = workspace
        .repo
        .find(queue.watch_rev.as_deref().unwrap_or("HEAD"))?
    else {
        return Ok(LagHistory::default());
    };
    let dates = since.in_zone(queue.zone).date()..=Date::MAX;
    let request = HistoryRequest {
        sent: &posts::all_posted(workspace, snapshot, &view.name, queue)?,
        tip,
        dates,
        every_commit: false,
        now: workspace.now(),
    };
    history::history(&workspace.repo, queue, &request, progress)
}
