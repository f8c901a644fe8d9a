//! Learning a posting bot's queue: which file it is, how to read its rows, and by what rule it is sent.

mod choice;
mod fields;
mod find;
mod flags;
mod rows;
mod rule;
mod sample;
mod sent;
mod statuses;
mod study;
mod times;
mod workflow;

use std::path::Path;

use serde::Serialize;

pub use self::find::LOOKED_FOR;
use self::study::Study;
use crate::config::Queue;
use crate::config::draft::Settings;
use crate::error::Result;
use crate::git::Repo;
use crate::queue::past::replay::Agreement;
use crate::queue::past::versions::{self, Revision, VersionReader};
use crate::queue::{QueueState, Store};
use crate::sys::limit;
use crate::sys::text::count;
use crate::time::Instant;

/// The maximum number of commits to the queue that are read.
const MOST_REVISIONS: usize = 500;

/// The queue that was found, and how well its settings fit.
#[derive(Serialize)]
pub struct Learned {
    #[serde(skip)]
    pub path: String,
    #[serde(skip)]
    pub settings: Settings,
    /// The scheduled workflow that seems to post, if there is one.
    pub workflow: Option<String>,
    pub replay: Agreement,
    pub pending: usize,
    /// The first three rows to go out.
    pub next: Vec<String>,
    /// A sentence for each thing that could not be worked out.
    pub unsure: Vec<String>,
}

/// The worktree that is being looked at.
struct Worktree<'a> {
    repo: &'a Repo,
    root: &'a Path,
    tracked: Vec<String>,
    now: Instant,
}

impl Worktree<'_> {
    fn bytes(&self, path: &str) -> Option<Vec<u8>> {
        limit::QUEUE.read(&self.root.join(path)).ok()?
    }

    fn text(&self, path: &str) -> Option<String> {
        Some(encoding_rs::UTF_8.decode(&self.bytes(path)?).0.into_owned())
    }

    fn revisions(&self, queue: &Queue) -> Result<Vec<Revision>> {
        let Some(head) = self.repo.head()? else {
            return Ok(Vec::new());
        };
        // Fewer commits are read for a large file, so that reading its history takes only seconds.
        let size = self.bytes(&queue.path).map_or(0, |bytes| bytes.len());
        let most = MOST_REVISIONS.min(limit::QUEUE.bytes / size.max(1)).max(4);
        Ok(versions::revisions(self.repo, queue, head, most, || ())?.all)
    }
}

/// Guesses the settings of the queue at the path `named`, or else of the worktree's queue, if it has one. Where it is
/// not clear which file that is, the error lists the candidates.
pub fn learn(repo: &Repo, named: Option<&str>, now: Instant) -> Result<Option<Learned>> {
    let worktree = Worktree {
        repo,
        root: repo.require_worktree()?,
        tracked: repo.staged()?.paths().collect(),
        now,
    };
    let workflows = workflow::all(&worktree);
    let study = match named {
        Some(path) => Some(Study::of(
            &worktree,
            find::named(&worktree, path)?,
            &workflows,
        )?),
        None => choice::choose(find::candidates(&worktree, &workflows)?)?,
    };
    study.map(|study| conclude(&worktree, study)).transpose()
}

/// Fits a rule to the queue's history, and reports how the finished settings read the queue.
fn conclude(worktree: &Worktree<'_>, study: Study) -> Result<Learned> {
    let Study {
        sample,
        workflow,
        mut settings,
        revisions,
        past,
    } = study;
    // A sentence for each doubt that belongs to no setting.
    let mut unsure = Vec::new();
    if past.only_removes() {
        settings.remove("mark");
    }
    rule::fit(&sample, &past, &mut settings);
    if past.is_empty() {
        let last_change = revisions
            .iter()
            .skip(1)
            .next_back()
            .map(|revision| revision.time);
        rule::without_evidence(&sample, last_change, &mut settings, &mut unsure);
    }
    rule::doubt_unproven(&past, &mut settings);

    let queue = sample.queue_with(&settings)?;
    let mut reader = VersionReader::new(worktree.repo, &queue);
    let replay = Agreement::of(&mut reader, &revisions, &[], || ())?;
    if replay.agreed * 10 < replay.sends * 9 {
        unsure.push("no rule that was tried fits the history well, so lag and drift may mislead; see `kittyclaw queue replay`".into());
    }
    let document = Store::new(worktree.repo, &queue, worktree.root).read()?;
    if document.why_read_only(&queue).is_some() {
        settings.remove("mark");
    }
    if document.why_unplannable(&queue).is_some() {
        settings.remove("new_row");
    }
    if let Some((index, cause)) = document.bad_rows().next() {
        let rows = count(document.bad_rows().count(), "row");
        unsure.push(format!(
            "{rows} cannot be read, and will not be sent: {}: {cause}",
            document.place(index, &queue)
        ));
    }
    let projection = QueueState::of_file(&queue, &document, worktree.now).project();
    let sendable = projection
        .entries
        .iter()
        .filter(|entry| entry.skip.is_none() || entry.at.is_some());
    Ok(Learned {
        pending: projection.figures().pending,
        next: sendable
            .filter_map(|entry| Some(entry.row.post()?.gist(&queue)))
            .take(3)
            .collect(),
        unsure: settings.doubts().chain(unsure).collect(),
        path: sample.path,
        workflow: workflow.map(|workflow| workflow.path),
        settings,
        replay,
    })
}
