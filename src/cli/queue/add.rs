//! `kittyclaw queue add`

use std::path::PathBuf;

use super::rewrite::DryRunFlag;
use crate::cli::{Exit, Ui};
use crate::error::{Error, Result};
use crate::queue::Chosen;
use crate::queue::rewrite::Rewrite;
use crate::queue::rules::plan::NewRows;
use crate::sys::limit;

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

        self.mode
            .carry_out(chosen, ui, &Rewrite::Add(new), |outcome| outcome.added())
    }
}
