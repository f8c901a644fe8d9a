//! Accepting a run's result once, and auditing whether that has happened.

use std::collections::BTreeSet;

use crate::deploy::rules::evidence::{Acceptance, Audit, Evidence};
use crate::error::{Error, Result};
use crate::ledger::policy::Purpose;
use crate::ledger::{Consistency, Fallback, Snapshot, Stored, Transaction};
use crate::model::{Body, ChannelName, Confirmation, Receipt, Remark, RunId, same_version};
use crate::sys::secrets::Masker;
use crate::sys::text::join;
use crate::workspace::rules::subjects;
use crate::workspace::{Workspace, Written, lost_records};

/// A reference to a run. The channel is needed only if the run id is used on several channels.
pub struct RunRef {
    pub run: RunId,
    pub channel: Option<ChannelName>,
}

/// A request to accept a run's result.
pub struct ConsumeRequest {
    pub which: RunRef,
    /// The version that the run's subject has now.
    pub version: Option<String>,
    /// The consumer's key. Only the same key may repeat the call.
    pub by: Option<String>,
}

/// Accepts a successful run's result, once among all clones.
pub fn consume(workspace: &Workspace, request: &ConsumeRequest) -> Result<Written> {
    workspace.config(Purpose::Effect)?;
    workspace.transact(Consistency::Exclusive(Fallback::Stop), |transaction, _| {
        claim(transaction, request, workspace.ledger.is_shared())
    })
}

/// The decision of [`consume`].
fn claim(
    transaction: &mut Transaction,
    request: &ConsumeRequest,
    is_shared: bool,
) -> Result<Written> {
    transaction.recheck()?;
    let (evidence, consumptions) = gather(transaction, &request.which)?;
    if let Some(lost) = lost_records(transaction) {
        return Err(lost.refusal(&format!(
            "run {:?} may have been consumed or voided already",
            evidence.run
        )));
    }
    let masker = Masker::current();
    let is_bound = |version: &str| {
        evidence.receipts.iter().any(|(_, receipt)| {
            receipt
                .work
                .version
                .as_deref()
                .is_some_and(|bound| same_version(bound, version))
        })
    };
    let has_consumed = |by: &str| {
        evidence.consumptions.iter().any(|record| matches!(&record.body, Body::Consumed(remark) if remark.by.as_deref() == Some(by)))
    };
    let version = request
        .version
        .as_deref()
        .map(|typed| masker.name_in_use(typed, is_bound));
    let by = request
        .by
        .as_deref()
        .map(|typed| masker.name_in_use(typed, has_consumed));
    match evidence.accept(version.as_deref(), by.as_deref())? {
        Acceptance::Repeat => {
            // The first call may have given up on its push, and would then withdraw the consumption at its next sync.
            let consumption = consumptions[0].record.id;
            if is_shared && !transaction.state()?.confirmed.contains(&consumption) {
                transaction.add(Body::Confirmed(Confirmation { consumption }))?;
            }
            Ok(Written {
                stored: transaction.repeat(&consumptions[0]),
                repeat: true,
            })
        }
        Acceptance::New(receipt) => {
            let remark = Remark {
                receipt,
                by,
                message: None,
            };
            Ok(Written {
                stored: transaction.add(Body::Consumed(remark))?,
                repeat: false,
            })
        }
    }
}

/// Says whether a run's work completed, was recorded, and was consumed.
pub fn audit(workspace: &Workspace, which: &RunRef) -> Result<Audit> {
    let (config, snapshot) = workspace.read_for_verdict()?;
    if let Some(name) = &which.channel {
        subjects::require_known(&config, snapshot.known_state(), name)?;
    }
    let channel = match &which.channel {
        Some(name) => Some(&**name),
        None if config.undeclared(None, []).is_some() => Some("NAME"),
        None => None,
    };
    let gathered = gather(&snapshot, which);
    super::lookup::warn_of_damage(workspace, &snapshot);
    Ok(gathered?.0.audit(channel))
}

/// The evidence about a run, and the lines that consume it.
fn gather(
    snapshot: &Snapshot,
    RunRef { run, channel }: &RunRef,
) -> Result<(Evidence, Vec<Stored>)> {
    snapshot.require_known_format()?;
    let channel = channel
        .as_ref()
        .map(|name| snapshot.known_state().name_now(name));
    let mut receipts = Vec::new();
    let mut consumptions = Vec::new();
    for stored in snapshot.run(run)? {
        let is_on_channel =
            |receipt: &&Receipt| channel.is_none_or(|name| *name == receipt.channel);
        let Some(receipt) = stored.record.receipt().filter(is_on_channel) else {
            continue;
        };
        if receipt.is_success() {
            consumptions.extend(snapshot.remarks_on(stored.record.id)?);
        }
        if !stored.is_void {
            receipts.push((stored.record.id, receipt.clone()));
        }
    }
    consumptions.retain(|stored| matches!(stored.record.body, Body::Consumed(_)));
    consumptions.sort_by_key(|stored| stored.record.key());
    let channels: BTreeSet<_> = receipts
        .iter()
        .map(|(_, receipt)| &receipt.channel)
        .collect();
    if channels.len() > 1 {
        return Err(Error::new(format!(
            "run {run:?} is on several channels: {}",
            join(channels, ", ")
        ))
        .hint("pick one with --channel"));
    }
    let records = consumptions
        .iter()
        .map(|stored| stored.record.clone())
        .collect();
    Ok((
        Evidence {
            run: run.clone(),
            receipts,
            consumptions: records,
        },
        consumptions,
    ))
}
