//! The steps that transactions of several features have in common.

use super::Workspace;
use super::rules::{LostRecords, timetables};
use crate::error::Result;
use crate::ledger::policy::Effective;
use crate::ledger::{Consistency, Fallback, Snapshot, Stored, Transaction};
use crate::model::{Body, ChannelName, Sighting};

/// The consistency level for a verdict. If the remote is unreachable, a clone that has synced before judges its own
/// copy.
pub(crate) const FOR_A_VERDICT: Consistency = Consistency::Exclusive(Fallback::Verdict);

/// A record that an operation wrote, or found that it had written before.
pub struct Written {
    pub stored: Stored,
    /// Whether the record already existed, so that nothing was appended.
    pub repeat: bool,
}

/// The records that are known to be unreadable. The result is complete only after [`Snapshot::recheck`].
pub(crate) fn lost_records(snapshot: &Snapshot) -> Option<LostRecords> {
    match snapshot.remote_losses {
        0 => snapshot.damage().map(|damage| LostRecords::InThisClone {
            first_line: damage.first_line,
            end: damage.end,
        }),
        records => Some(LostRecords::OnRemote(records)),
    }
}

/// Notes when the channel's future-dated records were first seen, so that their hold on it ends.
pub(crate) fn note_sighting(transaction: &mut Transaction, channel: &ChannelName) -> Result<()> {
    if transaction.known_state().channel(channel).needs_sighting() {
        transaction.add(Body::Sighting(Sighting {
            channel: channel.clone(),
        }))?;
    }
    Ok(())
}

/// Notes each channel's timetable that differs from the journal's.
pub(crate) fn note_timetables(
    workspace: &Workspace,
    transaction: &mut Transaction,
    policy: &Effective,
    authority: timetables::Authority,
) -> Result<()> {
    if policy.breach.is_none() {
        let committed_at = || workspace.config_committed_at();
        for seen in timetables::changes(
            policy.rules(),
            transaction.state()?,
            authority,
            &committed_at,
        ) {
            transaction.add(Body::Timetable(seen))?;
        }
    }
    Ok(())
}

/// Whether the command runs on a CI runner that shares no journal, and whose local journal has nothing from before this
/// job. If the job has no URL to identify its records, only records of `channel` show that the journal persists.
pub(crate) fn is_forgetful(
    workspace: &Workspace,
    snapshot: &Snapshot,
    policy: &Effective,
    channel: &ChannelName,
) -> bool {
    if workspace.ledger.is_shared() || policy.rules().is_only_clone || !crate::sys::is_on_ci() {
        return false;
    }
    match &workspace.ledger.writer.author.job_url {
        None => !snapshot.known_state().channels.contains_key(channel),
        this_job => snapshot
            .first_record()
            .is_none_or(|first| first.author().job_url == *this_job),
    }
}
