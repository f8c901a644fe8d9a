//! `kittyclaw status|report|metrics`

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Context, Exit, values};
use crate::config::Queue;
use crate::error::Result;
use crate::journal::Snapshot;
use crate::ops::Watchlist;
use crate::queue::history::{self, History, Request};
use crate::sys::disk;
use crate::time::{Date, Instant, UTC};
use crate::views::terminal::Text;
use crate::views::{Overview, html, metrics, status};

/// Show what is wrong, whether to redeploy, and how everything else stands
///
/// It opens no incident and sends nothing. The exit codes are those of `watchdog check`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw status")]
pub struct Status;

/// Write one self-contained HTML page of slots, incidents and queue lag
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw report --output report.html")]
pub struct Report {
    /// The page to write, or - for standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// From this time, or this long ago
    #[arg(long, value_name = "TIME", default_value = "365d")]
    since: String,
}

/// Print Prometheus metrics, for node_exporter's textfile collector
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kittyclaw metrics --output /var/lib/node_exporter/kittyclaw.prom"
)]
pub struct Metrics {
    /// Replace this file atomically, with mode 0644 [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn with_overview(
    context: &Context,
    view: impl FnOnce(&Overview<'_>, &Snapshot) -> Result<Exit>,
) -> Result<Exit> {
    let config = context.config()?;
    let synced = context.sync_to_judge(&config)?;
    let watchlist = Watchlist::load(&context.repo, &config, &[], None)?;
    let snapshot = context.journal.read()?;
    let mut overview = Overview::gather(&context.journal, &snapshot, &watchlist)?;
    overview.status = overview.status.max(synced.health());
    Ok(view(&overview, &snapshot)?.max(synced.health().into()))
}

fn emit(context: &Context, output: Option<&Path>, text: &str, mode: Option<u32>) -> Result<Exit> {
    match output.filter(|path| *path != Path::new("-")) {
        None if context.ui.json => context.ui.show(&json!({ "text": text }), Text::default)?,
        None => context.ui.raw(text.as_bytes())?,
        Some(path) => {
            disk::replace(path, text.as_bytes(), mode)?;
            context
                .ui
                .confirm(&json!({ "output": path.to_string_lossy() }), || {
                    Text::of(format!("wrote {}", path.display()))
                });
        }
    }
    Ok(Exit::OK)
}

impl Status {
    pub fn run(self, context: &Context) -> Result<Exit> {
        with_overview(context, |overview, _| {
            context
                .ui
                .show(overview, || status::render(overview))
                .map(|()| overview.status.into())
        })
    }
}

impl Metrics {
    pub fn run(self, context: &Context) -> Result<Exit> {
        with_overview(context, |overview, _| {
            emit(
                context,
                self.output.as_deref(),
                &metrics::render(overview),
                Some(0o644),
            )
        })
    }
}

impl Report {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let since =
            values::since("--since", &self.since, UTC, context.journal.clock.now())?.instant;
        let home = context
            .repo
            .main_worktree()
            .unwrap_or_else(|| context.repo.common_dir().into());
        let title = home.file_name().unwrap_or_default().to_string_lossy();
        with_overview(context, |overview, snapshot| {
            let histories: Vec<_> = overview
                .queues
                .iter()
                .map(|view| lag_history(context, view.config, since, snapshot.now))
                .collect::<Result<_>>()?;
            let page = html::Page {
                title: &title,
                since,
                overview,
                snapshot,
                histories: &histories,
            };
            emit(context, Some(&self.output), &page.render()?, None)
        })
    }
}

fn lag_history(context: &Context, queue: &Queue, since: Instant, now: Instant) -> Result<History> {
    let Some(tip) = context
        .repo
        .find(queue.watch_rev.as_deref().unwrap_or("HEAD"))?
    else {
        return Ok(History::default());
    };
    let request = Request {
        tip,
        dates: since.in_zone(queue.zone).date()..=Date::MAX,
        every_commit: false,
        now,
    };
    history::history(&context.repo, queue, &request, context.ui.walking())
}
