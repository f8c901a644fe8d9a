//! Starting a detached process that runs the retry which an attempt has armed.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{RunRequest, Source};
use crate::deploy::retry;
use crate::error::{Context, Result};
use crate::ledger::Consistency;
use crate::ledger::journal::Note;
use crate::model::{ChannelName, Receipt, RecordId, WorkSubject};
use crate::sys::process;
use crate::sys::secrets::Masker;
use crate::time::{Instant, Span};
use crate::workspace::Workspace;

/// The polling interval at which a waiting retry checks whether it is still needed, and exits if not.
const LOOK_EVERY: Span = Span::seconds(5);

/// Starts `program` with no terminal and no parent, to repeat the attempt that ended with `receipt`.
/// Returns the path of its log.
pub(super) fn detach(
    workspace: &Workspace,
    program: &Path,
    request: &RunRequest,
    receipt: &Receipt,
    armed_by: RecordId,
) -> Result<PathBuf> {
    let path = workspace.journal.beside(&Note::retry_log());
    let spawn = || {
        let log = workspace.journal.sharing.open_private(&path)?;
        let mut command = Command::new(program);
        command
            .arg0("kittyclaw")
            .args(flags(request, receipt, armed_by));
        command.args(
            workspace
                .options
                .config_file
                .iter()
                .flat_map(|file| [OsString::from("--config"), file.into()]),
        );
        command
            .arg("--")
            .args(&request.command)
            .current_dir(workspace.repo.opened_at());
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        workspace.clock.share_with(&mut command);
        process::detach(&mut command).spawn()
    };
    spawn().context(|| "cannot start the retry")?;
    Ok(path)
}

/// The flags that ask for the same job, under the same run id.
fn flags(request: &RunRequest, receipt: &Receipt, armed_by: RecordId) -> Vec<String> {
    let work = &request.work;
    let duration = |span: Span| humantime::format_duration(span.into());
    let mut flags = vec![
        "run".into(),
        "--retry".into(),
        format!("--armed-by={armed_by}"),
        format!("--channel={}", receipt.channel),
        format!("--run={}", receipt.run),
    ];
    flags.extend(request.if_due.then(|| "--if-due".into()));
    flags.extend(request.if_changed.then(|| "--if-changed".into()));
    flags.extend(
        request
            .message
            .iter()
            .map(|message| format!("--message={}", Masker::current().message(message))),
    );
    // An override is for one run, so it is not passed on. Nor is `--pull`, which has moved the branch by now.
    let commit = receipt.origin.commit.iter();
    if let Source::Commit(_) | Source::PassedOn(_) = request.source {
        flags.extend(commit.map(|commit| format!("--commit={commit}")));
    }
    flags.extend(
        request
            .timeout
            .map(|timeout| format!("--timeout={}", duration(timeout))),
    );
    flags.extend(
        request
            .wait
            .map(|wait| format!("--wait={}", duration(wait))),
    );
    flags.extend(work.targets.iter().map(|target| match &target.url {
        Some(url) => format!("--target={}={url}", target.name),
        None => format!("--target={}", target.name),
    }));
    flags.extend(work.probes.iter().map(|url| format!("--probe={url}")));
    flags.extend(
        work.subject
            .iter()
            .map(|subject| format!("--subject={subject}")),
    );
    flags.extend(
        work.version
            .iter()
            .map(|version| format!("--version={version}")),
    );
    flags
}

/// Sleeps until the retry that the record `by` armed is due, or until it is no longer armed.
pub(super) fn wait(
    workspace: &Workspace,
    channel: &ChannelName,
    subject: Option<&WorkSubject>,
    by: RecordId,
) -> Result<()> {
    loop {
        let snapshot = workspace.read(Consistency::Local)?;
        let subject = subject.map(|typed| snapshot.stored_subject(channel, typed));
        let waiting = &snapshot
            .known_state()
            .channel(channel)
            .tries(subject.as_ref())
            .armed;
        let until = match waiting.iter().find(|armed| armed.by == by) {
            Some(armed) if snapshot.now < armed.due => armed.due,
            // A run for another subject or target may hold the channel when this retry is due.
            Some(_) if retry::is_held(workspace, channel) => Instant::MAX,
            _ => return Ok(()),
        };
        workspace
            .clock
            .sleep_until(until.min(snapshot.now + LOOK_EVERY));
    }
}
