//! The claim that starts an attempt.

use std::collections::BTreeMap;

use super::checkout::WorktreeFacts;
use super::{Job, Source, source};
use crate::config::Channel;
use crate::deploy::graph::ChannelGraph;
use crate::deploy::retry;
use crate::deploy::rules::releases::CommitGraph;
use crate::deploy::rules::{self, Admission, Candidate, Checkout, LocalRuns, Started};
use crate::error::{Error, Result};
use crate::ledger::policy::Effective;
use crate::ledger::state::{Deployment, State};
use crate::ledger::{Snapshot, Stored, Transaction};
use crate::model::{Body, ChannelName};
use crate::time::Instant;
use crate::workspace::commits::Commits;
use crate::workspace::rules::timetables::{self, Authority};
use crate::workspace::{Workspace, is_forgetful, lost_records, note_sighting, note_timetables};

/// Applies the admission rule to the job, and adds the records that the decision calls for. Also returns the start
/// record if the job is admitted.
pub(crate) fn decide(
    commits: Commits<'_>,
    transaction: &mut Transaction,
    policy: &Effective,
    job: &mut Job,
    local: &LocalRuns,
) -> Result<(Admission, Option<Stored>)> {
    if job.request.work.run.is_some() {
        transaction.recheck()?;
    }
    job.respell(transaction)?;
    let mut admission = ask(commits, transaction, policy, job, local, transaction.now)?;
    let mut start = None;
    match &mut admission {
        Admission::Start(started) => {
            prepare(commits, transaction, policy, job, started)?;
            start = Some(transaction.add(Body::Receipt(started.receipt.clone()))?);
        }
        Admission::NothingToDo(_) => {}
        Admission::Refused(_, retry) => {
            note_sighting(transaction, &job.receipt.channel)?;
            if let Some(retry) = retry.clone() {
                transaction.add(Body::Retry(*retry))?;
            }
        }
    }
    // A run that does nothing leaves a new journal empty.
    let has_timetable = job.channel.cadence.is_some() || !job.channel.was.is_empty();
    if transaction.known_state().timetables.has_begun() || start.is_some() && has_timetable {
        note_timetables(commits.workspace, transaction, policy, Authority::MayBeOld)?;
    }
    Ok((admission, start))
}

/// What the admission rule says of the job at the time `now`. Nothing is added to the transaction.
pub(super) fn ask(
    commits: Commits<'_>,
    transaction: &Transaction,
    policy: &Effective,
    job: &Job,
    local: &LocalRuns,
    now: Instant,
) -> Result<Admission> {
    let workspace = commits.workspace;
    let name = &job.receipt.channel;
    let state = transaction.state()?;
    let committed_at = || workspace.config_committed_at();
    if let Some(error) = renamed(workspace, name, state) {
        return Err(error);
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

    let is_known_run = job.request.work.run.is_some();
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
    let made = job.receipt.origin.committed_at.unwrap_or_default();
    let upstream = channel
        .requires
        .as_ref()
        .map(|from| source::upstream(transaction, policy.rules(), from, Some(made)));
    let graph = ChannelGraph::new(commits, &channel);
    let candidate = Candidate {
        receipt: &job.receipt,
        targets: &job.targets,
        if_due: job.request.if_due,
        if_changed: job.request.if_changed,
        graph: &graph,
        upstream: upstream.transpose()?,
        earlier: is_known_run.then(|| earlier.collect()),
        armed_by: job.request.armed_by,
        planned_at: job.request.planned_at.as_deref(),
        is_offline: transaction.is_offline(),
        is_forgetful: is_forgetful(workspace, transaction, policy, name),
        here: local,
        breach: policy.breach_by(
            name,
            (job.dir == job.root).then_some(&job.command),
            channel.timeout,
        ),
        freeze: state.freezes.holding(name, channel.kind, now),
        checkout: &facts(job, &graph, transaction),
        lost: lost_records(transaction),
    };
    Ok(rules::admit(&channel, state.channel(name), &candidate, now))
}

/// What the admission rule would say of the job now, going by this clone's journal.
pub(super) fn rehearse(workspace: &Workspace, job: &Job) -> Result<Admission> {
    let local = retry::local_runs(workspace, &job.receipt.channel, &job.channel, false);
    workspace.rehearse(|transaction, policy| {
        ask(
            workspace.commits(),
            transaction,
            policy,
            job,
            &local,
            transaction.now,
        )
    })
}

fn facts<'a>(
    job: &'a Job,
    graph: &'a ChannelGraph<'a>,
    snapshot: &'a Snapshot,
) -> WorktreeFacts<'a> {
    WorktreeFacts {
        worktree: &job.worktree,
        graph,
        state: snapshot.known_state(),
        channel: &job.channel,
        receipt: &job.receipt,
    }
}

