//! `kittyclaw run`

use std::ffi::OsString;
use std::path::Path;

use serde_json::json;

use super::receipt::Work;
use super::{Context, Exit};
use crate::config::{Channel, Config, FILE_NAME};
use crate::error::{Context as _, Error, Result};
use crate::model::record::{Id, Receipt, Status};
use crate::run::{Begun, Finished, Job, Sequel, retry};
use crate::sys::text::{join, shell_word};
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
pub struct Run {
    #[command(flatten)]
    work: Work,
    /// Do nothing if the current slot, or max_age, has its success
    #[arg(long)]
    if_due: bool,
    /// After a failure, leave a process behind to try again
    #[arg(long)]
    retry: bool,
    /// Stop the command after this long [default: the channel's, else 1h]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// This is the detached retry that the record with this id armed
    #[arg(long, hide = true, requires = "channel")]
    armed_by: Option<Id>,
    /// The command; no shell reads it [default: the channel's, from the worktree root]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self, mut context: Context) -> Result<Exit> {
        // Now, because the deploy may replace the binary.
        let program = context.program()?;
        if let Some((armed_by, channel)) = self.armed_by.zip(self.work.channel.as_ref()) {
            retry::wait(
                &mut context.journal,
                channel,
                self.work.subject.as_deref(),
                armed_by,
            )?;
            context.ui.note(format!(
                "retry of {channel} at {}",
                context.journal.clock.now()
            ));
        }
        self.attempt(&context, &program)
            .or_else(|error| match error.refusal {
                // Cron calls again and again while a channel waits, and would mail each refusal.
                Some(_) if context.ui.quiet && !context.ui.json => Ok(REFUSED),
                Some(_) => {
                    context.ui.error(&error);
                    Ok(REFUSED)
                }
                None => Err(error),
            })
    }

    fn attempt(&self, context: &Context, program: &Path) -> Result<Exit> {
        let (config, ui) = (context.config()?, context.ui);
        let job = self.job(context, &config)?;
        let unattended = self.if_due || self.armed_by.is_some();
        if unattended {
            context
                .sync(&config)
                .map_err(|error| error.within("nothing was run"))?;
        } else {
            context.try_sync(&config);
        }
        let attempt = match job.begin(&context.journal)? {
            Begun::Attempt(attempt) => attempt,
            Begun::NothingToDo(why) => {
                ui.confirm(&json!({ "ran": false, "message": why }), Text::default);
                ui.note(why);
                return Ok(Exit::OK);
            }
        };
        config
            .undeclared(&job.receipt.channel)
            .into_iter()
            .for_each(|warning| ui.warn(warning));
        if config.sync.is_some() {
            // A start that other clones cannot see would not stop them deploying too.
            let published = match context.sync(&config) {
                Err(error) if unattended => Err(error.within("nothing was run")),
                Err(error) => {
                    ui.warn_of(&error);
                    Ok(())
                }
                Ok(_) => attempt.check_for_rival(),
            };
            if let Err(why) = published {
                attempt.withdraw(&why)?;
                let _ = context.sync(&config);
                return Err(why);
            }
        }
        let exit = self.conclude(context, attempt.perform(|news| ui.note(news)), program);
        context.try_sync(&config);
        Ok(exit)
    }

    fn job(&self, context: &Context, config: &Config) -> Result<Job> {
        let receipt = self.work.receipt(&context.repo, config.default_channel())?;
        let name = &receipt.channel;
        let channel = config.channel(name);
        if self.if_due && channel.cadence.is_none() {
            return Err(
                Error::new(format!("--if-due cannot tell when {name} is due")).hint(format!(
                    "give [channel.{name}] a `schedule` or `max_age` in {FILE_NAME}"
                )),
            );
        }
        if self.timeout == Some(Span::ZERO) {
            return Err(Error::new(
                "a --timeout of zero would stop the command at once",
            ));
        }
        let root = context
            .repo
            .worktree()
            .unwrap_or(context.repo.common_dir())
            .to_owned();
        let (command, dir) = match (&self.command[..], &channel.command[..]) {
            ([], []) => {
                return Err(Error::new(format!("there is no command to run for {name}"))
                    .hint(format!("give one after `--`, or set `command` under [channel.{name}] in {FILE_NAME}")));
            }
            ([], configured) => (
                configured.iter().map(OsString::from).collect(),
                root.clone(),
            ),
            (given, _) => (
                given.to_vec(),
                std::env::current_dir().context(|| "cannot find the current directory")?,
            ),
        };
        Ok(Job {
            probes: channel
                .probes
                .iter()
                .chain(
                    self.work
                        .probe
                        .iter()
                        .filter(|url| !channel.probes.contains(url)),
                )
                .cloned()
                .collect(),
            channel: Channel {
                timeout: self.timeout.unwrap_or(channel.timeout),
                ..channel
            },
            receipt,
            known_run: self.work.run.is_some(),
            if_due: self.if_due,
            arm_retry: self.retry,
            armed_by: self.armed_by,
            command,
            dir,
            root,
        })
    }

    fn conclude(
        &self,
        context: &Context,
        Finished {
            receipt,
            exit,
            recorded,
        }: Finished,
        program: &Path,
    ) -> Exit {
        let ui = context.ui;
        let Receipt {
            channel,
            run,
            status,
            ..
        } = &receipt;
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
                ui.error(
                    &Error::new(format!("{what}; but its receipt could not be written"))
                        .details([error.message])
                        .hint(format!("mend that, then run `{record}`")),
                );
                return exit;
            }
        };
        ui.confirm(&stored, Text::default);
        let (attempt, took) = (
            receipt.attempt.unwrap_or(1),
            Span::millis(receipt.duration_ms.unwrap_or(0)),
        );
        let summary = join(
            [format!(
                "{channel}: {status} after {took} (run {run}, attempt {attempt})"
            )]
            .iter()
            .chain(&receipt.message),
            ": ",
        );
        if *status == Status::Success {
            ui.note(summary)
        } else {
            ui.warn(summary)
        }
        let followed = sequel.and_then(|sequel| match sequel {
            Sequel::Nothing => Ok(()),
            Sequel::Blocked(why) => Err(Error::new(format!("{channel} is now blocked: {why}"))
                .hint(format!(
                    "mend the cause, then run `kittyclaw retry reset {flag}`"
                ))),
            Sequel::Armed { by, due } => {
                let log = retry::detach(
                    &context.journal,
                    program,
                    &self.again(context, &receipt, by),
                )?;
                ui.note(format!(
                    "retrying in {}; its output goes to {}",
                    due - stored.record.at,
                    log.display()
                ));
                Ok(())
            }
        });
        followed.unwrap_or_else(|error| ui.warn_of(&error));
        Exit(exit)
    }

    /// The arguments of the detached retry: the same job, under the same run id.
    fn again(&self, context: &Context, receipt: &Receipt, armed_by: Id) -> Vec<OsString> {
        let Work {
            target,
            probe,
            subject,
            version,
            ..
        } = &self.work;
        let mut flags = vec![
            "run".into(),
            "--retry".into(),
            format!("--armed-by={armed_by}"),
        ];
        flags.extend([
            format!("--channel={}", receipt.channel),
            format!("--run={}", receipt.run),
        ]);
        flags.extend(self.if_due.then(|| "--if-due".into()));
        flags
            .extend(self.timeout.map(|timeout| {
                format!("--timeout={}", humantime::format_duration(timeout.into()))
            }));
        flags.extend(target.iter().map(|target| {
            format!(
                "--target={}={}",
                target.name,
                target.url.as_deref().unwrap_or_default()
            )
        }));
        flags.extend(probe.iter().map(|url| format!("--probe={url}")));
        flags.extend(subject.iter().map(|subject| format!("--subject={subject}")));
        flags.extend(version.iter().map(|version| format!("--version={version}")));
        let config = context
            .config_file
            .iter()
            .flat_map(|file| ["--config".into(), file.into()]);
        flags
            .into_iter()
            .map(OsString::from)
            .chain(config)
            .chain(["--".into()])
            .chain(self.command.iter().cloned())
            .collect()
    }
}
