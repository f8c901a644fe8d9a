//! One list of all that has happened: deploys, failures, guards and incidents.

mod entry;

use std::collections::{BTreeMap, VecDeque};
use std::ops::{ControlFlow, RangeInclusive};

use foldhash::HashMap;

pub use self::entry::{Happening, TimelineEntry};
use self::entry::{of_event, of_receipt};
use crate::config::{Channel, Config};
use crate::deploy::graph::ChannelGraph;
use crate::error::Result;
use crate::ledger::state::{Deployed, PerTarget, Reading};
use crate::ledger::{Filter, ResultList, Snapshot, Stored};
use crate::model::{ChannelName, RecordId, Subject};
use crate::time::Instant;
use crate::workspace::Workspace;
use crate::workspace::rules::subjects;

/// How many receipts are put in order at a time. Only so many entries are in memory.
const BATCH: usize = 256;

/// A receiver of entries, which may say to stop.
pub type EntrySink<'a> = &'a mut dyn FnMut(TimelineEntry) -> Result<ControlFlow<()>>;

/// Visits the events in `dates`, oldest first, on one channel or on all. Events about the whole repository are always
/// included.
pub fn timeline(
    workspace: &Workspace,
    only: Option<&ChannelName>,
    dates: RangeInclusive<Instant>,
    visit: EntrySink<'_>,
) -> Result<()> {
    let (config, snapshot) = workspace.read_for_verdict()?;
    let state = snapshot.state()?;
    if let Some(name) = only {
        subjects::require_known(&config, state, name)?;
    }
    tell(workspace, &config, &snapshot, only, dates, visit)
}

/// The entries of the last `receipts` receipts since `since`, and of the time that those span.
pub(super) fn latest(
    workspace: &Workspace,
    snapshot: &Snapshot,
    since: Instant,
    receipts: usize,
) -> Result<Vec<TimelineEntry>> {
    let mut dates = Vec::new();
    let filter = Filter {
        channel: None,
        status: None,
        dates: since..=Instant::MAX,
        limit: Some(receipts),
    };
    snapshot.list(&filter, |stored| {
        dates.push(stored.record.at);
        Ok(ControlFlow::Continue(()))
    })?;
    let start = if dates.len() == receipts {
        dates[0]
    } else {
        since
    };
    let mut entries = Vec::new();
    tell(
        workspace,
        workspace.policy().rules(),
        snapshot,
        None,
        start..=Instant::MAX,
        &mut |entry| {
            entries.push(entry);
            Ok(ControlFlow::Continue(()))
        },
    )?;
    Ok(entries)
}

