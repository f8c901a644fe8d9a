//! The config and queues on the remote's default branch, where they are newer than this clone's. They are only read: no
//! command in them is executed, and no notifier in them is used.

use crate::config::{Config, FILE_NAME, Queue};
use crate::error::{Error, Result};
use crate::git::{ObjectId, Paths};
use crate::ledger::policy::FoundConfig;
use crate::workspace::Workspace;

/// Syncs, and has the workspace judge by the remote's config if that is newer. Returns the remote's tip,
/// and a sentence that says so if its config is used.
pub(super) fn catch_up(workspace: &Workspace) -> Result<(Option<RemoteTip>, Option<String>)> {
    if workspace.ledger.is_shared() {
        workspace.read_with_branches()?;
    }
    let Some(tip) = RemoteTip::find(workspace) else {
        return Ok((None, None));
    };
    let note = tip.adopt_config(workspace)?;
    Ok((Some(tip), note))
}

/// The tip of the remote's default branch.
pub(super) struct RemoteTip {
    branch: String,
    commit: ObjectId,
}

impl RemoteTip {
    /// Finds the tip of the remote's default branch; `None` without `sync`, or if the remote has not reported it.
    fn find(workspace: &Workspace) -> Option<Self> {
        let branches = workspace
            .ledger
            .is_shared()
            .then(|| workspace.commits().remote_branches())??;
        let branch = branches.default.clone()?;
        Some(Self {
            commit: *branches.tips.get(&branch)?,
            branch,
        })
    }

    /// The branch's config, if it has one that can be read.
    pub fn config(&self, workspace: &Workspace) -> Option<Config> {
        FoundConfig::at_commit(&workspace.repo, self.commit)?.ok()
    }

    /// Has the workspace judge by the remote's config if that is newer, and returns a sentence that says so.
    fn adopt_config(&self, workspace: &Workspace) -> Result<Option<String>> {
        let is_newer = self.has_changed_since(workspace, None, &[FILE_NAME.into()])
            && workspace.options.config_file.is_none();
        match is_newer
            .then(|| FoundConfig::at_commit(&workspace.repo, self.commit))
            .flatten()
        {
            Some(Ok(config)) => {
                let time = workspace.repo.objects().commit(self.commit)?.time;
                workspace.config_committed_at.get_or_init(|| Some(time));
                workspace
                    .judge_by(config)
                    .map(|()| Some(self.news(FILE_NAME)))
            }
            Some(Err(error)) => {
                let what = format!(
                    "the remote's {} has a newer config that cannot be read, so this clone's is used",
                    self.branch
                );
                workspace
                    .ledger
                    .doubt(&Error::new(what).details([error.message]));
                Ok(None)
            }
            None => Ok(None),
        }
    }

    /// The commit to read a queue from in place of the clone's own files, and a sentence that says so.
    pub fn of_queue(&self, workspace: &Workspace, queue: &Queue) -> Option<(ObjectId, String)> {
        let paths = Vec::from_iter(
            [queue.path.clone()]
                .into_iter()
                .chain(queue.sent.iter().map(|list| list.path.clone())),
        );
        let is_followed = queue.watch_rev.as_ref().is_none_or(|revision| {
            revision
                .rsplit_once('/')
                .is_some_and(|(_, name)| name == self.branch)
        });
        let own = queue
            .watch_rev
            .as_ref()
            .and_then(|revision| workspace.repo.find(revision).ok()?);
        (is_followed && self.has_changed_since(workspace, own, &paths))
            .then(|| (self.commit, self.news(&queue.path)))
    }

    fn news(&self, path: &str) -> String {
        format!(
            "{path} is older here than on the remote's {}, so the one at {:.10} was used",
            self.branch,
            self.commit.to_string()
        )
    }

    /// Whether the branch has changes to `paths` that `own`, or else HEAD, lacks. If that cannot be told, the
    /// verdicts are in doubt.
    fn has_changed_since(
        &self,
        workspace: &Workspace,
        own: Option<ObjectId>,
        paths: &[String],
    ) -> bool {
        let Some(own) = own
            .or_else(|| workspace.repo.main()?.own_tip().ok()?)
            .filter(|own| *own != self.commit)
        else {
            return false;
        };
        let answer = workspace.commits().answer(
            &[&own.to_string(), &self.commit.to_string()],
            |graph, ids| {
                let files = Paths::literal(paths);
                Ok(!graph.diff(Some(ids[0]), ids[1], &files)?.is_empty()
                    && !graph.lacking(ids[0], ids[1], &files)?.is_empty())
            },
        );
        answer.unwrap_or_else(|gap| {
            workspace.ledger.doubt(&Error::new(format!(
                "cannot tell whether the remote has a newer {}: {gap}",
                paths[0]
            )));
            false
        })
    }
}
