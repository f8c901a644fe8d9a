//! Learning a posting bot's queue: which file it is, how to read its rows, and by what rule it is sent.

mod fields;
mod find;
mod flags;
mod rule;
mod sample;
mod sent;
mod times;
mod workflow;

use std::path::Path;

use serde::Serialize;

pub use self::find::LOOKED_FOR;
use crate::config::draft::Settings;
use crate::config::{Queue, Undated};
use crate::error::{Error, Result};
use crate::git::Repo;
use crate::queue::past::replay::{self, Agreement};
use crate::queue::past::versions::{self, Revision, VersionReader};
use crate::queue::{Situation, Store};
use crate::sys::limit;
use crate::sys::text::{count, join};
use crate::time::Instant;

/// The maximum number of commits to the queue that are read.
const MOST_REVISIONS: usize = 500;
/// The maximum total of rows that are kept from the commits that sent something.
const MOST_ROWS: usize = 50_000;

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

/// Guesses the settings of the queue at the path `named`, or else of the most likely queue in the worktree.
pub fn learn(repo: &Repo, named: Option<String>, now: Instant) -> Result<Option<Learned>> {
    let site = Worktree {
        repo,
        root: repo.require_worktree()?,
        tracked: repo.staged()?.paths().collect(),
        now,
    };
    let workflows = workflow::all(&site);
    let mut found = match &named {
        Some(path) => vec![find::named(&site, path)?],
        None => find::all(&site, &workflows),
    };
    if found.is_empty() {
        return Ok(None);
    }
    let sample = found.remove(0);
    let (mut settings, mut unsure) = (sample.settings.clone(), Vec::new());
    let queue_of = |settings: &Settings| {
        settings
            .queue()
            .ok_or_else(|| Error::new(format!("cannot fit a config to {}", sample.path)))
    };

    let workflow = workflow::sender(workflows, &sample.path);
    fields::describe(&sample, workflow.as_ref(), &mut settings, &mut unsure);
    times::guess(&sample, workflow.as_ref(), now, &mut settings);

    // The history is read with undated rows as pending, to see whether the bot sends them.
    let with_undated = |settings: &Settings| {
        queue_of(settings).map(|queue| Queue {
            undated: Undated::Last,
            ..queue
        })
    };
    flags::guess(&site, &sample, &with_undated(&settings)?, &mut settings)?;
    sent::guess(&site, &with_undated(&settings)?, &mut settings);
    let lenient = with_undated(&settings)?;
    let (revisions, mut reader) = (
        site.revisions(&lenient)?,
        VersionReader::new(repo, &lenient),
    );
    let mut past = rule::Past::default();
    for departure in replay::departures(&mut reader, &revisions) {
        past.add(departure?, MOST_ROWS);
    }
    if past.only_removes() {
        settings.remove("mark");
    }
    rule::fit(&sample, &past, &mut settings);
    if past.is_empty() {
        let last_change = revisions
            .last()
            .filter(|_| revisions.len() > 1)
            .map(|revision| revision.time);
        rule::without_evidence(&sample, last_change, &mut settings, &mut unsure);
    }

    let queue = queue_of(&settings)?;
    let replay = Agreement::of(
        &mut VersionReader::new(repo, &queue),
        &revisions,
        &[],
        || (),
    )?;
    if replay.agreed * 10 < replay.sends * 9 {
        unsure.push("no rule that was tried fits the history well, so lag and drift may mislead; see `kittyclaw queue replay`".into());
    }
    let document = Store::new(repo, &queue, site.root).read()?;
    for (key, cannot_work) in [
        ("mark", document.why_read_only(&queue)),
        ("new_row", document.why_unplannable(&queue)),
    ] {
        cannot_work.into_iter().for_each(|_| settings.remove(key));
    }
    if let Some((index, cause)) = document.bad_rows().next() {
        let rows = count(document.bad_rows().count(), "row");
        unsure.push(format!(
            "{rows} cannot be read, and will not be sent: {}: {cause}",
            document.place(index, &queue)
        ));
    }
    if !found.is_empty() {
        unsure.push(format!(
            "{} may be a queue too; --file picks one",
            join(found.iter().take(3).map(|other| &other.path), ", ")
        ));
    }
    let projection = Situation::of_file(&queue, &document, now).project();
    let sendable = projection
        .entries
        .iter()
        .filter(|entry| entry.skip.is_none() || entry.at.is_some());
    Ok(Some(Learned {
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
    }))
}
