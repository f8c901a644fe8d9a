//! What a receipt says of the worktree and the commit that it comes from.

use super::Workspace;
use crate::error::Result;
use crate::git::ObjectId;
use crate::model::{ChannelName, Origin, Receipt, RunId};

impl Workspace {
    /// The origin for this worktree and its HEAD. An unreadable HEAD is left out, so that the receipt is not lost.
    pub(crate) fn origin(&self) -> Origin {
        let (commit, branch) = self.repo.head_and_branch().unwrap_or_default();
        Origin {
            branch,
            worktree: self
                .repo
                .worktree()
                .map(|path| path.to_string_lossy().into_owned()),
            ..self.origin_at(commit)
        }
    }

    /// An origin with only a commit and its commit time.
    pub(crate) fn origin_at(&self, commit: Option<ObjectId>) -> Origin {
        Origin {
            commit: commit.map(|id| id.to_string()),
            committed_at: commit.and_then(|id| Some(self.repo.objects().commit(id).ok()?.time)),
            ..Origin::default()
        }
    }

    /// A receipt with a fresh run id that says where it was written.
    pub(crate) fn blank_receipt(&self, channel: ChannelName) -> Result<Receipt> {
        Ok(Receipt {
            channel,
            run: RunId::fresh()?,
            origin: self.origin(),
            ..Receipt::default()
        })
    }
}
