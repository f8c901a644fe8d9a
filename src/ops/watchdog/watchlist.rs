//! Reading what a check looks at, and gathering the verdicts on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{backlog, briefing};
use crate::config::{Config, Queue};
use crate::error::Result;
use crate::ledger::Snapshot;
use crate::model::{Level, QueueName, Reason, Subject};
use crate::ops::Workspace;
use crate::ops::queue::posts;
use crate::policy::{Effective, Purpose};
use crate::queue::{Document, Situation, Store};
use crate::rules::watching::{self, Selection};
use crate::rules::{Verdict, channel_verdict};

/// What a check looks at. The queues are read beforehand, outside the journal's lock.
pub(in crate::ops) struct Watchlist<'a> {
    workspace: &'a Workspace,
    selection: Selection<'a>,
    /// The rules that the queues were read by.
    pub config: Arc<Config>,
    pub queues: BTreeMap<QueueName, Result<Document>>,
}

impl<'a> Watchlist<'a> {
    pub(in crate::ops) fn load(workspace: &'a Workspace, selection: Selection<'a>) -> Result<Self> {
        let config = workspace.config(Purpose::Verdict)?;
        // The remote cannot be asked under the journal's lock.
        if config
            .channels
            .values()
            .any(|channel| channel.max_behind.is_some() && channel.requires.is_none())
        {
            workspace.commits().remote_branches();
        }
        let wanted = config.queues.iter().filter(|(name, _)| selection.has(name));
        let read = |queue| Store::watched(&workspace.repo, queue, config.root.as_deref());
        let queues = wanted
            .map(|(name, queue)| (name.clone(), read(queue)))
            .collect();
        Ok(Self {
            workspace,
            selection,
            config,
            queues,
        })
    }

    /// A verdict on each subject, by the rules of `policy`.
    pub(in crate::ops) fn judge(
        &mut self,
        snapshot: &Snapshot,
        policy: &Effective,
    ) -> Result<Vec<Verdict>> {
        if !Arc::ptr_eq(&self.config, policy.rules()) {
            *self = Self::load(self.workspace, self.selection)?;
        }
        let (state, now) = (snapshot.state()?, snapshot.now);
        let mut verdicts = Vec::new();
        for (name, channel) in &self.selection.channels(&self.config, state)? {
            let verdict = channel_verdict::judge(
                name,
                channel,
                state,
                &backlog::of_channel(self.workspace, &self.config, state, name, channel),
                now,
            );
            let details = verdict.status.level().map(|_| {
                Box::new(briefing::brief(
                    self.workspace,
                    snapshot,
                    name,
                    channel,
                    &verdict,
                ))
            });
            verdicts.push(Verdict { details, ..verdict });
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
                .upkeep(state, damage, policy.breach.as_deref()),
        );
        Ok(verdicts
            .into_iter()
            .map(|verdict| watching::conclude(verdict, state, now))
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
                let sent = posts::bearing_on(self.workspace, snapshot, name, queue, document)?;
                let situation = Situation {
                    queue,
                    document,
                    sent: &sent,
                    now: snapshot.now,
                };
                Verdict::of_queue(subject, &situation.project().lag())
            }
            // Nothing can be posted from it, which is worse than a bad row.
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
            ..verdict
        })
    }
}