/// Adds to an admitted start what only a start needs. Most calls from cron start nothing, and are spared this.
fn prepare(
    commits: Commits<'_>,
    snapshot: &Snapshot,
    policy: &Effective,
    job: &mut Job,
    started: &mut Started,
) -> Result<()> {
    let name = &job.receipt.channel;
    let graph = ChannelGraph::new(commits, &job.channel);
    let receipt = &mut started.receipt;
    receipt
        .origin
        .set_edits(facts(job, &graph, snapshot).edits_digest());
    receipt.notes.meta = earlier_meta(snapshot, policy, job, &graph)?;
    if let Some(Ok(commit)) = receipt.origin.commit.as_deref().map(str::parse) {
        let unmatched = graph.unmatched(&job.channel, commit).into_iter();
        let warning =
            |(key, entry)| Error::new(format!("{entry:?}, in `{key}` of {name}, matches no file"));
        started.warnings.extend(unmatched.map(warning));
    }

    let deployments = &snapshot.known_state().channel(name).deployments;
    let latest = deployments
        .among(&job.targets)
        .iter()
        .map(|(_, it)| it.latest_time())
        .max();
    receipt.timing.follows = latest.filter(|latest| *latest > snapshot.now);
    let mut live = Vec::from_iter(
        deployments
            .each(&job.targets)
            .iter()
            .map(|(_, it)| it.commit()),
    );
    live.dedup();
    job.previous = match live[..] {
        [Some(commit)] => Some(commit.into()),
        _ => None,
    };
    Ok(())
}

/// The `meta` of the release that the job restores or promotes, so that what was built for it need not be built again.
fn earlier_meta(
    snapshot: &Snapshot,
    policy: &Effective,
    job: &Job,
    graph: &dyn CommitGraph,
) -> Result<BTreeMap<String, String>> {
    let (from, targets) = match (&job.request.source, &job.channel.requires) {
        _ if job.request.rollback.is_some() => (&job.receipt.channel, job.targets.clone()),
        (Source::PassedOn(from), _) | (_, Some(from)) => {
            (from, policy.rules().channel(from).targets)
        }
        _ => return Ok(BTreeMap::new()),
    };
    let commit = job.receipt.origin.commit.as_deref().unwrap_or_default();
    let deployed = snapshot
        .known_state()
        .channel(from)
        .deployments
        .each(&targets)[0]
        .1;
    let built = || {
        deployed
            .releases()
            .rev()
            .filter(|it| !it.dirty && it.meta_in.is_some())
    };
    let is_same = |it: &&Deployment| {
        it.stands_for()
            .is_some_and(|other| graph.same(other, commit) == Ok(true))
    };
    let release = built()
        .find(|it| it.stands_for() == Some(commit))
        .or_else(|| built().find(is_same));
    let Some(id) = release.and_then(|it| it.meta_in) else {
        return Ok(BTreeMap::new());
    };
    let found = snapshot.with_id_prefix(&id.to_string())?;
    let receipt = found.first().and_then(|stored| stored.record.receipt());
    let mut meta = receipt.map(|it| it.notes.meta.clone()).unwrap_or_default();
    meta.remove(super::perform::DEPENDENCIES);
    Ok(meta)
}

/// The error for a run of a channel that a newer config has renamed.
pub(super) fn renamed(workspace: &Workspace, name: &ChannelName, state: &State) -> Option<Error> {
    let successor = timetables::successor(name, state, &|| workspace.config_committed_at())?;
    let message = format!("the channel {name} is named {successor} in a newer config");
    Some(Error::new(message).hint("pull, and run it by that name"))
}
