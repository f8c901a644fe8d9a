//! The claim that starts an attempt.

use super::Job;
use crate::config::Channel;
use crate::deploy::live;
use crate::deploy::rules::{self, Admission, Candidate, Here, Upstream};
use crate::error::Result;
use crate::ledger::policy::Effective;
use crate::ledger::state::RECENT_PERIODS;
use crate::ledger::{Snapshot, Stored, Transaction};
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
    job: &Job,
    here: &Here,
) -> Result<(Admission, Option<Stored>)> {
    let (name, now) = (&job.receipt.channel, transaction.now);
    let mut records = Vec::new();
    if job.known_run {
        transaction.recheck()?;
        records = transaction.run(&job.receipt.run)?;
    }
    let earlier = records.iter().filter_map(|stored| {
        let receipt = stored
            .record
            .receipt()
            .filter(|receipt| transaction.known_state().name_now(&receipt.channel) == name)?;
        Some((receipt, !transaction.is_voided(stored.record.id)))
    });
    let (state, graph) = (transaction.state()?, workspace.commits());
    let upstream = job
        .channel
        .requires
        .as_ref()
        .map(|name| upstream(transaction, policy, name, job));
    let candidate = Candidate {
        receipt: &job.receipt,
        targets: &job.targets,
        if_due: job.if_due,
        if_changed: job.if_changed,
        graph: &graph,
        upstream: upstream.transpose()?,
        earlier: job.known_run.then(|| earlier.collect()),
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
    job: &Job,
) -> Result<Upstream<'a>> {
    let targets = policy
        .rules()
        .channels
        .get(name)
        .map_or(&[][..], |channel| &channel.targets);
    // The one-day margin allows for a wrong clock on the committer's machine.
    let made = job
        .receipt
        .origin
        .committed_at
        .map_or(Instant::default(), |at| at - Span::days(1));
    let recent = &snapshot.known_state().channel(name).deployments;
    let has_forgotten = recent
        .each(targets)
        .iter()
        .any(|(_, it)| it.periods().len() == RECENT_PERIODS && it.periods()[0].first > made);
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
