//! The whole posting job: send from the remote branch's queue, and push the change that takes the row out.

use super::send::{self, OnOutcome, SendRequest};
use super::{QueueSelector, SelectedQueue};
use crate::config::FILE_NAME;
use crate::error::{Error, Result};
use crate::git::{ObjectId, RemoteBranch};
use crate::ledger::Consistency;
use crate::ledger::journal::LockFile;
use crate::ledger::policy::Purpose;
use crate::queue::past::versions;
use crate::queue::rules::sending::retire;
use crate::queue::{Document, Store};
use crate::sys::limit;
use crate::sys::lock::Lock;
use crate::workspace::Workspace;

/// The maximum number of retries after someone else has pushed first.
const MOST_TRIES: usize = 10;

/// The subject of the commit that takes sent rows out.
const SUBJECT: &str = "Record a post";

/// The number of a queue's latest commits that are searched for one of those.
const MOST_COMMITS: usize = 50;

/// Sends the row that is ready on the remote's branch, calls `report` for each target, and pushes. Rows that earlier
/// jobs sent but could not push are removed too.
pub fn send_and_push(
    workspace: &Workspace,
    selector: &QueueSelector,
    request: SendRequest,
    report: &mut OnOutcome<'_>,
) -> Result<()> {
    let branch = RemoteBranch::of(&workspace.repo)?;
    let tip = branch
        .fetch()
        .map_err(|error| error.within("nothing was sent"))?;
    // The branch may have the row's media, and a newer command and config, too.
    catch_up(workspace, &branch, tip);
    if branch.has_newer(tip, FILE_NAME) {
        let message = format!(
            "nothing was sent: {} has a newer config, and this checkout cannot be fast-forwarded to it",
            branch.name
        );
        let hint = match workspace.repo.parking() {
            Some(parking) => format!(
                "this worktree is parked, so bring {} up to date in another one",
                parking.left
            ),
            None => "run `git pull`".into(),
        };
        return Err(Error::new(message).hint(hint));
    }
    let workspace = &workspace.reopen()?;
    let selected = selector.one(workspace, Purpose::Effect)?;
    let request = SendRequest {
        leaves_file: true,
        ..request
    };
    let sent = send::to_each_target(&selected, &read(&selected, tip)?, request, report);
    if sent.as_ref().is_err_and(|error| error.refusal.is_some()) {
        return sent;
    }
    let Err(error) = push_sent_rows(&selected, &branch, tip) else {
        return sent;
    };
    if let Err(earlier) = sent {
        workspace.warn(earlier);
    }
    let hint =
        "what was sent has its receipt, and the next job that has this journal takes the row out";
    Err(error
        .within(format!("cannot push to {}", branch.name))
        .hint(hint))
}

/// Pushes a commit that takes out the rows that have receipts, on top of `tip` or of whatever is pushed meanwhile.
fn push_sent_rows(
    selected: &SelectedQueue<'_>,
    branch: &RemoteBranch<'_>,
    mut tip: ObjectId,
) -> Result<()> {
    let mut retries = 0;
    while let Some(commit) = commit_on(selected, branch, tip)? {
        let Err(error) = branch.push(commit) else {
            catch_up(selected.workspace, branch, commit);
            break;
        };
        let parent = tip;
        tip = branch.fetch().unwrap_or(parent);
        retries += 1;
        // If the branch has not moved, the push was refused for a reason that another try would meet too.
        if tip == parent || retries > MOST_TRIES {
            return Err(error);
        }
    }
    Ok(())
}

/// Whether the history shows that a job has lately pushed a post of this queue.
pub(super) fn has_pushed_lately(selected: &SelectedQueue<'_>) -> Result<bool> {
    let repo = &selected.workspace.repo;
    let Some(tip) = repo.own_tip()? else {
        return Ok(false);
    };
    let mut objects = repo.objects();
    for revision in versions::revisions(repo, &selected.queue, tip, MOST_COMMITS, || ())?.all {
        if objects.subject(revision.commit)? == SUBJECT {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Fast-forwards the checkout. The jobs of several queues take turns, since git would turn all but one of them away.
fn catch_up(workspace: &Workspace, branch: &RemoteBranch<'_>, commit: ObjectId) {
    let _turn = Lock::acquire(
        &workspace.journal.beside(&LockFile::queues()),
        workspace.journal.sharing,
    );
    branch.catch_up(commit);
}

fn read(selected: &SelectedQueue<'_>, commit: ObjectId) -> Result<Document> {
    let queue = &selected.queue;
    let missing = || Error::new(format!("{} is not on the remote's branch", queue.path));
    let version = Store::in_commit(&selected.workspace.repo, queue, commit)?.ok_or_else(missing)?;
    version.map_err(|unreadable| unreadable.error(queue))
}

/// A commit on `parent` that takes out each row that has a receipt; `None` if there is no such row.
fn commit_on(
    selected: &SelectedQueue<'_>,
    branch: &RemoteBranch<'_>,
    parent: ObjectId,
) -> Result<Option<ObjectId>> {
    let document = read(selected, parent)?;
    let loaded = selected.open(&selected.workspace.read(Consistency::Local)?, document)?;
    let mut objects = selected.workspace.repo.objects();
    let mut content = |path: &str| {
        objects
            .file(parent, path)?
            .map(|blob| Ok(objects.content(blob, path, limit::QUEUE)??.to_vec()))
            .transpose()
    };
    let writes = retire::writes(&loaded.state(&selected.queue), &mut content)?;
    if writes.is_empty() {
        return Ok(None);
    }
    loaded.document.require_exact(&selected.queue)?;
    branch
        .commit(parent, &writes, &format!("{SUBJECT}\n"))
        .map(Some)
}
