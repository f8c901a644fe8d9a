//! Putting the commit gate where git will run it, and taking it away.

use serde::Serialize;

use crate::error::Result;
use crate::queue::hooks::{Hook, Hooks, Owner};
use crate::workspace::{Workspace, program};

/// Whether git will run the gate here.
#[derive(Serialize)]
pub struct HookSurvey {
    pub installed: bool,
    pub hooks: [Hook; 2],
}

/// The advice for a repository whose gate has no queue to guard.
pub(crate) const FIND_A_QUEUE: &str =
    "run `kittyclaw init`, or name its file with `path` under [queue.posts] in kittyclaw.toml";

/// Whether the config names a queue, or the worktree has one at the default path.
pub(crate) fn has_queue(workspace: &Workspace) -> bool {
    let is_configured = !workspace.policy().rules().queues.is_empty();
    workspace.repo.worktree().is_some_and(|root| {
        is_configured || root.join(crate::config::Queue::default().path).exists()
    })
}

/// Installs the gate and the merge driver. With `chain`, a hook that is in the way is kept, and both run.
pub fn install(workspace: &Workspace, chain: bool) -> Result<HookSurvey> {
    let hooks = Hooks::locate(&workspace.repo);
    hooks.install(&program()?, chain)?;
    if !has_queue(workspace) {
        workspace.warn(
            crate::error::Error::new("there is no queue for the gate to guard yet")
                .hint(FIND_A_QUEUE),
        );
    }
    let policy = workspace.policy();
    let mut paths = Vec::from_iter(
        policy
            .rules()
            .queues
            .values()
            .map(|queue| queue.path.clone()),
    );
    if paths.is_empty() {
        paths.push(crate::config::Queue::default().path);
    }
    workspace.repo.set_merge_driver(&program()?, &paths)?;
    if hooks.owner == Owner::Worktree {
        workspace.warn(String::from("core.hooksPath is in the worktree; commit these hooks, so that other worktrees have them"));
    }
    Ok(status(workspace))
}

/// Removes the gate, and puts back what it displaced.
pub fn uninstall(workspace: &Workspace) -> Result<HookSurvey> {
    Hooks::locate(&workspace.repo).uninstall()?;
    workspace.repo.set_merge_driver(&program()?, &[])?;
    Ok(status(workspace))
}

/// Reads the hooks, and runs none of them.
pub fn status(workspace: &Workspace) -> HookSurvey {
    let hooks = Hooks::locate(&workspace.repo).survey();
    HookSurvey {
        installed: hooks.iter().all(|hook| hook.state.runs()),
        hooks,
    }
}
