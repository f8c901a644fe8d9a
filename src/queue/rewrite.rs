//! The sequence that every planning command shares: read, plan and write under the queue's lock.

use super::{LoadedQueue, SelectedQueue, posts, push};
use crate::error::{Error, Refusal, Result};
use crate::ledger::Consistency;
use crate::queue::Store;
use crate::queue::rules::plan::{DisplacedLog, NewRows, News, Plan, Planner};
use crate::queue::rules::sending::retire;

/// A change to make to a queue. A row is named by its id, or as `@N` by its position.
pub enum Rewrite<'a> {
    /// Give the rows the coming slots.
    Realign,
    Add(NewRows<'a>),
    /// Put news in a row's place.
    Swap(&'a str, News<'a>),
    /// Bring back the post that news displaced.
    Restore(&'a str),
    Drop(&'a str),
}

/// A plan that has been carried out, or only tried.
pub struct Rewritten {
    pub before: LoadedQueue,
    pub plan: Plan,
    pub written: bool,
}

/// Plans the change and, unless `dry_run`, writes it.
pub fn rewrite(
    selected: &SelectedQueue<'_>,
    change: &Rewrite<'_>,
    dry_run: bool,
) -> Result<Rewritten> {
    let workspace = selected.workspace;
    let queue = &selected.queue;
    let store = selected.store()?;
    store.require_unparked()?;
    if !dry_run {
        // Sync before taking the lock, so that a slow remote blocks nobody else.
        workspace.read(Consistency::Shared)?;
    }
    let _shown = workspace.busy("planning");
    let _lock = if dry_run { None } else { Some(store.lock()?) };
    let document = if matches!(change, Rewrite::Add(_)) {
        store.read_or_empty()?
    } else {
        store.read()?
    };
    let mut before = selected.load(document, Consistency::Local)?;
    if let Some(why) = before.document.why_not_relabelled(queue) {
        return Err(Error::refused(
            Refusal::ReadOnly,
            format!("{} cannot be rewritten: {why}", queue.path),
        ));
    }
    store.check_writable(&before.document)?;

    if matches!(change, Rewrite::Realign) && posts::may_miss_posts(workspace, &before.state(queue))
    {
        guard_half_sent_rows(selected)?;
    }

    let original = before.document.bytes();
    let (_, sent) = before.state(queue).unsent_and_sent();
    if !sent.is_empty() {
        before.document = retire::rows(&before.state(queue), &sent)?;
    }

    let mut plan = plan(Planner(before.state(queue)), change, &store)?;
    let written = !dry_run && plan.document.bytes() != original;
    if written {
        if let DisplacedLog::WriteFirst(text) = &plan.displaced_log {
            store.write_displaced(text)?;
        }
        store.write(&plan.document)?;
        if let DisplacedLog::WriteLast(text) = &plan.displaced_log {
            store
                .write_displaced(text)
                .unwrap_or_else(|error| workspace.warn(error));
        }
    }
    if !sent.is_empty() {
        let note = "rows that have been sent were still in the file, and are taken out too";
        plan.warnings.insert(0, note.into());
    }
    plan.warnings.extend(store.upstream_warning());
    Ok(Rewritten {
        before,
        plan,
        written,
    })
}

/// Stops a `realign` that cannot tell which rows are half-sent, if another clone is known to post. A new label on such a
/// row leaves the network that has had it with nothing to send. A new owner's clone looks the same but for its history,
/// so it gets only a warning.
fn guard_half_sent_rows(selected: &SelectedQueue<'_>) -> Result<()> {
    let doubt = Error::new(
        "this clone cannot tell whether some networks have had the overdue rows, and new labels would silence those networks",
    )
    .hint("if another clone posts, realign there, or turn on `sync`; if none does, set `sync = false`");
    if push::has_pushed_lately(selected)? {
        return Err(doubt.within("nothing was written"));
    }
    selected.workspace.warn(doubt);
    Ok(())
}

fn plan(planner: Planner<'_>, change: &Rewrite<'_>, store: &Store<'_>) -> Result<Plan> {
    match change {
        Rewrite::Realign => planner.realign(),
        Rewrite::Add(new) => planner.add(new),
        Rewrite::Swap(row, news) => planner.swap(row, news, &store.read_displaced()?),
        Rewrite::Restore(row) => planner.restore(row, &store.read_displaced()?),
        Rewrite::Drop(row) => planner.drop_row(row),
    }
}
