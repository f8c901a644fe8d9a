//! A worktree that a run has switched to another commit, and left there because it may be what is served.
//!
//! A note in the worktree's own git directory says where it came from. If the note is lost, the worktree is simply on a
//! detached HEAD, and a run deploys that.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{ObjectId, Repo};
use crate::error::{Context, Error, Result};
use crate::sys::disk;

const NOTE: &str = "kittyclaw-parked";

/// Where a parked worktree came from, and who parked it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parking {
    pub left: Head,
    /// The channels whose runs have moved the worktree since it left.
    pub channels: Vec<String>,
    /// The commit that it is parked at. During a switch, in case that is killed, the list has both ends.
    at: Vec<String>,
    /// The time of the reflog's entry for that switch.
    moved_at: Option<i64>,
}

/// What a worktree's HEAD points at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Head {
    Branch(String),
    Detached(String),
}

impl std::fmt::Display for Head {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Branch(name) => f.write_str(name),
            Self::Detached(commit) => write!(f, "{commit:.10}"),
        }
    }
}

impl Parking {
    /// The commit that the worktree is parked at.
    pub fn commit(&self) -> Result<ObjectId> {
        self.at
            .concat()
            .parse()
            .context(|| "cannot tell where the worktree was parked")
    }
}

impl Repo {
    /// Where this worktree came from, if it is parked. It no longer is once someone has moved its HEAD.
    pub fn parking(&self) -> Option<Parking> {
        let parking: Parking = serde_json::from_slice(&fs::read(self.parking_note()).ok()?).ok()?;
        let (Some(commit), None) = self.head_and_branch().ok()? else {
            return None;
        };
        let has_moved = parking
            .moved_at
            .zip(self.last_move())
            .is_some_and(|(ours, last)| last > ours);
        let at = vec![commit.to_string()];
        (parking.at.contains(&at[0]) && !has_moved).then_some(Parking { at, ..parking })
    }

    /// The commit that `head` stands for now.
    pub fn commit_of(&self, head: &Head) -> Result<ObjectId> {
        let found = match head {
            Head::Branch(name) => self.find(&format!("refs/heads/{name}"))?,
            Head::Detached(commit) => self.find(commit)?,
        };
        found.ok_or_else(|| {
            Error::new(format!(
                "this worktree is parked, and {head}, which it left, is gone"
            ))
            .hint("switch to a branch with `git switch BRANCH`")
        })
    }

    /// The commit that this worktree's config and queues come from: HEAD or, while it is parked, the tip of what it left.
    pub fn own_tip(&self) -> Result<Option<ObjectId>> {
        match self.parking() {
            Some(parking) => self.commit_of(&parking.left).map(Some),
            None => self.head(),
        }
    }

    /// The commit that the worktree at `root`, which is this one or the main one, has left if it is parked.
    pub fn parked_from(&self, root: &Path) -> Option<ObjectId> {
        let left = |repo: &Self| repo.commit_of(&repo.parking()?.left).ok();
        if self.worktree() == Some(root) {
            left(self)
        } else {
            left(&self.main().filter(|main| main.worktree() == Some(root))?)
        }
    }

    /// The time of the last entry in HEAD's reflog that changed its commit.
    fn last_move(&self) -> Option<i64> {
        let head = self.gix.head().ok()?;
        let mut log = head.log_iter();
        let mut entries = log.rev().ok()??.map_while(Result::ok);
        Some(
            entries
                .find(|entry| entry.previous_oid != entry.new_oid)?
                .signature
                .time
                .seconds,
        )
    }

    fn parking_note(&self) -> PathBuf {
        self.own_git_dir().join(NOTE)
    }

    /// Parks the worktree at `commit` for `channel`. `switch` moves it there.
    pub(super) fn park_with(
        &self,
        commit: ObjectId,
        channel: &str,
        switch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut parking = match (self.parking(), self.head_and_branch()?) {
            (Some(parking), _) => Parking {
                moved_at: None,
                ..parking
            },
            (None, (head, branch)) => Parking {
                left: match branch {
                    Some(name) => Head::Branch(name),
                    None => Head::Detached(head.map(|id| id.to_string()).unwrap_or_default()),
                },
                channels: Vec::new(),
                at: Vec::new(),
                moved_at: None,
            },
        };
        if !parking.channels.iter().any(|known| known == channel) {
            parking.channels.push(channel.into());
        }
        parking.at.push(commit.to_string());
        self.save_parking(&parking)?;
        switch()?;
        self.save_parking(&Parking {
            at: vec![commit.to_string()],
            moved_at: self.last_move(),
            ..parking
        })
    }

    pub(super) fn forget_parking(&self) {
        let _ = fs::remove_file(self.parking_note());
    }

    fn save_parking(&self, parking: &Parking) -> Result<()> {
        let cannot = || "cannot note where the worktree came from";
        let text = serde_json::to_vec(parking).context(cannot)?;
        disk::keep(&self.parking_note(), &text, self.sharing()).context(cannot)
    }
}
