//! `kittyclaw queue add`

use std::path::{Path, PathBuf};

use super::rewrite::DryRunFlag;
use crate::cli::{Exit, Ui};
use crate::error::{Error, Result};
use crate::queue::SelectedQueue;
use crate::queue::rewrite::Rewrite;
use crate::queue::rules::plan::NewRows;
use crate::sys::limit;

/// Add posts in the first slots that the projection leaves empty; all or nothing
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("new").required(true).multiple(true)))]
#[command(
    after_help = "Examples:\n  kittyclaw queue add --text 'Three ways to read a diff' --media diff.png\n  \
    kittyclaw queue add --from week-37.jsonl"
)]
pub struct AddArgs {
    /// One post's text
    #[arg(
        long,
        group = "new",
        conflicts_with = "from",
        allow_hyphen_values = true
    )]
    text: Option<String>,
    /// Its image or video; repeatable
    #[arg(long, value_name = "PATH", group = "new", conflicts_with = "from")]
    media: Vec<String>,
    /// Rows without labels, as JSON Lines or one array; - is standard input
    #[arg(long, value_name = "FILE", group = "new")]
    from: Option<PathBuf>,
    #[command(flatten)]
    mode: DryRunFlag,
}

impl AddArgs {
    pub(super) fn run(self, selected: &SelectedQueue<'_>, ui: Ui) -> Result<Exit> {
        let file = self.from.as_deref().map(read).transpose()?;
        let new = match &file {
            Some((name, bytes)) => NewRows::File { bytes, name },
            None => NewRows::One {
                text: self.text.as_deref().unwrap_or_default(),
                media: &self.media,
            },
        };
        self.mode
            .carry_out(selected, ui, &Rewrite::Add(new), |outcome| outcome.added())
    }
}

/// The name to show for the file of `--from`, and its content.
fn read(path: &Path) -> Result<(String, Vec<u8>)> {
    if path == "-" {
        let name = "standard input";
        let bytes = limit::QUEUE
            .drain(std::io::stdin())
            .map_err(|error| error.within(name))?;
        return Ok((name.into(), bytes));
    }
    let name = path.display().to_string();
    match limit::QUEUE.read(path)? {
        Some(bytes) => Ok((name, bytes)),
        None => Err(Error::new(format!("{name} does not exist"))),
    }
}
