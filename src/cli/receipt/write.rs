//! `kittyclaw receipt write`

use crate::cli::{Exit, Ui, values};
use crate::config::ProbeUrl;
use crate::deploy::receipt::WorkRequest;
use crate::deploy::receipt::write::{self, WriteOutcome, WriteRequest};
use crate::deploy::text::receipt as text;
use crate::error::Result;
use crate::model::{ChannelName, RunId, Status, Target, WorkSubject};
use crate::time::Instant;
use crate::workspace::Workspace;

/// Record that a deploy succeeded or failed
///
/// Exit 0 means that the receipt is on disk. Writing the same outcome for a run id again appends nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kittyclaw receipt write\n  \
    kittyclaw receipt write --channel daily --run r-17 --target fr=https://example.com/fr/")]
pub struct WriteArgs {
    #[command(flatten)]
    work: WorkFlags,
    /// How it ended [default: success]
    #[arg(long, ignore_case = true)]
    status: Option<Status>,
    /// The deploy's exit code: a success if it is 0, or one of the channel's success_codes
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
pub struct WorkFlags {
    /// The channel [default: the only one configured, else deploy]
    #[arg(long, value_name = "NAME", value_parser = values::name::<ChannelName>)]
    channel: Option<ChannelName>,
    /// The run's id, which makes a repeat harmless [default: a fresh one]
    #[arg(long, value_name = "ID", value_parser = values::name::<RunId>)]
    run: Option<RunId>,
    /// A part of the channel that is deployed; its URL is fetched only by a probe with {url}; repeatable
    #[arg(long, value_name = "NAME[=URL]", value_parser = values::target)]
    target: Vec<Target>,
    /// A URL that must answer 2xx for this to be a success, where {url} is each target's; repeatable
    #[arg(long, value_name = "URL")]
    probe: Vec<ProbeUrl>,
    /// What the work is about, such as a ticket; it needs --version
    #[arg(long, value_name = "S", requires = "version", value_parser = values::identifier::<WorkSubject>)]
    subject: Option<WorkSubject>,
    /// The version of the subject that the work reads
    #[arg(long, value_name = "V", requires = "subject", value_parser = values::identifier::<String>)]
    version: Option<String>,
}

impl From<WorkFlags> for WorkRequest {
    fn from(
        WorkFlags {
            channel,
            run,
            target,
            probe,
            subject,
            version,
        }: WorkFlags,
    ) -> Self {
        Self {
            channel,
            run,
            targets: target,
            probes: probe,
            subject,
            version,
        }
    }
}

impl WriteArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let request = WriteRequest {
            work: self.work.into(),
            status: self.status,
            exit_code: self.exit_code,
            at: self.at,
            commit: self.commit,
            message: self.message,
            meta: self.meta.into_iter().collect(),
        };
        let WriteOutcome {
            written,
            probe_failure,
        } = write::write(workspace, &request)?;

        ui.confirm(&written.stored, || text::written(&written));
        probe_failure.iter().for_each(|failure| ui.warn(failure));
        Ok(Exit::ALERT.unless(probe_failure.is_none()))
    }
}
