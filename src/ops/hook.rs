//! Putting the commit gate where git will run it, and taking it away.

use serde::Serialize;

use super::{Workspace, program};

use crate::error::Result;
use crate::git::hooks::{Hook, Hooks, Owner};

/// Whether git will run the gate here.
#[derive(Serialize)]
pub struct HookSurvey {
    pub installed: bool,
    pub hooks: [Hook; 2],
}

/// Installs the gate and the merge driver. With `chain`, a hook that is in the way is kept, and both run.
pub fn install(workspace: &Workspace, chain: bool) -> Result<HookSurvey> {
    let hooks = Hooks::locate(&workspace.repo);
    hooks.install(&program()?, chain)?;
    let mut paths = Vec::from_iter(
        workspace
            .policy()
            .rules()
            .queues
            .values()
            .map(|queue| queue.path.clone()),
    );
    paths.extend(
        paths
            .is_empty()
            .then(|| crate::config::Queue::default().path),
    );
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
