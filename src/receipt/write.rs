//! Recording an outcome exactly once.

use crate::error::{Error, Result};
use crate::git::Repo;
use crate::journal::{Draft, Journal, Stored, Writer};
use crate::model::record::{Body, Receipt};
use crate::sys::{self, digest};
use crate::time::{Instant, UTC};

pub struct Written {
    pub stored: Stored,
    /// It was there already, and nothing was appended.
    pub repeat: bool,
}

/// The `kittyclaw run` that this process is a descendant of.
pub struct Enclosing {
    pub channel: String,
    pub run: String,
}

impl Enclosing {
    pub const CHANNEL: &str = "KITTYCLAW_CHANNEL";
    pub const RUN: &str = "KITTYCLAW_RUN";
    pub const ATTEMPT: &str = "KITTYCLAW_ATTEMPT";

    /// Only while that run is open in this journal: a daemon that outlives it, or a script that
    /// moves to another repository, writes receipts of its own.
    pub fn find(journal: &Journal) -> Result<Option<Self>> {
        let Some((channel, run)) = sys::env_text(Self::CHANNEL).zip(sys::env_text(Self::RUN))
        else {
            return Ok(None);
        };
        let open = journal
            .read()?
            .known_state()
            .channel(&channel)
            .open_runs
            .get(&run)
            .is_some_and(|run| run.attempt.is_some());
        Ok(open.then_some(Self { channel, run }))
    }
}

/// A receipt with a fresh run id that says where it was written. A HEAD that cannot be read is no
/// reason to lose it.
pub fn blank(repo: &Repo, channel: &str) -> Result<Receipt> {
    Ok(Receipt {
        channel: channel.into(),
        run: format!("r-{:016x}", digest::random()?),
        commit: repo.head().ok().flatten().map(|id| id.to_string()),
        branch: repo.branch().ok().flatten(),
        worktree: repo
            .worktree()
            .map(|path| path.to_string_lossy().into_owned()),
        ..Receipt::default()
    })
}

/// A receipt dated ahead would cover a slot that nothing was deployed for.
pub fn refuse_future(at: Instant, now: Instant) -> Result<()> {
    if at.to_millis() > now {
        return Err(Error::refused(
            "future_time",
            format!("{} is in the future", at.in_zone(UTC)),
        )
        .hint("a time without an offset is read as UTC; add yours, as in +09:00"));
    }
    Ok(())
}

/// Appends a receipt or step, unless its outcome is recorded already. `known_run` says that the
/// caller chose the run id, so the journal may hold it.
pub fn write(
    writer: &mut Writer<'_>,
    mut body: Body,
    at: Option<Instant>,
    known_run: bool,
) -> Result<Written> {
    match &mut body {
        Body::Step(step) => {
            step.attempt = writer
                .known_state()
                .channel(&step.channel)
                .open_runs
                .get(&step.run)
                .and_then(|run| run.attempt);
        }
        Body::Receipt(receipt) if known_run => {
            let mut earlier = writer.run(&receipt.run)?;
            earlier.retain(|stored| !writer.is_voided(stored.record.id));
            if let Some(stored) = reconcile(receipt, &earlier)? {
                writer.sync()?;
                return Ok(Written {
                    stored: stored.clone(),
                    repeat: true,
                });
            }
        }
        _ => {}
    }
    Ok(Written {
        stored: writer.append_one(Draft { body, at })?,
        repeat: false,
    })
}

/// Fits `new` to its run's earlier records, and returns the one that it repeats, if any.
/// One outcome is a channel, run id, attempt and set of targets.
fn reconcile<'a>(new: &mut Receipt, earlier: &'a [Stored]) -> Result<Option<&'a Stored>> {
    let receipts = earlier
        .iter()
        .filter_map(|stored| Some((stored, stored.record.receipt()?)));
    let receipts: Vec<_> = receipts
        .filter(|(_, old)| old.channel == new.channel)
        .collect();
    // Written by hand for a run that `run` began, it is about that run's latest attempt.
    new.attempt = receipts.iter().filter_map(|(_, old)| old.attempt).max();
    if let Some((_, begun)) = receipts
        .iter()
        .rfind(|(_, old)| !old.status.is_terminal())
        .filter(|_| new.subject.is_none())
    {
        (new.subject, new.version) = (begun.subject.clone(), begun.version.clone());
    }
    let of_attempt = || {
        receipts
            .iter()
            .map(|(_, old)| old)
            .filter(|old| old.attempt.is_some() && old.attempt == new.attempt)
    };
    // And about that attempt's targets: naming none would stand for all.
    if let Some(old) = of_attempt()
        .find(|old| old.is_success())
        .or(of_attempt().next())
        .filter(|_| new.targets.is_empty())
    {
        new.targets = old.targets.clone();
    }
    let outcome = || {
        receipts.iter().filter(|(_, old)| {
            old.attempt == new.attempt && old.target_names() == new.target_names()
        })
    };
    if let Some((success, _)) = outcome().find(|(_, old)| old.is_success() && !new.is_success()) {
        let message = format!(
            "run {:?} has succeeded already, so it cannot become {}",
            new.run, new.status
        );
        let hint = format!(
            "use a new run id, or correct the record with `kittyclaw receipt void {}`",
            success.record.id.short()
        );
        return Err(Error::refused("already_succeeded", message).hint(hint));
    }
    Ok(outcome()
        .find(|(_, old)| old.status == new.status)
        .map(|(stored, _)| *stored))
}
