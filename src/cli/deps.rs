//! `kittyclaw deps`

use std::path::PathBuf;

use super::{Exit, Ui};
use crate::deploy::deps;
use crate::deploy::deps::npm::Stale;
use crate::error::Result;
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::count;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum DepsCommand {
    /// Name each package in node_modules that is missing or differs from package-lock.json
    ///
    /// It reads npm-shrinkwrap.json, or else package-lock.json (version 2 or 3). It compares names, versions, a git
    /// dependency's commit and a workspace's link with what `npm ci` would leave.
    ///
    /// Dev or peer packages may be absent if npm is set to omit them, or if none is there though other packages are.
    /// An optional package may be absent too, but a binary for this machine's os, cpu and libc only if npm omits
    /// optional ones or it has an install script. npm's settings come from the flags of `deps.restore`, npm_config_*,
    /// the project's and the user's .npmrc, and NODE_ENV.
    #[command(after_help = "Example:\n  kittyclaw deps check site")]
    Check {
        /// The folder of package-lock.json
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
}

impl DepsCommand {
    pub fn run(self, ui: Ui) -> Result<Exit> {
        let Self::Check { dir } = self;
        let found = deps::check(&dir)?;
        let row = |stale: &Stale| {
            [
                Cell::maybe(stale.expected.as_ref()),
                stale.installed.as_deref().unwrap_or("missing").into(),
                (&stale.path).into(),
            ]
        };
        let checked = count(found.checked, "package");
        ui.show(&found, || match found.stale.len() {
            0 => Text::default().tagged(
                Tone::Good,
                "ok",
                format!(": {checked} in the lockfile, none stale"),
            ),
            n => table(
                ["LOCKED", "INSTALLED", "PACKAGE"],
                found.stale.iter().map(row),
            )
            .tagged(
                Tone::Bad,
                "stale",
                format!(": {n} of {checked}; run `npm ci`"),
            ),
        })?;
        Ok(Exit::ALERT.unless(found.ok))
    }
}
