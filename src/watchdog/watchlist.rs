//! Reading what a check looks at, and gathering the verdicts on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::newer::{self, RemoteTip};
use super::observing::Observed;
use super::probing::Probed;
use super::rules::outages;
use super::{backlog, briefing};
use crate::config::{Config, Queue};
use crate::deploy::graph::ChannelGraph;
use crate::deploy::rules::releases::holds;
use crate::error::Result;
use crate::ledger::policy::{Effective, Purpose};
use crate::ledger::{Snapshot, Transaction};
use crate::model::{Body, ChannelName, Level, QueueName, Reason, SiteCheck, Subject};
use crate::queue::{self, Document, Store};
use crate::watchdog::rules::channel_verdict::{self, Observations};
use crate::watchdog::rules::watching::{self, Selection};
use crate::watchdog::rules::{Recovery, Verdict};
use crate::workspace::Workspace;
use crate::workspace::commits::Commits;

/// The inputs of a check. The remote, the sites and the queues are read beforehand, outside the journal's lock.
pub(crate) struct Watchlist<'a> {
    workspace: &'a Workspace,
    selection: Selection<'a>,
    /// The rules that the queues were read by.
    pub config: Arc<Config>,
    pub queues: BTreeMap<QueueName, Result<Document>>,
    /// The revision that each queue was read at, unless that was the worktree.
    pub revisions: BTreeMap<QueueName, String>,
    tip: Option<RemoteTip>,
    probed: Probed,
    observed: Observed,
    /// One note for each file whose newer version on the remote was used.
    pub notes: Vec<String>,
}

impl<'a> Watchlist<'a> {
    /// Syncs, and reads the config and the queues, each from wherever it is newest.
    pub(crate) fn load(workspace: &'a Workspace, selection: Selection<'a>) -> Result<Self> {
        let config = workspace.config(Purpose::Verdict)?;
        let (tip, note) = newer::catch_up(workspace)?;
        let notes = Vec::from_iter(note);
        let mut watchlist = Self {
            workspace,
            selection,
            config,
            queues: BTreeMap::new(),
            revisions: BTreeMap::new(),
            tip,
            probed: Probed::default(),
            observed: Observed::default(),
            notes,
        };
        watchlist.read_queues(workspace.config(Purpose::Verdict)?);
        if watchlist
            .config
            .channels
            .values()
            .any(|channel| channel.max_behind.is_some())
        {
            workspace.commits().remote_branches();
        }
        Ok(watchlist)
    }

    /// The config on the remote's default branch.
    pub(super) fn remote_config(&self) -> Option<Config> {
        self.tip.as_ref()?.config(self.workspace)
    }

    /// Requests the pages that the config asks a check to observe or to probe.
    pub(super) fn probe(&mut self) -> Result<()> {
        self.observed = Observed::look(self.workspace, self.selection)?;
        self.probed = Probed::run(self.workspace, self.selection)?;
        Ok(())
    }

    /// Records the news from those pages: a platform's deploys, and which sites have begun or ceased to fail.
    pub(super) fn record_sites(
        &self,
        transaction: &mut Transaction,
        config: &Config,
        commits: Commits<'_>,
    ) -> Result<()> {
        self.observed.record(transaction, config, commits)?;
        for (name, channel) in &config.channels {
            let known = &transaction.state()?.channel(name).outages;
            if let Some(result) = self.site(transaction, name)
                && let Some(finding) = outages::news(channel, known, result.is_ok())
            {
                transaction.add(Body::Probed(SiteCheck {
                    channel: name.clone(),
                    finding,
                }))?;
            }
        }
        Ok(())
    }

    /// Whether a channel's site has passed, or why it failed; `None` if it was not requested.
    fn site(&self, snapshot: &Snapshot, name: &ChannelName) -> Option<outages::SiteResult> {
        self.observed.verdict(name, self.probed.of(snapshot, name))
    }

