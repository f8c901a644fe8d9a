//! `kittyclaw receipt write`

use url::Url;

use crate::cli::{Context, Exit, values};
use crate::error::Result;
use crate::git::Repo;
use crate::model::record::{Body, Cause, Receipt, Status, Target};
use crate::process::probe;
use crate::receipt::{self, Enclosing};
use crate::sys::http;
use crate::time::Instant;
use crate::views::terminal::Text;

/// Record that a deploy succeeded or failed
///
/// Exit 0 means that the receipt is on disk. Writing the same outcome for a run id again appends nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kittyclaw receipt write\n  \
    kittyclaw receipt write --channel daily --run r-17 --target fr=https://example.com/fr/")]
pub struct Write {
    #[command(flatten)]
    work: Work,
    /// How it ended [default: success]
    #[arg(long, ignore_case = true)]
    status: Option<Status>,
    /// The deploy's exit code: 0 is a success, any other a failure
    #[arg(
        long,
        value_name = "N",
        conflicts_with = "status",
        allow_negative_numbers = true
    )]
    exit_code: Option<i32>,
    /// When it happened, in UTC unless it has an offset [default: now]
    #[arg(long, value_name = "TIME", value_parser = values::instant)]
    at: Option<Instant>,
    /// The commit that was deployed [default: HEAD]
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
    /// A note for people
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// A note for programs; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    meta: Vec<(String, String)>,
}

// The flags that `receipt write` and `run` share.
#[derive(clap::Args)]
pub struct Work {
    /// The channel [default: the only one configured, else deploy]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    pub channel: Option<String>,
    /// The run's id, which makes a repeat harmless [default: a fresh one]
    #[arg(long, value_name = "ID", value_parser = values::name)]
    pub run: Option<String>,
    /// A part of the channel that is deployed; repeatable
    #[arg(long, value_name = "NAME[=URL]", value_parser = values::target)]
    pub target: Vec<Target>,
    /// A URL that must answer 2xx for this to be a success; repeatable
    #[arg(long, value_name = "URL", value_parser = http::parse_url)]
    pub probe: Vec<Url>,
    /// What the work is about, such as a ticket
    #[arg(long, value_name = "S", requires = "version", value_parser = values::name)]
    pub subject: Option<String>,
    /// The version of the subject that the work reads
    #[arg(long, value_name = "V", requires = "subject", value_parser = values::name)]
    pub version: Option<String>,
}

impl Work {
    pub fn receipt(&self, repo: &Repo, default_channel: &str) -> Result<Receipt> {
        let blank = receipt::blank(repo, self.channel.as_deref().unwrap_or(default_channel))?;
        let run = self.run.clone().unwrap_or(blank.run);
        Ok(Receipt {
            run,
            targets: self.target.clone(),
            subject: self.subject.clone(),
            version: self.version.clone(),
            ..blank
        })
    }
}

impl Write {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Context {
            repo, journal, ui, ..
        } = context;
        let config = context.config()?;
        self.at
            .map_or(Ok(()), |at| receipt::refuse_future(at, journal.clock.now()))?;
        // Only `run` gives the verdict on its own work, even if the script names its run id.
        let enclosing = Enclosing::find(journal)?.filter(|outer| {
            let agrees =
                |given: &Option<String>, outer| given.as_ref().is_none_or(|given| given == outer);
            agrees(&self.work.channel, &outer.channel) && agrees(&self.work.run, &outer.run)
        });
        let by_code = self.exit_code.map(|code| {
            if code == 0 {
                Status::Success
            } else {
                Status::Failure
            }
        });
        let mut receipt = Receipt {
            status: self.status.or(by_code).unwrap_or(Status::Success),
            exit_code: self.exit_code,
            message: self.message,
            meta: self.meta.into_iter().collect(),
            ..self.work.receipt(repo, config.default_channel())?
        };
        if let Some(revision) = &self.commit {
            let commit = Some(repo.resolve(revision)?.to_string());
            receipt.branch.take_if(|_| commit != receipt.commit);
            receipt.commit = commit;
        }
        if receipt.is_success() {
            receipt.probes = probe::all(&self.work.probe);
        }
        let probe_failure = probe::failure(&receipt.probes);
        if probe_failure.is_some() {
            (receipt.status, receipt.reason) = (Status::Failure, Some(Cause::ProbeFailed));
        }

        let (status, is_step, known_run) =
            (receipt.status, enclosing.is_some(), self.work.run.is_some());
        if let Some(Enclosing { channel, run }) = enclosing {
            (receipt.channel, receipt.run) = (channel, run);
        }
        let what = format!(
            " {} of {}, run {}",
            if is_step { "step" } else { "receipt" },
            receipt.channel,
            receipt.run
        );
        let mut warnings = Vec::from_iter(config.undeclared(&receipt.channel).filter(|_| !is_step));
        if status == Status::Started && !known_run && !is_step {
            warnings.push(format!(
                "finish this run with `--run {}`, or it will be reported as stuck",
                receipt.run
            ));
        }
        let body = if is_step {
            Body::Step(receipt)
        } else {
            Body::Receipt(receipt)
        };
        // First too, or a fresh clone's receipt would sort before the records that it follows.
        let in_touch = !is_step && context.try_sync(&config).reached;
        let written = receipt::write(&mut journal.lock()?, body, self.at, known_run)?;

        let (id, again) = (
            written.stored.record.id.short(),
            if written.repeat {
                " (recorded before)"
            } else {
                ""
            },
        );
        ui.confirm(&written.stored, || {
            Text::default().tagged(status, status, format!(":{what}, id {id}{again}"))
        });
        warnings
            .iter()
            .chain(&probe_failure)
            .for_each(|warning| ui.warn(warning));
        if in_touch {
            context.try_sync(&config);
        }
        Ok(Exit::ALERT.unless(probe_failure.is_none()))
    }
}
