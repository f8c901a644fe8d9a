//! What a plain `run` would meet, without starting one.

use super::checkout::{Elsewhere, WorktreeFacts, WorktreeUse};
use super::source::{self, Route};
use super::start;
use crate::config::Channel;
use crate::deploy::graph::ChannelGraph;
use crate::deploy::retry::{self, Asker};
use crate::deploy::rules::{Candidate, Checkout, LocalRuns, admission};
use crate::error::Error;
use crate::ledger::{Consistency, Fallback, Snapshot};
use crate::model::{ChannelName, Receipt, WorkSubject};
use crate::workspace::{Workspace, lost_records};

/// The facts for asking the admission table about one channel.
pub(crate) struct Forecast<'a> {
    snapshot: &'a Snapshot,
    channel: &'a Channel,
    graph: ChannelGraph<'a>,
    receipt: Receipt,
    /// The worktree that the run would use; `None` if the run could be anyone's.
    worktree: Option<WorktreeUse>,
    local: LocalRuns,
}

impl<'a> Forecast<'a> {
    pub fn new(
        workspace: &'a Workspace,
        snapshot: &'a Snapshot,
        name: &ChannelName,
        channel: &'a Channel,
        asker: Asker,
    ) -> Self {
        let mut receipt = Receipt {
            channel: name.clone(),
            ..Receipt::default()
        };
        let mut worktree = None;
        if asker == Asker::ThisWorktree && !channel.is_job() {
            let parking = workspace.repo.parking();
            let route = Route::of_plain_run(workspace, parking.as_ref()).unwrap_or(Route::Stay);
            receipt.origin = route.origin(workspace);
            worktree = Some(WorktreeUse::for_view(workspace, route, parking));
        }
        Self {
            snapshot,
            channel,
            graph: ChannelGraph::new(workspace.commits(), channel),
            receipt,
            worktree,
            local: retry::local_runs(workspace, name, channel, false),
        }
    }

    /// The refusals that a run on `subject` and `targets` would meet.
    pub fn refusals(&self, subject: Option<&WorkSubject>, targets: &[String]) -> Vec<Error> {
        let Self {
            snapshot, channel, ..
        } = *self;
        let state = snapshot.known_state();
        let name = &self.receipt.channel;
        let policy = self.graph.commits.workspace.policy();
        let mut receipt = self.receipt.clone();
        receipt.work.subject = subject.cloned();
        let facts = self.worktree.as_ref().map(|worktree| WorktreeFacts {
            worktree,
            graph: &self.graph,
            state,
            channel,
            receipt: &receipt,
        });
        let upstream = match &channel.requires {
            Some(from) if facts.is_some() => {
                source::upstream(snapshot, policy.rules(), from, receipt.origin.committed_at).ok()
            }
            _ => None,
        };
        let candidate = Candidate {
            receipt: &receipt,
            targets,
            if_due: false,
            if_changed: false,
            graph: &self.graph,
            upstream,
            earlier: None,
            armed_by: None,
            planned_at: None,
            is_offline: false,
            is_forgetful: false,
            here: &self.local,
            breach: policy.breach_on(name),
            freeze: state.freezes.holding(name, channel.kind, snapshot.now),
            checkout: facts.as_ref().map_or(&Elsewhere, |it| it as &dyn Checkout),
            lost: lost_records(snapshot),
        };
        let mut refusals = Vec::from_iter(self.obstacle());
        refusals.extend(admission::refusals(
            channel,
            state.channel(name),
            &candidate,
            snapshot.now,
        ));
        refusals
    }

    /// The error that would end a run from this worktree before the admission table is asked.
    fn obstacle(&self) -> Option<Error> {
        self.worktree.as_ref()?;
        let workspace = self.graph.commits.workspace;
        let needs_remote =
            workspace.consistency_by_hand() == Consistency::Exclusive(Fallback::Stop);
        if needs_remote && workspace.ledger.is_cut_off() {
            return Some(Error::new("the remote's journal cannot be reached"));
        }
        start::renamed(
            workspace,
            &self.receipt.channel,
            self.snapshot.known_state(),
        )
    }
}
