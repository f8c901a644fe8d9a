//! The claim that starts an attempt.

use super::Job;
use crate::error::Result;
use crate::ledger::{Stored, Transaction};
use crate::model::Body;
use crate::ops::{Workspace, is_forgetful, lost_records, note_sighting};
use crate::policy::Effective;
use crate::rules::{self, Admission, Applicant, Here};

/// Asks the admission rule about the job, and adds the records that its answer calls for. A start comes with its record.
pub(in crate::ops) fn decide(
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
            .filter(|receipt| receipt.channel == *name)?;
        Some((receipt, !transaction.is_voided(stored.record.id)))
    });
    let state = transaction.state()?;
    let applicant = Applicant {
        receipt: &job.receipt,
        targets: &job.targets,
        if_due: job.if_due,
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
        freeze: state.freezes.holding(name, now),
        checkout: &job.checkout,
        lost: lost_records(transaction),
    };
    let admission = rules::admit(&job.channel, state.channel(name), &applicant, now);
    let mut start = None;
    match &admission {
        Admission::Start(started) => {
            start = Some(transaction.add(Body::Receipt(started.receipt.clone()))?)
        }
        Admission::NothingToDo(_) => {}
        Admission::Refused(_, retry) => {
            note_sighting(transaction, name)?;
            retry
                .clone()
                .map(|retry| transaction.add(Body::Retry(retry)))
                .transpose()?;
        }
    }
    Ok((admission, start))
}
