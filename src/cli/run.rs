//! `kittyclaw run`

use std::ffi::OsString;
use std::path::Path;

use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::receipt::WorkFlags;
use super::ui::Refused;
use super::{Exit, Ui};
use crate::error::{Error, Result};
use crate::model::{ChannelName, Receipt, RecordId, Status};
use crate::ops::run::{Finished, RunOutcome, RunRequest, Runner, Sequel};
use crate::ops::{self, Workspace, retry};
use crate::sys::text::shell_word;
use crate::time::Span;
use crate::views::terminal::Text;

/// From sysexits.h: EX_IOERR and EX_TEMPFAIL.
const UNRECORDED: Exit = Exit(74);
const REFUSED: Exit = Exit(75);

/// Run a deploy under the retry cap, and record how it ended
///
/// Exits with the command's own code; 124 timed out; 126 or 127 could not start; 2 a probe, step or
/// dependency check failed; 3 usage or config; 75 refused, and nothing ran; 74 the work succeeded
/// but its receipt could not be written.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kittyclaw run --if-due --quiet\n  \
    kittyclaw run --channel daily --retry --probe https://example.com/ -- ./deploy.sh")]
pub struct RunArgs {
    #[command(flatten)]
    work: WorkFlags,
    /// Do nothing if the current slot, or max_age, has its success; with no default channel, run each that is due
    #[arg(long)]
    if_due: bool,
    /// After a failure, leave a process behind to try again
    #[arg(long)]
    retry: bool,
    /// Print the command's output only if it fails, and otherwise nothing
    #[arg(long)]
    output_on_failure: bool,
    /// Go on even if the remote cannot be reached, in a clone that would otherwise refuse
    #[arg(long, conflicts_with = "if_due")]
    offline: bool,
    /// If another run of the channel is going, wait this long for it to end, then decide again
    #[arg(long, value_name = "DURATION")]
    wait: Option<Span>,
    /// Stop the command after this long [default: the channel's, else 1h]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// This is the detached retry that the record with this id armed
    #[arg(long, hide = true, requires = "channel")]
    armed_by: Option<RecordId>,
    /// The command; no shell reads it [default: the channel's, from the worktree root]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// One call of `run`, which may serve several channels.
struct Call<'a> {
    workspace: &'a Workspace,
    ui: Ui,
    program: &'a Path,
}

impl RunArgs {
    pub fn run(self, mut workspace: Workspace, ui: Ui) -> Result<Exit> {
        // Now, because the deploy may replace the binary.
        let program = ops::program()?;
        let Self {
            work,
            if_due,
            retry,
            output_on_failure,
            offline,
            wait,
            timeout,
            armed_by,
            command,
        } = self;
        let request = RunRequest {
            work: work.into(),
            if_due,
            retry,
            output_on_failure,
            offline,
            wait,
            timeout,
            armed_by,
            command,
        };
        if let Some((by, channel)) = armed_by.zip(request.work.channel.as_ref()) {
            workspace = retry::wait(workspace, channel, request.work.subject.as_ref(), by)?;
            ui.note(format!("retry of {channel} at {}", workspace.now()));
        }

        let call = Call {
            workspace: &workspace,
            ui,
            program: &program,
        };
        let mut runner = Runner::new(&workspace);
        if let Some(channels) = runner.several_channels(&request)? {
            return Ok(call.each(&mut runner, &request, channels));
        }
        let outcome = runner.run(&request);
        if let Some(result) = json_of(&outcome) {
            ui.confirm(&result, Text::default);
        }
        Ok(call.conclude(&request, outcome))
    }
}

/// What `--json` says of one attempt. An error has no JSON.
fn json_of(outcome: &Result<RunOutcome>) -> Option<Box<RawValue>> {
    match outcome {
        Ok(RunOutcome::NothingToDo(why)) => {
            to_raw_value(&json!({ "ran": false, "message": why })).ok()
        }
        Ok(RunOutcome::Ran(finished)) => to_raw_value(&finished.recorded.as_ref().ok()?.0).ok(),
        Err(error) => to_raw_value(&Refused::of(error)?).ok(),
    }
}

