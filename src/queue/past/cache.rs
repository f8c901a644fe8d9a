//! A cache of results computed from a queue's git history. Entries stay valid because commits never change, and every
//! other input to a result is part of its key.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::config::Queue;
use crate::error::Result;
use crate::git::{FileChange, FileHistory, ObjectId, Repo};
use crate::ledger::journal::{Cache, Journal};
use crate::queue::{Figures, Sent};
use crate::sys::digest;
use crate::time::{Hours, Instant, Span};

/// The minimum number of entries worth caching. A shorter history is faster to read again than to save.
const WORTH_KEEPING: usize = 200;

/// A string that identifies this build of the program, because another build may compute different results.
fn build() -> String {
    let file = std::env::current_exe().and_then(std::fs::metadata);
    format!(
        "{:?}",
        file.and_then(|file| Ok((file.len(), file.modified()?)))
            .ok()
    )
}

/// Every change to `path` up to `tip`. Only the commits since the last call are walked.
pub(in crate::queue) fn file_history(
    repo: &Repo,
    tip: ObjectId,
    path: &str,
    progress: impl Fn(),
) -> Result<FileHistory> {
    let storage = Journal::of(repo);
    let cache = Cache::history("changes", path);
    let purpose = format!("{} {path}", build());
    let is_fixed = repo.has_fixed_history();
    let known = if is_fixed {
        cache.load(&storage, &purpose)
    } else {
        None
    };
    let (known_tip, known): (String, Vec<FileChange>) = known.unwrap_or_default();
    let known_tip = known_tip.parse().ok();
    let mut history = repo.file_history(tip, path, usize::MAX, known_tip, progress)?;
    if history.stopped {
        history.changes.extend(known);
    }
    if is_fixed && known_tip != Some(tip) && history.changes.len() >= WORTH_KEEPING {
        cache.save(&storage, &purpose, &(tip.to_string(), &history.changes));
    }
    Ok(history)
}

/// [`Figures`] as they are saved: the lag in nanoseconds, the bits of the drift, and the counts.
type Saved = (i64, Option<u64>, [usize; 4]);

/// The cached figures of one queue under its current settings, keyed by commit and measurement time.
pub(in crate::queue) struct FiguresCache {
    storage: Journal,
    cache: Cache,
    purpose: String,
    /// A running digest of the journal's posts, keyed by post time. Each digest covers that post and all earlier posts.
    sent: BTreeMap<Instant, String>,
    known: HashMap<String, Saved>,
}

impl FiguresCache {
    /// Loads the cache. `sent` must be oldest first. Daily and per-commit figures have separate caches.
    pub fn load(repo: &Repo, queue: &Queue, sent: &[Sent], every_commit: bool) -> Self {
        let storage = Journal::of(repo);
        let cache = Cache::history(if every_commit { "commits" } else { "days" }, &queue.path);
        let purpose = format!("{} {queue:?}", build());
        let mut so_far = String::new();
        let chain = |sent: &Sent| {
            so_far = digest::short(&format!("{so_far} {sent:?}"));
            (sent.at, so_far.clone())
        };
        let known = cache.load(&storage, &purpose).unwrap_or_default();
        Self {
            sent: sent.iter().map(chain).collect(),
            known,
            storage,
            cache,
            purpose,
        }
    }

    fn key(&self, commit: ObjectId, at: Instant) -> String {
        let sent = self
            .sent
            .range(..=at)
            .next_back()
            .map_or("", |(_, digest)| digest);
        format!("{commit} {} {sent}", at.unix_millis())
    }

    /// The figures of the queue in `commit` at the time `at`, if they are known.
    pub fn get(&self, commit: ObjectId, at: Instant) -> Option<Figures> {
        let &(lag, drift, [ready, pending, bad_rows, expired]) =
            self.known.get(&self.key(commit, at))?;
        let drift_hours = drift.map(|bits| Hours(f64::from_bits(bits)));
        Some(Figures {
            lag: Span::nanos(lag),
            drift_hours,
            ready,
            pending,
            bad_rows,
            expired,
        })
    }

    /// Adds figures, and saves the cache if enough of them are new. A version with unreadable rows is not cached,
    /// because a git filter that is set up later may make those rows readable.
    pub fn keep(mut self, found: impl Iterator<Item = (ObjectId, Instant, Figures)>) {
        let before = self.known.len();
        for (commit, at, figures) in found {
            if figures.bad_rows == 0
                && let Some(lag) = figures.lag.as_nanos()
            {
                let drift = figures.drift_hours.map(|hours| hours.0.to_bits());
                let counts = [
                    figures.ready,
                    figures.pending,
                    figures.bad_rows,
                    figures.expired,
                ];
                self.known
                    .insert(self.key(commit, at), (lag, drift, counts));
            }
        }
        if self.known.len() - before >= WORTH_KEEPING {
            self.cache.save(&self.storage, &self.purpose, &self.known);
        }
    }
}
