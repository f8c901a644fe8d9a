//! `kittyclaw queue realign|add|swap|restore|drop`

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::Chosen;
use super::rewrite::{Mode, Outcome};
use crate::cli::Exit;
use crate::error::{Error, Result};
use crate::queue::plan::{Media, NewRows, News};
use crate::queue::{Situation, Store};
use crate::sys::limit;
use crate::sys::text::count;
use crate::time::{self, Zoned};

/// Give the rows the coming slots, timely ones first, keeping media alternation
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue realign --dry-run")]
pub struct Realign {
    #[command(flatten)]
    mode: Mode,
}

/// Add posts in the first slots that the projection leaves empty; all or nothing
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("new").required(true)))]
#[command(
    after_help = "Examples:\n  kittyclaw queue add --text 'Three ways to read a diff' --media diff.png\n  \
    kittyclaw queue add --from week-37.jsonl"
)]
pub struct Add {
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
    mode: Mode,
}

/// Put news in a row's place, if it will still be fresh when that row really goes out
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kittyclaw queue swap @1 --text 'Version 2 is out' --source-published 2026-09-06T08:00 --keep-media"
)]
pub struct Swap {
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
    mode: Mode,
}

/// Bring back the post that news displaced
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue restore p41")]
pub struct Restore {
    /// An id, or @N for a position in `queue project`
    #[arg(allow_hyphen_values = true)]
    row: String,
    #[command(flatten)]
    mode: Mode,
}

/// Remove a row
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue drop @3")]
pub struct Drop {
    /// An id, or @N for a position in `queue project`
    #[arg(allow_hyphen_values = true)]
    row: String,
    #[command(flatten)]
    mode: Mode,
}

impl Realign {
    pub(super) fn run(self, chosen: &Chosen<'_>) -> Result<Exit> {
        #[derive(Serialize)]
        struct Change<'a> {
            id: &'a str,
            from: Option<Zoned>,
            to: Option<Zoned>,
        }
        self.mode.carry_out(
            chosen,
            false,
            |situation, _| situation.realign(),
            |outcome| {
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
                let [before, after] =
                    [outcome.before, outcome.after].map(|situation| situation.behind().in_hours());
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
            },
        )
    }
}

impl Add {
    pub(super) fn run(self, chosen: &Chosen<'_>) -> Result<Exit> {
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
        let describe = |outcome: &Outcome<'_>| {
            (
                json!(outcome.placed()),
                format!("{} added", count(outcome.rows.len(), "row")),
            )
        };
        self.mode
            .carry_out(chosen, true, |situation, _| situation.add(&new), describe)
    }
}

impl Swap {
    pub(super) fn run(self, chosen: &Chosen<'_>) -> Result<Exit> {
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
        let decide = |situation: Situation<'_>, store: &Store<'_>| {
            situation.swap(&self.row, &news, &store.read_ledger()?)
        };
        self.mode
            .carry_out(chosen, false, decide, |outcome| outcome.single("news in"))
    }
}

impl Restore {
    pub(super) fn run(self, chosen: &Chosen<'_>) -> Result<Exit> {
        let decide = |situation: Situation<'_>, store: &Store<'_>| {
            situation.restore(
                &self.row,
                &store.read_ledger()?,
                &store.ledger_path().to_string_lossy(),
            )
        };
        self.mode
            .carry_out(chosen, false, decide, |outcome| outcome.single("restored"))
    }
}

impl Drop {
    pub(super) fn run(self, chosen: &Chosen<'_>) -> Result<Exit> {
        self.mode.carry_out(
            chosen,
            false,
            |situation, _| situation.drop_row(&self.row),
            |outcome| outcome.single("dropped"),
        )
    }
}
