//! What a fleet keeps for itself: the members that its folder has had, and a journal of those that are unknown.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::FleetMember;
use crate::error::{Context, Error, Result};
use crate::git::Repo;
use crate::ledger::policy::Purpose;
use crate::model::{Level, Reason, Subject};
use crate::sys::text::join;
use crate::sys::{self, digest, disk, limit, path};
use crate::watchdog::check::{self, Checked};
use crate::watchdog::rules::Verdict;
use crate::workspace::{Listener, Options, Workspace, folder_name};

/// The name of a fleet's own folder.
pub(super) const FOLDER: &str = ".kittyclaw-fleet";

/// One fleet's own files.
pub struct Roster {
    fleet: PathBuf,
    folder: PathBuf,
}

impl Roster {
    /// Locates a fleet's own files: in the fleet's folder or beside its list, or under the caller's home if that place
    /// is not writable.
    pub fn of(fleet: &Path) -> Self {
        let fleet = path::canonical(fleet);
        let parent = if fleet.is_dir() {
            &fleet
        } else {
            path::parent(&fleet)
        };
        let may_write =
            |folder: &Path| nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK).is_ok();
        let shared = parent.join(FOLDER);
        let state = sys::env("XDG_STATE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(Path::new(&sys::env("HOME")?).join(".local/state")));
        let private = state.map(|state| {
            state
                .join("kittyclaw")
                .join(digest::short(&fleet.to_string_lossy()))
        });
        let is_writable = may_write(if shared.exists() { &shared } else { parent });
        let folder = if is_writable {
            shared
        } else {
            private.unwrap_or(shared)
        };
        Self { fleet, folder }
    }

    /// The names of the entries of the fleet's folder that have been members. A list needs no such memory.
    pub(super) fn members(&self) -> Result<BTreeSet<String>> {
        let file = self.folder.join("members.json");
        let Some(bytes) = self
            .fleet
            .is_dir()
            .then(|| limit::CONFIG.read(&file))
            .transpose()?
            .flatten()
        else {
            return Ok(BTreeSet::new());
        };
        serde_json::from_slice(&bytes).context(|| format!("cannot read {}", file.display()))
    }

    fn save(&self, members: &BTreeSet<String>) -> Result<()> {
        std::fs::create_dir_all(&self.folder)
            .context(|| format!("cannot create {}", self.folder.display()))?;
        disk::replace(
            &self.folder.join("members.json"),
            serde_json::json!(members).to_string().as_bytes(),
            None,
        )
    }

    /// Stops expecting the members with these names.
    pub fn forget(&self, names: &[String]) -> Result<()> {
        let mut members = self.members()?;
        for name in names {
            if members
                .extract_if(.., |entry| {
                    entry == name || folder_name(Path::new(entry)) == *name
                })
                .count()
                == 0
            {
                let hint = if self.fleet.is_dir() {
                    format!("it remembers: {}", join(&members, ", "))
                } else {
                    "take its line out of the list".into()
                };
                return Err(Error::new(format!("the fleet does not remember {name:?}")).hint(hint));
            }
        }
        if names.is_empty() {
            Ok(())
        } else {
            self.save(&members)
        }
    }

    /// Remembers the members, keeps an incident open for each that is unknown, and tells the notifiers of `config`.
    pub fn check(
        &self,
        members: &[FleetMember<Checked>],
        config: Option<&Path>,
        listener: Arc<dyn Listener>,
    ) -> Result<Checked> {
        // A second worktree of another member is temporary, so it is not remembered.
        let is_worktree = |member: &&FleetMember<Checked>| {
            std::fs::read_to_string(member.path.join(".git"))
                .is_ok_and(|link| link.contains(&*self.fleet.to_string_lossy()))
        };
        let names = members
            .iter()
            .filter(|member| {
                (member.outcome.is_ok() || member.path.join(".git").exists())
                    && !is_worktree(member)
            })
            .filter_map(|member| member.path.file_name());
        let known = self.members()?;
        let all = BTreeSet::from_iter(
            names
                .map(|name| name.to_string_lossy().into_owned())
                .chain(known.clone()),
        );
        if self.fleet.is_dir() && all != known {
            self.save(&all)?;
        }

        let journal = self
            .folder
            .join(format!("{}.git", folder_name(&self.fleet)));
        Repo::ensure_bare(&journal)?;
        let options = Options {
            config_file: Some(config.unwrap_or(Path::new("/dev/null")).into()),
            ..Options::default()
        };
        let workspace = Workspace::open(&journal, options, listener)?;
        let settings = workspace.config(Purpose::Verdict)?;
        if !settings.channels.is_empty() || !settings.queues.is_empty() {
            return Err(
                Error::new("a fleet's config has only `name` and [notify.NAME] tables")
                    .hint("each repository keeps its own channels and queues"),
            );
        }
        let verdict = |member: &FleetMember<Checked>| {
            // The subject always uses the folder's name, since a member that is gone cannot report its own.
            let subject = Subject::Other(format!(
                "repository/{}",
                member.path.file_name().unwrap_or_default().display()
            ));
            match &member.outcome {
                Ok(_) => Verdict::new(subject, Vec::new(), "it can be checked again".into()),
                Err(error) => Verdict::of_one(
                    subject,
                    Reason::Unknown,
                    Level::Alert,
                    error.message.clone(),
                ),
            }
        };
        // If two members have the same folder name, the worse verdict is kept.
        let mut verdicts = Vec::from_iter(members.iter().map(verdict));
        verdicts
            .sort_by_key(|verdict| (verdict.subject.clone(), std::cmp::Reverse(verdict.status)));
        verdicts.dedup_by_key(|verdict| verdict.subject.clone());
        let has_told_nobody = |member: &&FleetMember<Checked>| {
            member
                .outcome
                .as_ref()
                .is_ok_and(|it| !it.unheard.is_empty())
        };
        check::complete(
            &workspace,
            |transaction, policy, _| {
                check::apply(transaction, policy.rules(), verdicts.clone(), true)
            },
            &|_| (),
            &Vec::from_iter(
                members
                    .iter()
                    .filter(has_told_nobody)
                    .map(|member| verdict(member).subject),
            ),
        )
    }
}
