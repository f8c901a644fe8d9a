//! The claim that starts an attempt.

use super::Job;
use crate::config::Channel;
use crate::deploy::live;
use crate::deploy::retry::{self, Asker};
use crate::deploy::rules::Checkout;
use crate::deploy::rules::{self, Admission, Candidate, LocalRuns, Upstream};
use crate::error::Error;
use crate::error::Result;
use crate::ledger::policy::Effective;
use crate::ledger::state::RECENT_RELEASES;
use crate::ledger::{Snapshot, Stored, Transaction};
use crate::model::Receipt;
use crate::model::WorkSubject;
use crate::model::{Body, ChannelName};
use crate::time::{Instant, Span};
use crate::workspace::rules::timetables;
use crate::workspace::rules::timetables::Authority;
use crate::workspace::{Workspace, is_forgetful, lost_records, note_sighting, note_timetables};

/// Applies the admission rule to the job, and adds the records that the decision calls for. Also returns the start
/// record if the job is admitted.
pub(crate) fn decide(
    workspace: &Workspace,
    transaction: &mut Transaction,
    policy: &Effective,
    job: &mut Job,
    here: &LocalRuns,
) -> Result<(Admission, Option<Stored>)> {
    let is_known_run = job.work.run.is_some();
    if is_known_run {
        transaction.recheck()?;
    }
    job.respell(transaction)?;
    let name = &job.receipt.channel;
    let now = transaction.now;
    let records = if is_known_run {
        transaction.run(&job.receipt.run)?
    } else {
        Vec::new()
    };
    let earlier = records.iter().filter_map(|stored| {
        let receipt = stored
            .record
            .receipt()
            .filter(|receipt| receipt.channel == *name)?;
        Some((receipt, !stored.is_void))
    });
    let (state, graph) = (transaction.state()?, workspace.commits());
    let upstream = job
        .channel
        .requires
        .as_ref()
        .map(|name| upstream(transaction, policy, name, &job.receipt));
    let candidate = Candidate {
        receipt: &job.receipt,
        targets: &job.targets,
        if_due: job.if_due,
        if_changed: job.if_changed,
        graph: &graph,
        upstream: upstream.transpose()?,
        earlier: is_known_run.then(|| earlier.collect()),
        armed_by: job.armed_by,
        is_offline: transaction.is_offline(),
        is_forgetful: is_forgetful(workspace, transaction, policy, name),
        here,
        breach: policy.breach_by(
            name,
            (job.dir == job.root).then_some(&job.command),
            job.channel.timeout,
        ),
        freeze: state.freezes.holding(name, job.channel.kind, now),
        checkout: &job.checkout,
        lost: lost_records(transaction),
    };
    let committed_at = || workspace.config_committed_at();
    if let Some(successor) = timetables::successor(name, state, &committed_at) {
        return Err(crate::error::Error::new(format!(
            "the channel {name} is named {successor} in a newer config"
        ))
        .hint("pull, and run it by that name"));
    }
    let timed = timetables::with_past(
        policy.rules(),
        name,
        state,
        (Authority::MayBeOld, &committed_at),
        now,
    );
    let channel = Channel {
        past: timed.past,
        cadence: timed.cadence,
        ..job.channel.clone()
    };
    let mut admission = rules::admit(&channel, state.channel(name), &candidate, now);
    let mut start = None;
    match &mut admission {
        Admission::Start(started) => {
            // Most calls from cron start nothing, so the worktree is checked for changes only after admission.
            started.receipt.origin.dirty = job.is_dirty(workspace);
            let deployed = state.channel(name).deployments.among(&job.targets);
            let latest = deployed.iter().map(|(_, it)| it.latest_time()).max();
            started.receipt.timing.follows = latest.filter(|latest| *latest > now);
            start = Some(transaction.add(Body::Receipt(started.receipt.clone()))?)
        }
        Admission::NothingToDo(_) => {}
        Admission::Refused(_, retry) => {
            note_sighting(transaction, name)?;
            retry
                .clone()
                .map(|retry| transaction.add(Body::Retry(*retry)))
                .transpose()?;
        }
    }
    // A run that does nothing leaves a new journal empty.
    if transaction.known_state().timetables.has_begun()
        || start.is_some() && (channel.cadence.is_some() || !channel.was.is_empty())
    {
        note_timetables(workspace, transaction, policy, Authority::MayBeOld)?;
    }
    Ok((admission, start))
}

/// What the channel `name` has deployed. The journal is read only if the state has forgotten part of the
/// time since the job's commit was made.
fn upstream<'a>(
    snapshot: &Snapshot,
    policy: &'a Effective,
    name: &'a ChannelName,
    receipt: &Receipt,
) -> Result<Upstream<'a>> {
    let targets = policy
        .rules()
        .channels
        .get(name)
        .map_or(&[][..], |channel| &channel.targets);
    // The one-day margin allows for a wrong clock on the committer's machine.
    let made = receipt
        .origin
        .committed_at
        .map_or(Instant::default(), |at| at - Span::days(1));
    let recent = &snapshot.known_state().channel(name).deployments;
    let has_forgotten = recent
        .each(targets)
        .iter()
        .any(|(_, it)| it.releases().count() == RECENT_RELEASES && it.history()[0].first > made);
    let deployments = if has_forgotten {
        live::replay(snapshot, name, made..=Instant::MAX)?
    } else {
        recent.clone()
    };
    Ok(Upstream {
        name,
        targets,
        deployments,
    })
}

/// The facts for asking the admission table what a plain `run` would meet, without starting one.
pub(crate) struct Forecast<'a> {
    workspace: &'a Workspace,
    snapshot: &'a Snapshot,
    channel: &'a Channel,
    receipt: Receipt,
    checkout: Checkout,
    local: LocalRuns,
    asker: Asker,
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
        let mut checkout = Checkout::default();
        if asker == Asker::ThisWorktree {
            receipt.origin = workspace.origin();
            checkout.off_branch =
                super::source::off_branch(workspace, &channel.branches, &receipt.origin)
                    .unwrap_or_default();
            if channel.require_clean {
                checkout.changed = workspace.repo.changed_files().unwrap_or_default();
            }
        }
        let local = retry::local_runs(workspace, name, channel, false);
        Self {
            workspace,
            snapshot,
            channel,
            receipt,
            checkout,
            local,
            asker,
        }
    }

    /// The refusals that a run on `subject` and `targets` would meet.
    pub fn refusals(&self, subject: Option<&WorkSubject>, targets: &[String]) -> Vec<Error> {
        let Self {
            workspace,
            snapshot,
            channel,
            ..
        } = *self;
        let (state, name) = (snapshot.known_state(), &self.receipt.channel);
        let policy = workspace.policy();
        let mut receipt = self.receipt.clone();
        receipt.work.subject = subject.cloned();
        let upstream = match &channel.requires {
            Some(other) if self.asker == Asker::ThisWorktree => {
                upstream(snapshot, &policy, other, &receipt).ok()
            }
            _ => None,
        };
        let candidate = Candidate {
            receipt: &receipt,
            targets,
            if_due: false,
            if_changed: false,
            graph: &workspace.commits(),
            upstream,
            earlier: None,
            armed_by: None,
            is_offline: false,
            is_forgetful: false,
            here: &self.local,
            breach: policy.breach_on(name),
            freeze: state.freezes.holding(name, channel.kind, snapshot.now),
            checkout: &self.checkout,
            lost: lost_records(snapshot),
        };
        rules::admission::refusals(channel, state.channel(name), &candidate, snapshot.now)
    }
}
