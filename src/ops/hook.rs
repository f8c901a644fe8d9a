//! Putting the commit gate where git will run it, and taking it away.

use serde::Serialize;

use super::{Workspace, program};
use crate::config::{FILE_NAME, Queue};
use crate::error::Result;
use crate::git::hooks::{Hook, Hooks, Owner};

/// Whether git will run the gate here.
#[derive(Serialize)]
pub struct HookSurvey {
    pub installed: bool,
    pub hooks: [Hook; 2],
}

/// The hooks of this worktree, which guard its config and its queues.
pub(super) fn locate(workspace: &Workspace) -> Hooks<'_> {
    let queues = &workspace.found.config.queues;
    let default = queues.is_empty().then(Queue::default);
    let paths = queues
        .values()
        .chain(&default)
        .map(|queue| queue.path.clone());
    Hooks::locate(&workspace.repo, paths.chain([FILE_NAME.into()]).collect())
}

/// Installs the gate. With `chain`, a hook that is in the way is kept, and both run.
pub fn install(workspace: &Workspace, chain: bool) -> Result<HookSurvey> {
    let hooks = locate(workspace);
    hooks.install(&program()?, chain)?;
    if hooks.owner == Owner::Worktree {
        workspace.warn(String::from("core.hooksPath is in the worktree; commit these hooks, so that other worktrees have them"));
    }
    Ok(status(workspace))
}

/// Removes the gate, and puts back what it displaced.
pub fn uninstall(workspace: &Workspace) -> Result<HookSurvey> {
    locate(workspace).uninstall()?;
    Ok(status(workspace))
}

/// Looks at the hooks, and changes nothing.
pub fn status(workspace: &Workspace) -> HookSurvey {
    let _shown = workspace.busy("trying the hooks");
    let hooks = locate(workspace).survey();
    HookSurvey {
        installed: hooks.iter().all(|hook| hook.state.runs()),
        hooks,
    }
}
