//! `kittyclaw deps`

use std::path::PathBuf;

use super::{Exit, Ui};
use crate::deploy::deps;
use crate::deploy::text::deps as text;
use crate::error::Result;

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
        ui.show(&found, || text::render(&found))?;
        Ok(Exit::ALERT.unless(found.ok))
    }
}
