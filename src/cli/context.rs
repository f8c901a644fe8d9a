//! What every command in a repository starts from, and the syncing that `sync = "…"` asks for.

use std::path::{Path, PathBuf};

use super::Ui;
use crate::config::{Config, Prefer};
use crate::error::{Context as _, Error, Result};
use crate::git::{Remote, Repo};
use crate::journal::Journal;
use crate::rules::Health;
use crate::time::{Clock, Span};

const SYNC_TIMEOUT: Span = Span::seconds(30);

pub struct Context {
    pub repo: Repo,
    pub journal: Journal,
    pub ui: Ui,
    /// From `--config`.
    pub config_file: Option<PathBuf>,
}

impl Context {
    pub fn new(config_file: Option<PathBuf>, ui: Ui) -> Result<Self> {
        let repo = Repo::discover()?;
        Ok(Self {
            journal: Journal::of(&repo, Clock::from_env()?),
            repo,
            ui,
            config_file,
        })
    }

    /// The main worktree's, so that an old branch cannot change a verdict or a cap.
    pub fn config(&self) -> Result<Config> {
        Config::load(&self.repo, self.config_file.as_deref(), Prefer::Main)
    }

    /// This worktree's, for the queue that is in it.
    pub fn local_config(&self) -> Result<Config> {
        Config::load(&self.repo, self.config_file.as_deref(), Prefer::Current)
    }

    /// Where a command that the config names is run.
    pub fn root<'a>(&'a self, config: &'a Config) -> &'a Path {
        config.root.as_deref().unwrap_or(self.repo.common_dir())
    }

    pub fn program(&self) -> Result<PathBuf> {
        std::env::current_exe().context(|| "cannot find this program's own path")
    }

    fn remote<'a>(&'a self, config: &'a Config) -> Option<Remote<'a>> {
        config.sync.as_ref().map(|sync| {
            Remote::new(
                &self.repo,
                &sync.remote,
                sync.timeout.unwrap_or(SYNC_TIMEOUT).into(),
            )
        })
    }

    /// For a decision that must not be made on old records.
    pub fn sync(&self, config: &Config) -> Result<Synced> {
        let warnings = self
            .remote(config)
            .map(|remote| self.journal.sync(&remote))
            .transpose()?
            .unwrap_or_default()
            .warnings;
        warnings.iter().for_each(|warning| self.ui.warn(warning));
        Ok(Synced {
            reached: true,
            warnings,
        })
    }

    /// After a write, a failure is only a warning: under `set -e` an error would deploy again.
    pub fn try_sync(&self, config: &Config) -> Synced {
        self.sync(config)
            .unwrap_or_else(|error| self.carry_on(error))
    }

    /// Before a verdict, the local copy will do, unless there has never been one.
    pub fn sync_to_judge(&self, config: &Config) -> Result<Synced> {
        match self.sync(config) {
            Err(error)
                if self
                    .remote(config)
                    .is_some_and(|remote| self.journal.has_synced(&remote)) =>
            {
                Ok(self.carry_on(error.within("judging the local copy of the journal")))
            }
            result => result.map_err(|error| {
                error.within("this clone has never synced, so there is nothing to judge")
            }),
        }
    }

    fn carry_on(&self, error: Error) -> Synced {
        self.ui.warn_of(&error);
        Synced {
            reached: false,
            warnings: vec![error.message],
        }
    }
}

#[derive(Default)]
pub struct Synced {
    /// If not, a second try in the same command would only cost the time limit twice.
    pub reached: bool,
    pub warnings: Vec<String>,
}

impl Synced {
    /// A verdict on records that may be incomplete is never plain ok.
    pub fn health(&self) -> Health {
        if self.warnings.is_empty() {
            Health::Ok
        } else {
            Health::Warn
        }
    }
}