impl Call<'_> {
    /// Runs the channels in turn. The exit code is that of the first that failed, or else a refusal's.
    fn each(
        &self,
        runner: &mut Runner<'_>,
        request: &RunRequest,
        channels: Vec<ChannelName>,
    ) -> Exit {
        let (mut results, mut exit) = (Vec::new(), Exit::OK);
        for channel in channels {
            let mut request = request.clone();
            request.work.channel = Some(channel.clone());
            let outcome = runner.run(&request);
            let is_cancelled = matches!(&outcome, Ok(RunOutcome::Ran(ran)) if ran.receipt.status == Status::Cancelled);
            let result = json_of(&outcome);
            let Exit(code) = self.conclude(&request, outcome);
            results.push(json!({ "channel": channel, "exitCode": code, "result": result }));
            if code != 0 && [Exit::OK, REFUSED].contains(&exit) {
                exit = Exit(code);
            }
            if is_cancelled {
                break;
            }
        }
        self.ui.confirm(&results, Text::default);
        exit
    }

    /// Tells people what became of one attempt, and gives its exit code.
    fn conclude(&self, request: &RunRequest, outcome: Result<RunOutcome>) -> Exit {
        let ui = self.ui;
        match outcome {
            Ok(RunOutcome::NothingToDo(why)) => {
                Ui {
                    quiet: ui.quiet || request.output_on_failure,
                    ..ui
                }
                .note(why);
                Exit::OK
            }
            Ok(RunOutcome::Ran(finished)) => self.report(request, *finished),
            // Cron calls again and again while a channel waits, and would mail each refusal.
            Err(error) if error.refusal.is_some() && (ui.quiet || ui.json) => REFUSED,
            Err(error) => {
                ui.error(&error);
                if error.refusal.is_some() {
                    REFUSED
                } else {
                    Exit::UNKNOWN
                }
            }
        }
    }

    fn report(
        &self,
        request: &RunRequest,
        Finished {
            receipt,
            exit,
            recorded,
        }: Finished,
    ) -> Exit {
        let (
            ui,
            Receipt {
                channel,
                run,
                status,
                ..
            },
        ) = (self.ui, &receipt);
        let flag = format!("--channel {}", shell_word(channel));
        let (stored, sequel) = match recorded {
            Ok(recorded) => recorded,
            Err(error) => {
                let (what, exit) = match receipt.work_is_done() {
                    true => ("the work succeeded, so do not rerun it", UNRECORDED),
                    false => ("the work did not succeed", Exit(exit)),
                };
                let record = format!(
                    "kittyclaw receipt write {flag} --run {} --status {status}",
                    shell_word(run)
                );
                let unwritten = Error::new(format!("{what}; but its receipt could not be written"));
                ui.error(
                    &unwritten
                        .details([error.message])
                        .hint(format!("mend that, then run `{record}`")),
                );
                return exit;
            }
        };

        let (attempt, took) = (
            receipt.attempt.unwrap_or(1),
            Span::millis(receipt.timing.duration_ms.unwrap_or(0)),
        );
        let why = receipt
            .notes
            .message
            .as_ref()
            .map(|message| format!(": {message}"))
            .unwrap_or_default();
        let summary =
            format!("{channel}: {status} after {took} (run {run}, attempt {attempt}){why}");
        if !receipt.is_success() {
            ui.warn(summary)
        } else if !request.output_on_failure {
            ui.note(summary)
        }

        match sequel {
            Sequel::Nothing => {}
            Sequel::Blocked(why) => ui.warn_of(
                &Error::new(format!("{channel} is now blocked: {why}")).hint(format!(
                    "mend the cause, then run `kittyclaw retry reset {flag}`"
                )),
            ),
            Sequel::Armed { by, due } => match retry::detach(
                self.workspace,
                self.program,
                &self.again(request, &receipt, by),
            ) {
                Ok(log) => ui.note(format!(
                    "retrying in {}; its output goes to {}",
                    due - stored.record.at,
                    log.display()
                )),
                Err(error) => ui.warn_of(&error),
            },
        }
        Exit(exit)
    }

    /// The arguments of the detached retry: the same job, under the same run id.
    fn again(&self, request: &RunRequest, receipt: &Receipt, armed_by: RecordId) -> Vec<OsString> {
        let work = &request.work;
        let duration = |span: Span| humantime::format_duration(span.into());
        let mut flags = vec![
            "run".into(),
            "--retry".into(),
            format!("--armed-by={armed_by}"),
        ];
        flags.extend([
            format!("--channel={}", receipt.channel),
            format!("--run={}", receipt.run),
        ]);
        flags.extend(request.if_due.then(|| "--if-due".into()));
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

        let mut arguments: Vec<_> = flags.into_iter().map(OsString::from).collect();
        arguments.extend(
            self.workspace
                .options
                .config_file
                .iter()
                .flat_map(|file| ["--config".into(), file.into()]),
        );
        arguments.push("--".into());
        arguments.extend(request.command.iter().cloned());
        arguments
    }
}
