//! The tips of local and remote branches.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{ObjectId, Repo};
use crate::error::Result;

/// The tips of some branches, by their short names.
#[derive(Debug, Clone, Default)]
pub struct Branches {
    /// The name of the default branch, if known.
    pub default: Option<String>,
    pub tips: BTreeMap<String, ObjectId>,
}

impl Branches {
    /// Reads what `git ls-remote --symref` prints.
    pub(super) fn from_listing(listing: &str) -> Self {
        let mut branches = Self::default();
        for (value, name) in listing.lines().filter_map(|line| line.split_once('\t')) {
            if let Some(default) = value.strip_prefix("ref: refs/heads/")
                && name == "HEAD"
            {
                branches.default = Some(default.into());
            } else if let Some((name, tip)) =
                name.strip_prefix("refs/heads/").zip(value.parse().ok())
            {
                branches.tips.insert(name.into(), tip);
            }
        }
        branches
    }
}

impl Repo {
    /// The remote that the code comes from: the only remote, or else `origin`.
    pub fn default_remote(&self) -> Option<String> {
        Some(
            self.gix
                .remote_default_name(gix::remote::Direction::Fetch)?
                .to_string(),
        )
    }

    /// The local branches, and the default remote's branches as of this clone's last fetch.
    pub fn known_branches(&self) -> Result<[Branches; 2]> {
        let listing = self
            .git
            .command(&[
                "for-each-ref",
                "--format=%(refname) %(objectname) %(symref)",
                "refs/heads",
                "refs/remotes",
            ])
            .output()?;
        let mut local = Branches::default();
        let mut tracked = Branches::default();
        let prefix = self
            .default_remote()
            .map(|remote| format!("refs/remotes/{remote}/"));
        let of_remote = |name: &str| name.strip_prefix(prefix.as_deref()?).map(String::from);
        for line in String::from_utf8_lossy(&listing).lines() {
            let [name, tip, target] = line.split(' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            let Ok(tip) = tip.parse() else { continue };
            match (name.strip_prefix("refs/heads/"), of_remote(name)) {
                (Some(name), _) => local.tips.extend([(name.into(), tip)]),
                (_, Some(name)) if name == "HEAD" => tracked.default = of_remote(target),
                (_, name) => tracked.tips.extend(name.map(|name| (name, tip))),
            }
        }
        Ok([local, tracked])
    }

    /// The branches that the remote at `address` has now.
    pub fn remote_branches(&self, address: &str, limit: Duration) -> Result<Branches> {
        let command = self.git.command(&[
            "ls-remote",
            "--symref",
            "--",
            address,
            "HEAD",
            "refs/heads/*",
        ]);
        let listing = command.limit(limit).output()?;
        Ok(Branches::from_listing(&String::from_utf8_lossy(&listing)))
    }
}
