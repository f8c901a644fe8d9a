//! Whether each queue can be read, and whether the commit gate guards it.

use super::{Diagnosis, Examination, fine, wrong};
use crate::config::Queue;
use crate::queue::Store;
use crate::queue::hooks::{HookState, Hooks, Owner};
use crate::sys::text::{count, shell_word};
use crate::watchdog::rules::Health;

impl Examination<'_> {
    /// Whether the commit gate runs; `None` if there is neither a queue nor a hook of ours.
    pub(super) fn hook(&self) -> Option<Diagnosis> {
        let hooks = Hooks::locate(self.repo);
        let survey = hooks.survey();
        let has_queue = crate::queue::hook::has_queue(self.workspace);
        let Some(broken) = survey.iter().find(|hook| !hook.state.runs()) else {
            if !has_queue {
                return Some(wrong(
                    "hook",
                    Health::Warn,
                    "the commit gate is installed, but has no queue to guard",
                    crate::queue::hook::FIND_A_QUEUE,
                ));
            }
            let untried = survey.iter().find(|hook| hook.untried);
            return Some(fine(
                "hook",
                untried.map_or("git runs the commit gate here".into(), |hook| {
                    hook.describe()
                }),
            ));
        };

        if !has_queue
            && !survey.iter().any(|hook| {
                matches!(
                    hook.state,
                    HookState::NotExecutable | HookState::BinaryMissing
                )
            })
        {
            return None;
        }
        let path = shell_word(&broken.path.to_string_lossy());
        let fix = match (broken.state, hooks.owner) {
            (HookState::NotExecutable, _) => format!("chmod +x {path}"),
            _ if let Some(manager) = broken.manager => format!(
                "`kittyclaw hook install` prints the lines for {}",
                manager.procedure()
            ),
            (_, Owner::Global | Owner::Generated) => {
                format!("put `kittyclaw queue check --staged || exit` near the top of {path}")
            }
            _ if survey.iter().any(|hook| hook.state == HookState::Foreign) => {
                "kittyclaw hook install --chain".into()
            }
            _ => "kittyclaw hook install".into(),
        };
        Some(wrong("hook", Health::Warn, broken.describe(), fix))
    }

    pub(super) fn queue(&self, name: &str, queue: &Queue) -> Diagnosis {
        match Store::watched(self.repo, queue, self.config.root.as_deref()) {
            Ok(document) if document.bad_rows().next().is_some() => wrong(
                "queue",
                Health::Warn,
                format!(
                    "{} has {} that cannot be read",
                    queue.path,
                    count(document.bad_rows().count(), "row")
                ),
                queue.command_line("check"),
            ),
            Ok(document) => fine(
                "queue",
                format!("{} has {}", queue.path, count(document.rows.len(), "row")),
            ),
            Err(error) => wrong(
                "queue",
                Health::Alert,
                error.message,
                format!("mend the file, or `path` under [queue.{name}]"),
            ),
        }
    }
}
