//! The claim that starts an attempt.

use super::Job;
use crate::error::{Error, Result};
use crate::ledger::Transaction;
use crate::model::{Body, Cause, Receipt, Status};
use crate::ops::{lost_records, note_sighting};
use crate::rules::{self, Admission, Applicant, Here};
use crate::state::Unprobed;
use crate::time::Instant;

/// What became of the wish to start.
pub(in crate::ops) enum Begun {
    Started(Box<Started>),
    NothingToDo(String),
    Refused(Error),
}

/// An attempt whose start is recorded.
pub(in crate::ops) struct Started {
    pub receipt: Receipt,
    /// The number of its record.
    pub seq: u64,
    /// When its work began.
    pub began: Instant,
    /// Set if an earlier attempt did the work, so that only the probes are repeated.
    pub earlier_work: Option<Unprobed>,
}

/// Adds the job's start, if the admission rule allows it. `breach` is how it falls short of the seal.
pub(in crate::ops) fn decide(
    transaction: &mut Transaction,
    job: &Job,
    here: &Here,
    breach: Option<String>,
) -> Result<Begun> {
    if job.known_run {
        transaction.recheck()?;
    }
    let (name, now) = (&job.receipt.channel, transaction.now);
    let state = transaction.state()?.channel(name);
    let armed = state.streak(job.receipt.work.subject.as_ref()).armed;
    if job.armed_by.is_some() && job.armed_by != armed.map(|(by, _)| by) {
        let why = "the retry is no longer needed: an attempt, success, stop or reset came first";
        return Ok(Begun::NothingToDo(why.into()));
    }

    let records = if job.known_run {
        transaction.run(&job.receipt.run)?
    } else {
        Vec::new()
    };
    let earlier = records
        .iter()
        .filter_map(|stored| Some((stored.record.id, stored.record.receipt()?)));
    let earlier: Vec<_> = earlier
        .filter(|(_, receipt)| receipt.channel == *name)
        .collect();
    let successes = earlier
        .iter()
        .filter(|(id, receipt)| receipt.is_success() && !transaction.is_voided(*id));
    let applicant = Applicant {
        receipt: &job.receipt,
        targets: &job.targets,
        if_due: job.if_due,
        successes: job
            .known_run
            .then(|| successes.map(|(_, receipt)| *receipt).collect()),
        here,
        breach,
        freeze: transaction.known_state().freezes.holding(name, now),
        checkout: &job.checkout,
        lost: lost_records(transaction),
    };
    let (attempt, earlier_work) = match rules::admit(&job.channel, state, &applicant, now) {
        Ok(Admission::Start {
            attempt,
            earlier_work,
        }) => (attempt, earlier_work),
        Ok(Admission::NothingToDo(why)) => return Ok(Begun::NothingToDo(why)),
        Err(refusal) => {
            note_sighting(transaction, name)?;
            return Ok(Begun::Refused(refusal));
        }
    };

    // After a reset, a run id that is used again still needs a number of its own.
    let used = earlier
        .iter()
        .filter_map(|(_, receipt)| receipt.attempt?.checked_add(1));
    let mut receipt = Receipt {
        status: Status::Started,
        attempt: used.chain([attempt]).max(),
        ..job.receipt.clone()
    };
    receipt.timing.deadline = Some(now + job.channel.time_limit());
    receipt.origin.offline = transaction.is_offline();
    if let Some(work) = &earlier_work {
        receipt.observed.cause = Some(Cause::ProbesOnly);
        receipt.origin.commit.clone_from(&work.commit);
        receipt.timing.started_at = Some(work.began);
    }
    let seq = transaction.add(Body::Receipt(receipt.clone()))?.record.seq;
    Ok(Begun::Started(Box::new(Started {
        seq,
        began: receipt.began(now),
        receipt,
        earlier_work,
    })))
}
