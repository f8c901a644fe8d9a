//! Looking up what an attempt printed.

use serde::Serialize;

use crate::error::{Error, Result};
use crate::ledger::Consistency;
use crate::ledger::journal::Note;
use crate::model::{ChannelName, Receipt, RunId};
use crate::process::output::logs::{LogHead, Logs};
use crate::sys::secrets::{Masker, stand_in};
use crate::workspace::Workspace;

/// A filter that selects an attempt's output. The latest matching attempt is used.
pub struct LogRequest {
    pub run: Option<RunId>,
    pub channel: Option<ChannelName>,
    pub attempt: Option<u32>,
}

/// One attempt's output.
#[derive(Serialize)]
pub struct AttemptLog {
    #[serde(flatten)]
    pub head: LogHead,
    #[serde(serialize_with = "as_text")]
    pub output: Vec<u8>,
}

fn as_text<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(bytes))
}

/// The log that this clone keeps or, failing that, the lines that the run's receipt shares.
pub fn find(workspace: &Workspace, request: &LogRequest) -> Result<AttemptLog> {
    let LogRequest {
        run,
        channel,
        attempt,
    } = request;
    let channel = channel
        .as_ref()
        .map(|name| workspace.policy().rules().present_name(name).clone());
    let fits = |head: &LogHead| {
        run.as_ref()
            .is_none_or(|run| *run == head.run || stand_in(run) == *head.run)
            && attempt.is_none_or(|attempt| attempt == head.attempt)
    };
    if let Some((head, output)) = find_kept(workspace, channel.as_ref(), fits) {
        // Mask again, since the config may have gained a secret variable after the log was written.
        return Ok(AttemptLog {
            head,
            output: Masker::current().output(&output),
        });
    }
    let records = run
        .as_ref()
        .map(|run| workspace.read(Consistency::Shared)?.run(run))
        .transpose()?;
    let shared = records.iter().flatten().rev().find_map(|stored| {
        let receipt = stored
            .record
            .receipt()
            .filter(|receipt| channel.as_ref().is_none_or(|name| *name == receipt.channel))?;
        let head = LogHead {
            channel: receipt.channel.clone(),
            run: receipt.run.clone(),
            attempt: receipt.attempt?,
            started_at: receipt.began(stored.record.at),
            on_terminal: false,
        };
        Some(AttemptLog {
            head,
            output: format!("{}\n", receipt.observed.output.as_ref()?).into(),
        })
        .filter(|log| fits(&log.head))
    });
    let of = String::from_iter(run.iter().map(|run| format!(" of run {run:?}")));
    let on = String::from_iter(channel.iter().map(|name| format!(" on channel {name:?}")));
    shared
        .inspect(|_| {
            workspace.note(
                "this clone has no log of it; these are the last lines that its receipt shares",
            )
        })
        .ok_or_else(|| {
            Error::new(format!("this clone has no log{of}{on}")).hint(
                "`run` keeps the last `keep_logs` attempts' output, on the machine where they ran",
            )
        })
}

/// The output that this clone keeps of the attempt that ended with `receipt`. `None` if it kept nothing, as when all
/// of it went to a terminal.
pub(crate) fn of_result(workspace: &Workspace, receipt: &Receipt) -> Option<Vec<u8>> {
    let fits = |head: &LogHead| head.run == receipt.run && Some(head.attempt) == receipt.attempt;
    let (head, output) = find_kept(workspace, Some(&receipt.channel), fits)?;
    let is_lost = head.on_terminal && output.is_empty();
    (!is_lost).then_some(output)
}

/// The output that is kept of this journal's attempts.
pub(super) fn kept(workspace: &Workspace) -> Logs {
    Logs {
        root: workspace.journal.beside(&Note::logs()),
        sharing: workspace.journal.sharing,
    }
}

/// The latest log that fits, on one channel under any of its names, or on all.
fn find_kept(
    workspace: &Workspace,
    channel: Option<&ChannelName>,
    fits: impl Fn(&LogHead) -> bool,
) -> Option<(LogHead, Vec<u8>)> {
    let policy = workspace.policy();
    let config = policy.rules();
    let mut names = Vec::from_iter(channel.cloned());
    names.extend(
        channel
            .into_iter()
            .flat_map(|name| config.channel(name).was),
    );
    let (mut head, output) = kept(workspace).find(&names, fits)?;
    head.channel = config.present_name(&head.channel).clone();
    Some((head, output))
}
