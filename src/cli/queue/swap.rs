//! `kittyclaw queue swap`

use super::rewrite::DryRunFlag;
use crate::cli::{Exit, Ui};
use crate::error::{Error, Result};
use crate::queue::SelectedQueue;
use crate::queue::rewrite::Rewrite;
use crate::queue::rules::plan::{Media, News};
use crate::time;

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

impl SwapArgs {
    pub(super) fn run(self, selected: &SelectedQueue<'_>, ui: Ui) -> Result<Exit> {
        let published = time::parse(&self.source_published, selected.queue.zone)
            .map_err(|cause| Error::new(cause).within("--source-published"))?;
        let media = if self.no_media || !self.media.is_empty() {
            Some(Media::Replace(&self.media))
        } else if self.keep_media {
            Some(Media::Keep)
        } else {
            None
        };
        let news = News {
            text: &self.text,
            published: published.instant,
            url: self.source_url.as_deref(),
            media,
        };
        self.mode
            .carry_out(selected, ui, &Rewrite::Swap(&self.row, news), |outcome| {
                outcome.single("news in")
            })
    }
}
