//! `kittyclaw queue realign|add|swap|restore|drop`

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::rewrite::{BeforeAndAfter, DryRunFlag};
use crate::cli::{Exit, Ui};
use crate::error::{Error, Result};
use crate::queue::Chosen;
use crate::queue::rewrite::Rewrite;
use crate::queue::rules::plan::{Media, NewRows, News};
use crate::sys::limit;
use crate::sys::text::count;
use crate::time::{self, Zoned};

/// Give the rows the coming slots, timely ones first, keeping media alternation
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue realign --dry-run")]
pub struct RealignArgs {
    #[command(flatten)]
    mode: DryRunFlag,
}

/// Add posts in the first slots that the projection leaves empty; all or nothing
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("new").required(true)))]
#[command(
    after_help = "Examples:\n  kittyclaw queue add --text 'Three ways to read a diff' --media diff.png\n  \
    kittyclaw queue add --from week-37.jsonl"
)]
pub struct AddArgs {
    /// One post's text
    #[arg(long, group = "new", allow_hyphen_values = true)]
    text: Option<String>,
    /// Its image or video; repeatable
    #[arg(long, value_name = "PATH", conflicts_with = "from")]
    media: Vec<String>,
    /// Rows without labels, as JSON Lines or one array; - is standard input
    #[arg(long, value_name = "FILE", group = "new")]
    from: Option<PathBuf>,
    #[command(flatten)]
    mode: DryRunFlag,
}

/// Put news in a row's place, if it will still be fresh when that row really goes out
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kittyclaw queue swap @1 --text 'Version 2 is out' --source-published 2026-09-06T08:00 --keep-media"
)]
pub struct SwapArgs {
    /// An id, or @N for a position in `queue project`
    #[arg(allow_hyphen_values = true)]
    row: String,
    /// The news
    #[arg(long, allow_hyphen_values = true)]
    text: String,
    /// When its source was published, in the queue's zone unless it has an offset
    #[arg(long, value_name = "TIME")]
    source_published: String,
    /// Where
    #[arg(long, value_name = "URL")]
    source_url: Option<String>,
    /// Its image or video; repeatable
    #[arg(long, value_name = "PATH", group = "medium")]
    media: Vec<String>,
    /// Keep the row's media
    #[arg(long, group = "medium")]
    keep_media: bool,
    /// Remove the row's media
    #[arg(long, group = "medium")]
    no_media: bool,
    #[command(flatten)]
    mode: DryRunFlag,
}

/// Bring back the post that news displaced
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue restore p41")]
pub struct RestoreArgs {
    /// An id, or @N for a position in `queue project`
    #[arg(allow_hyphen_values = true)]
    row: String,
    #[command(flatten)]
    mode: DryRunFlag,
}

/// Remove a row
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue drop @3")]
pub struct DropArgs {
    /// An id, or @N for a position in `queue project`
    #[arg(allow_hyphen_values = true)]
    row: String,
    #[command(flatten)]
    mode: DryRunFlag,
}

impl RealignArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        #[derive(Serialize)]
        struct Change<'a> {
            id: &'a str,
            from: Option<Zoned>,
            to: Option<Zoned>,
        }
        self.mode
            .carry_out(chosen, ui, &Rewrite::Realign, |outcome| {
                let moves = outcome
                    .rows
                    .iter()
                    .filter_map(|[was, is]| outcome.clocks(*was).zip(outcome.clocks(*is)));
                let moves = moves.map(|(was, is)| Change {
                    id: is.id,
                    from: was.planned_for,
                    to: is.planned_for,
                });
                let changes: Vec<_> = moves.filter(|change| change.from != change.to).collect();
                let timely = outcome
                    .after
                    .document
                    .posts()
                    .filter(|(_, post)| post.source.is_some())
                    .count();
                let [before, after] = [outcome.before, outcome.after]
                    .map(|situation| situation.project().figures().lag.in_hours());
                let (rows, written) = (outcome.rows.len(), outcome.written);
                let relabelled = format!("{} of {} relabelled", changes.len(), count(rows, "row"));
                let summary = format!("{relabelled}, {timely} timely; lag {before} → {after}");
                let json = json!({
                    "rows": rows,
                    "timely": timely,
                    "lagHoursBefore": before,
                    "lagHoursAfter": after,
                    "changes": changes,
                    "written": written,
                });
                (json, summary)
            })
    }
}

impl AddArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        let name = self
            .from
            .as_ref()
            .map(|path| path.to_string_lossy())
            .unwrap_or_default();
        let bytes = match &self.from {
            None => Vec::new(),
            Some(_) if name == "-" => limit::QUEUE
                .drain(std::io::stdin())
                .map_err(|error| error.within("standard input"))?,
            Some(path) => limit::QUEUE
                .read(path)?
                .ok_or_else(|| Error::new(format!("{name} does not exist")))?,
        };
        let new = self.text.as_ref().map_or(
            NewRows::File {
                bytes: &bytes,
                name: if name == "-" { "standard input" } else { &name },
            },
            |text| NewRows::One {
                text,
                media: &self.media,
            },
        );
        let describe = |outcome: &BeforeAndAfter<'_>| {
            (
                json!(outcome.placed()),
                format!("{} added", count(outcome.rows.len(), "row")),
            )
        };
        self.mode
            .carry_out(chosen, ui, &Rewrite::Add(new), describe)
    }
}

impl SwapArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        let published = time::parse(&self.source_published, chosen.queue.zone)
            .map_err(|cause| Error::new(cause).within("--source-published"))?;
        let replaced =
            (self.no_media || !self.media.is_empty()).then_some(Media::Replace(&self.media));
        let media = replaced.or(self.keep_media.then_some(Media::Keep));
        let news = News {
            text: &self.text,
            published: published.instant,
            url: self.source_url.as_deref(),
            media,
        };
        self.mode
            .carry_out(chosen, ui, &Rewrite::Swap(&self.row, news), |outcome| {
                outcome.single("news in")
            })
    }
}

impl RestoreArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        self.mode
            .carry_out(chosen, ui, &Rewrite::Restore(&self.row), |outcome| {
                outcome.single("restored")
            })
    }
}

impl DropArgs {
    pub(super) fn run(self, chosen: &Chosen<'_>, ui: Ui) -> Result<Exit> {
        self.mode
            .carry_out(chosen, ui, &Rewrite::Drop(&self.row), |outcome| {
                outcome.single("dropped")
            })
    }
}