fn tell(
    workspace: &Workspace,
    config: &Config,
    snapshot: &Snapshot,
    only: Option<&ChannelName>,
    dates: RangeInclusive<Instant>,
    visit: EntrySink<'_>,
) -> Result<()> {
    let state = snapshot.known_state();
    let wanted = only.map(|name| Subject::Channel(state.name_now(name).clone()));
    let mut events = VecDeque::new();
    for mut entry in snapshot.events(&dates)?.iter().filter_map(of_event) {
        entry.subject = entry.subject.map(|subject| state.subject_now(&subject));
        if wanted.is_none() || entry.subject.is_none() || entry.subject == wanted {
            events.push_back(entry);
        }
    }
    let mut sequencer = Sequencer {
        workspace,
        config,
        snapshot,
        events,
        channels: BTreeMap::new(),
        waiting: HashMap::default(),
        may_fetch: true,
    };
    let mut is_stopped = false;
    let mut latest = Instant::default();
    let filter = Filter {
        channel: only.cloned(),
        status: None,
        dates,
        limit: None,
    };
    snapshot.list(&filter, |stored| {
        // A batch never ends amid the receipts of one instant, which may be the parts of one result.
        if sequencer.waiting.len() >= BATCH && stored.record.at > latest {
            is_stopped = sequencer.tell_before(stored.record.at, visit)?.is_break();
        }
        latest = stored.record.at;
        sequencer.add(&stored);
        Ok(if is_stopped {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    })?;
    if !is_stopped {
        let _ = sequencer.tell_before(Instant::MAX, visit)?;
    }
    Ok(())
}

/// Puts entries in the order in which they were live, and says what each deploy added and took away.
struct Sequencer<'a> {
    workspace: &'a Workspace,
    config: &'a Config,
    snapshot: &'a Snapshot,
    /// The entries that are not of receipts and have not been told, oldest first.
    events: VecDeque<TimelineEntry>,
    channels: BTreeMap<ChannelName, ChannelProgress>,
    /// The entries of the receipts that have not been told.
    waiting: HashMap<RecordId, TimelineEntry>,
    /// Only the first lookup may fetch: one fetch covers most of a history, and missing commits must not cost a fetch each.
    may_fetch: bool,
}

/// How far one channel's part has been told.
#[derive(Default)]
struct ChannelProgress {
    results: ResultList,
    /// What had been deployed by the last result that was told.
    deployments: Option<PerTarget<Deployed>>,
}

impl Sequencer<'_> {
    fn add(&mut self, stored: &Stored) {
        let Some(receipt) = stored.record.receipt().filter(|it| it.work.post.is_none()) else {
            return;
        };
        let story = self.channels.entry(receipt.channel.clone()).or_default();
        if let Reading::Start | Reading::Result =
            story.results.push(self.snapshot, &stored.record, receipt)
        {
            let is_job = self
                .config
                .channels
                .get(&receipt.channel)
                .is_some_and(Channel::is_job);
            self.waiting
                .extend(of_receipt(stored, receipt, is_job).map(|entry| (entry.id, entry)));
        }
    }

    /// Tells the entries whose places are before `end`. Every receipt that is dated earlier must have been added.
    fn tell_before(&mut self, end: Instant, visit: EntrySink<'_>) -> Result<ControlFlow<()>> {
        let mut channels = std::mem::take(&mut self.channels);
        for (name, story) in &mut channels {
            self.describe(name, story, end);
        }
        let is_later = |entry: &TimelineEntry| match &entry.subject {
            Some(Subject::Channel(name)) => channels[name].results.has(entry.id),
            _ => false,
        };
        let mut ready = Vec::from_iter(
            self.waiting
                .extract_if(|_, entry| !is_later(entry))
                .map(|(_, entry)| entry),
        );
        self.channels = channels;
        ready.extend(
            self.events
                .drain(..self.events.partition_point(|entry| entry.at < end)),
        );
        ready.sort_by_key(|entry| (entry.placed_at, entry.seq, entry.id));
        for entry in ready {
            if visit(entry)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Gives the entries of one channel's results before `end` their places and their commits.
    fn describe(&mut self, name: &ChannelName, story: &mut ChannelProgress, end: Instant) {
        let outcomes = story.results.take_before(end);
        let Some(first) = outcomes.first() else {
            return;
        };
        let remembered = &self.snapshot.known_state().channel(name).deployments;
        let deployments = story
            .deployments
            .get_or_insert_with(|| remembered.before(first.placed_at()));
        let channel = self.config.channel(name);
        let mut graph = ChannelGraph::new(self.workspace.commits(), &channel);
        for outcome in &outcomes {
            let target = outcome.touched.first().map(String::as_str);
            let live = deployments
                .of(target)
                .current()
                .and_then(|it| graph.commit_of(it))
                .map(String::from);
            deployments.add(outcome, 2);
            let Some(entry) = self.waiting.get_mut(&outcome.key.1) else {
                continue;
            };
            entry.placed_at = outcome.placed_at();
            let (Happening::Deploy | Happening::Rollback, Some(commit)) =
                (entry.kind, graph.commit_of(&outcome.deployment))
            else {
                continue;
            };
            if !std::mem::take(&mut self.may_fetch) {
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
}
