//! Finding receipts.

use std::ops::ControlFlow;

use serde::Serialize;

use crate::error::{Error, Result};
pub use crate::ledger::Filter;
use crate::ledger::{Consistency, Snapshot, Stored};
use crate::model::{Body, ChannelName};
use crate::sys::secrets::Masker;
use crate::sys::text::shell_word;
use crate::sys::{json, secrets};
use crate::workspace::Workspace;

/// The minimum length of an id prefix. Fewer digits are too easy to match by accident.
const SHORTEST_PREFIX: usize = 4;

/// A record prepared for display: its URLs are masked, and `"voided":true` is added if it is voided.
pub struct Listed {
    pub stored: Stored,
    pub voided: bool,
}

impl Listed {
    /// Prepares a record for display. URLs are masked because the first release stored their query strings, which may
    /// hold keys.
    fn new(mut stored: Stored) -> Self {
        if let Body::Receipt(receipt) | Body::Step(receipt) = &mut stored.record.body {
            let targets = receipt
                .work
                .targets
                .iter_mut()
                .filter_map(|target| target.url.as_mut());
            let probes = receipt
                .observed
                .probes
                .iter_mut()
                .map(|probe| &mut probe.url);
            // Only a message that kittyclaw wrote about a failed check can quote a probe's URL.
            let failure = receipt.observed.cause.and(receipt.notes.message.as_mut());
            let addresses = targets
                .chain(probes)
                .chain(failure)
                .map(|text| (secrets::mask_urls_in(text), text));
            let original = receipt
                .notes
                .original
                .iter_mut()
                .map(|line| (Masker::current().log_line(line), line));
            for (masked, text) in addresses
                .chain(original)
                .filter(|(masked, text)| masked != *text)
            {
                stored.line = stored
                    .line
                    .replace(&json::quote(text), &json::quote(&masked));
                *text = masked;
            }
        }
        let voided = stored.is_void;
        if let Some(open) = stored.line.strip_suffix('}')
            && voided
        {
            stored.line = format!(r#"{open},"voided":true}}"#);
        }
        Self { stored, voided }
    }
}

impl Serialize for Listed {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.stored.serialize(serializer)
    }
}

/// Visits the receipts that match, oldest first, until `visit` says to stop.
pub fn list(
    workspace: &Workspace,
    filter: &Filter,
    mut visit: impl FnMut(Listed) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let snapshot = workspace.read(Consistency::Shared)?;
    let listed = snapshot.list(filter, |stored| visit(Listed::new(stored)));
    warn_of_damage(workspace, &snapshot);
    listed
}

/// Warns if the journal is damaged. Call it after a search, which may find damage that the fold did not.
pub(super) fn warn_of_damage(workspace: &Workspace, snapshot: &Snapshot) {
    if snapshot.is_damaged() {
        let from = snapshot
            .damage()
            .map(|damage| format!(" from line {}", damage.first_line));
        workspace.warn(format!(
            "the journal is damaged{}; run `kittyclaw journal verify`",
            from.unwrap_or_default()
        ));
    }
}

/// The receipt that an id prefix or run id names, and all the records of its run in fold order. With `channel`,
/// the run's records on other channels are left out.
pub fn show(
    workspace: &Workspace,
    reference: &str,
    channel: Option<&ChannelName>,
) -> Result<(Listed, Vec<Listed>)> {
    let snapshot = workspace.read(Consistency::Shared)?;
    let found = with_its_run(&snapshot, reference, channel);
    warn_of_damage(workspace, &snapshot);
    found
}

fn with_its_run(
    snapshot: &Snapshot,
    reference: &str,
    channel: Option<&ChannelName>,
) -> Result<(Listed, Vec<Listed>)> {
    let mut records = snapshot.run(&reference.into())?;
    let mut named = None;
    if records.is_empty() {
        let stored = receipt_or_step(snapshot, reference)?;
        if let Body::Receipt(receipt) | Body::Step(receipt) = &stored.record.body {
            records = snapshot.run(&receipt.run)?;
        }
        named = Some(stored.record.id);
    }
    if let Some(channel) = channel {
        let channel = snapshot.known_state().name_now(channel);
        records.retain(|stored| {
            matches!(&stored.record.body, Body::Receipt(it) | Body::Step(it) if it.channel == *channel)
        });
    }
    let shown = records
        .iter()
        .filter(|stored| named.is_none_or(|id| id == stored.record.id))
        .max_by_key(|stored| (stored.record.receipt().is_some(), !stored.is_void))
        .cloned()
        .ok_or_else(|| {
            Error::new(format!("{reference:?} is not on that channel")).hint(format!(
                "`kittyclaw receipt show {}` shows where it is",
                shell_word(reference)
            ))
        })?;
    let receipts = records
        .iter()
        .filter(|stored| stored.record.receipt().is_some());
    for id in receipts.map(|stored| stored.record.id).collect::<Vec<_>>() {
        records.extend(snapshot.remarks_on(id)?);
    }
    records.sort_by_key(|stored| stored.record.key());
    Ok((
        Listed::new(shown),
        records.into_iter().map(Listed::new).collect(),
    ))
}

/// The one receipt whose id begins with `prefix`.
pub(crate) fn by_id(snapshot: &Snapshot, prefix: &str) -> Result<Stored> {
    let stored = receipt_or_step(snapshot, prefix)?;
    if let Body::Step(step) = &stored.record.body {
        let hint = format!(
            "`kittyclaw receipt show {}` gives the id of the run's own receipt",
            shell_word(&step.run)
        );
        return Err(Error::new(format!(
            "{prefix} is a step, which counts for nothing by itself"
        ))
        .hint(hint));
    }
    Ok(stored)
}

fn receipt_or_step(snapshot: &Snapshot, prefix: &str) -> Result<Stored> {
    let mut found = if prefix.len() < SHORTEST_PREFIX {
        Vec::new()
    } else {
        snapshot.with_id_prefix(prefix)?
    };

    if found.len() > 1 {
        return Err(
            Error::new(format!("{} receipts' ids start with {prefix}", found.len()))
                .hint("give more digits"),
        );
    }
    found.pop().ok_or_else(|| {
        Error::new(format!("no receipt matches {prefix:?}")).hint(format!(
            "`kittyclaw receipt list` shows the ids; give at least {SHORTEST_PREFIX} digits of one"
        ))
    })
}