    fn read_queues(&mut self, config: Arc<Config>) {
        self.queues.clear();
        for (name, queue) in config
            .queues
            .iter()
            .filter(|(name, _)| self.selection.has(name))
        {
            let (newer, note) = self
                .tip
                .as_ref()
                .and_then(|tip| tip.of_queue(self.workspace, queue))
                .unzip();
            self.notes
                .extend(note.filter(|note| !self.notes.contains(note)));
            let queue = Queue {
                watch_rev: newer.map(|id| id.to_string()).or(queue.watch_rev.clone()),
                ..queue.clone()
            };
            self.revisions.extend(
                queue
                    .watch_rev
                    .clone()
                    .map(|revision| (name.clone(), revision)),
            );
            self.queues.insert(
                name.clone(),
                Store::watched(&self.workspace.repo, &queue, config.root.as_deref()),
            );
        }
        self.config = config;
    }

    /// A verdict on each subject, by the rules of `policy`.
    pub(crate) fn judge(
        &mut self,
        snapshot: &Snapshot,
        policy: &Effective,
        commits: Commits<'_>,
    ) -> Result<Vec<Verdict>> {
        if !Arc::ptr_eq(&self.config, policy.rules()) {
            self.read_queues(policy.rules().clone());
        }
        let state = snapshot.state()?;
        let now = snapshot.now;
        let mut verdicts = Vec::new();
        for (name, channel) in &self.selection.channels(
            &self.config,
            state,
            &|| self.workspace.config_committed_at(),
            now,
        )? {
            let deployments = &state.channel(name).deployments;
            let graph = ChannelGraph::new(commits, channel);
            let observations = Observations {
                revival: holds::revived_unawares(deployments, &channel.targets, &graph)
                    .map(String::from),
                undeployed: backlog::of_channel(commits, &self.config, state, name, channel),
                probes: self.site(snapshot, name),
            };
            let mut verdict = channel_verdict::judge(name, channel, state, &observations, now);
            // A miss under `--max-age` is the caller's own rule, and ends with it.
            if self.selection.max_age.is_some() {
                verdict.recovery.successes = None;
            }
            if verdict.status.level().is_some() {
                let briefing = briefing::brief(self.workspace, snapshot, name, channel, &verdict);
                verdict.details = Some(Box::new(briefing));
            }
            verdicts.push(verdict);
        }
        // A queue that gets no verdict cannot resolve its incident.
        for (name, document) in self
            .queues
            .iter()
            .filter(|(name, _)| policy.can_judge(name))
        {
            verdicts.push(self.judge_queue(snapshot, name, &self.config.queues[name], document)?);
        }
        let damage = snapshot
            .damage()
            .map(|damage| (damage.lines, damage.first_line));
        verdicts.extend(
            self.selection
                .upkeep(state, damage, policy.breach.as_deref())
                .into_iter()
                // A clone that cannot read the remote's config cannot know that it is fixed, so it gives no ok verdict
                // on the config.
                .filter(|it| {
                    it.subject != Subject::Config
                        || !it.reasons.is_empty()
                        || self.workspace.ledger.doubts().is_empty()
                }),
        );
        Ok(verdicts
            .into_iter()
            .map(|verdict| watching::conclude(verdict, &self.config, state, now))
            .collect())
    }

    fn judge_queue(
        &self,
        snapshot: &Snapshot,
        name: &QueueName,
        queue: &Queue,
        document: &Result<Document>,
    ) -> Result<Verdict> {
        let subject = Subject::Queue(name.clone());
        let verdict = match document {
            Ok(document) => {
                let loaded = queue::open(self.workspace, snapshot, name, queue, document)?;
                Verdict::of_queue(
                    subject,
                    &queue::lag(
                        self.workspace,
                        snapshot,
                        name,
                        &loaded.state(queue),
                        self.revisions.get(name).map(String::as_str),
                    )?,
                )
            }
            // An unreadable queue is an alert: nothing can be posted from it, which is worse than a bad row.
            Err(error) => {
                Verdict::of_one(subject, Reason::Unreadable, Level::Alert, error.to_string())
            }
        };
        let last_success_at = snapshot
            .known_state()
            .channel(&name.channel())
            .successes
            .last();
        Ok(Verdict {
            last_success_at,
            recovery: Recovery {
                resolve_after: queue.resolve_after.unwrap_or_default(),
                ..verdict.recovery
            },
            ..verdict
        })
    }
}
