//! Running the queue's `command` on a row that has been claimed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::process::Command;
use std::time::{Duration, Instant};

use super::SendRequest;
use super::claim::{Claimed, Sender};
use crate::process::child::Supervisor;
use crate::sys::lock::Lock;
use crate::sys::process::{self, Ending};
use crate::sys::{http, secrets};

const LONGEST_URL: i64 = 2048;

/// Runs the queue's command. Returns how it ended, and its last line of output if that is a URL.
pub(super) fn run(
    sender: &Sender<'_>,
    claimed: &Claimed,
    request: SendRequest,
    lock: &Lock,
    supervisor: &mut Supervisor,
) -> (Ending, Option<String>) {
    let workspace = sender.workspace;
    let root = workspace
        .repo
        .worktree()
        .map_or_else(|| workspace.config_root(), Into::into);
    let mut command = process::command_in(&sender.queue.command, &root);
    workspace.clock.share_with(&mut command);
    if let Some(target) = sender.target {
        command.env("KITTYCLAW_TARGET", target);
    }
    if let Some(key) = &claimed.post.retry_key {
        command.env("KITTYCLAW_POST_KEY", key);
    }
    let mut output = match connect(&mut command, claimed) {
        Ok(output) => output,
        Err(cause) => return (Ending::not_started(&command, cause), None),
    };
    let deadline = Instant::now() + Duration::from(sender.queue.timeout);
    let ending = supervisor.run(&mut command, &[lock], deadline);
    // The post must be recorded even if nobody is left to read the output.
    let _ = relay(&mut output, request);
    (ending, last_url(&mut output))
}

/// Gives the command its row, and returns the file that takes its output. A pipe would stop the command in the middle of
/// a post if this process died.
fn connect(command: &mut Command, claimed: &Claimed) -> io::Result<File> {
    process::feed(command, &serde_json::to_vec(&claimed.offered)?)?;
    let output = tempfile::tempfile()?;
    command.stdout(output.try_clone()?);
    Ok(output)
}

fn relay(output: &mut File, request: SendRequest) -> io::Result<u64> {
    output.rewind()?;
    if request.divert_output {
        io::copy(output, &mut io::stderr())
    } else {
        io::copy(output, &mut io::stdout())
    }
}

/// The last line of `output`, with any secret masked, if that line is a URL.
fn last_url(output: &mut File) -> Option<String> {
    output
        .seek(SeekFrom::End(-LONGEST_URL))
        .or_else(|_| output.seek(SeekFrom::Start(0)))
        .ok()?;
    let mut end = Vec::new();
    output.read_to_end(&mut end).ok()?;
    let end = String::from_utf8_lossy(&end);
    let line = end.trim_end().lines().next_back()?.trim();
    let is_url = !line.contains(' ') && http::parse_url(line).is_ok();
    is_url.then(|| secrets::mask_url(line))
}
