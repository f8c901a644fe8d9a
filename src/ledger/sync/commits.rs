//! The commits of the journal's ref. Each has the records of one sync in `records.jsonl`, and may carry
//! a folder of [volumes](super::volumes).

use std::io::{BufRead, Read};

use foldhash::HashSet;

use super::Remote;
use crate::error::{Context, Error, Result};
use crate::git::raw::{self, HashKind, ObjectKind, RawCommit, RawEntry};
use crate::git::{ObjectId, ObjectReader};
use crate::sys::{digest, limit};
use crate::time::Instant;

const RECORDS: &str = "records.jsonl";
const VOLUMES: &str = "volumes";
/// The subject of each commit. Without `[skip ci]`, a push to a branch would start CI jobs, which may sync and push again.
const SUBJECT: &str = "[skip ci] Add journal records";
/// The size limit, in bytes, for reading a commit or tree.
pub(super) const LARGEST_HEAD: u64 = 8 << 20;

/// A consumer of the remote's records, which arrive oldest commit first.
pub(super) trait Sink {
    /// Receives the next line of a commit's file, with its newline. A line that is far too long arrives in pieces.
    fn line(&mut self, line: &[u8]);

    /// Marks the end of a commit, after all its lines have been passed to `line`.
    fn end(&mut self, commit: ObjectId, has_records: bool);
}

/// What a commit's tree holds.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Contents {
    pub records: Option<ObjectId>,
    pub volumes: Option<ObjectId>,
    is_empty: bool,
    /// Whether the tree has anything beside the records and the volumes.
    has_other_files: bool,
}

/// A first-parent chain of commits, newest first.
pub(super) struct Walk {
    pub commits: Vec<ObjectId>,
    /// The parent of the oldest commit in the chain: either the commit being sought, or a commit that the cache lacks.
    pub next: Option<ObjectId>,
    /// The further parents of the merges in the chain. Only a person makes a merge, as by `git pull` on the ref.
    pub merged: Vec<ObjectId>,
}

impl Walk {
    /// Whether the chain is a journal's and not a branch of code, even if someone has committed other files on top.
    /// `known` is a commit that is known to be the journal's.
    pub(super) fn is_of_journal(
        &self,
        remote: &dyn Remote,
        known: Option<ObjectId>,
    ) -> Result<bool> {
        let Some(tip) = self.commits.first() else {
            return Ok(true);
        };
        let contents = Contents::of(remote, *tip)?;
        if known.is_some() && self.next == known
            || contents.is_journal() && !contents.has_other_files
        {
            return Ok(true);
        }
        for commit in &self.commits {
            if is_by_kittyclaw(&parse(&whole(remote, *commit)?)?)
                && Contents::of(remote, *commit)?.is_journal()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The commits that follow `commit`, if the walk has reached it.
    pub(super) fn newer_than(&self, commit: ObjectId) -> Option<&[ObjectId]> {
        let mut all = self.commits.iter().chain(&self.next);
        all.position(|id| *id == commit)
            .map(|count| &self.commits[..count])
    }
}

impl Contents {
    pub(super) fn parse(tree: &[u8], hash: HashKind) -> Self {
        let find = |name, is_folder| {
            raw::entries(tree, hash)
                .find(|entry| entry.name == name && entry.is_folder == is_folder)
                .map(|entry| entry.id)
        };
        Self {
            records: find(RECORDS, false),
            volumes: find(VOLUMES, true),
            is_empty: tree.is_empty(),
            has_other_files: raw::entries(tree, hash)
                .any(|entry| entry.name != RECORDS && entry.name != VOLUMES),
        }
    }

    /// What the commit with this id holds.
    pub(super) fn of(remote: &dyn Remote, commit: ObjectId) -> Result<Self> {
        let tree = parse(&whole(remote, commit)?)?.tree;
        Ok(Self::parse(&whole(remote, tree)?, remote.hash_kind()))
    }

    /// Whether the commit belongs to a journal rather than to a code branch.
    pub(super) fn is_journal(self) -> bool {
        self.records.is_some() || self.is_empty
    }
}

fn is_by_kittyclaw(commit: &RawCommit<'_>) -> bool {
    commit.is_anonymous() || commit.message().starts_with(SUBJECT.as_bytes())
}

/// The tree that kittyclaw writes.
pub(super) fn tree(records: ObjectId, volumes: Option<ObjectId>) -> Vec<u8> {
    let entry = |name: &str, is_folder, id| RawEntry {
        name: name.into(),
        is_folder,
        id,
    };
    raw::tree(
        [entry(RECORDS, false, records)]
            .into_iter()
            .chain(volumes.map(|id| entry(VOLUMES, true, id))),
    )
}

pub(super) fn parse(commit: &[u8]) -> Result<RawCommit<'_>> {
    RawCommit::parse(commit)
        .ok_or_else(|| Error::new("the journal's ref holds something that is no commit"))
}

pub(super) fn open(remote: &dyn Remote, id: ObjectId) -> Result<ObjectReader> {
    if id.is_empty_tree() {
        Ok((0, Box::new(std::io::empty())))
    } else {
        remote
            .read(id)?
            .ok_or_else(|| Error::new(format!("git object {id} was not fetched")))
    }
}

/// The bytes of a commit or a tree.
pub(super) fn whole(remote: &dyn Remote, id: ObjectId) -> Result<Vec<u8>> {
    let (size, mut reader) = open(remote, id)?;
    read_exactly(&mut reader, size)
}

pub(super) fn read_exactly(reader: &mut dyn BufRead, size: u64) -> Result<Vec<u8>> {
    if size > LARGEST_HEAD {
        return Err(Error::new(
            "the journal's ref holds a commit or a tree of over 8 MiB",
        ).hint("give `sync_ref` another ref, and run `kittyclaw journal sync --create` in the clone that synced last"));
    }
    let mut bytes = vec![0; size as usize];
    reader
        .read_exact(&mut bytes)
        .context(|| "cannot read what was fetched")?;
    Ok(bytes)
}

/// Gives `visit` the lines of the next `size` bytes.
pub(super) fn read_lines(
    reader: &mut dyn BufRead,
    mut size: u64,
    mut visit: impl FnMut(&[u8]),
) -> Result<()> {
    const LONGEST: u64 = 4 * limit::RECORD.bytes as u64;
    let mut line = Vec::new();
    while size > 0 {
        line.clear();
        match reader
            .take(size.min(LONGEST))
            .read_until(b'\n', &mut line)
            .context(|| "cannot read what was fetched")?
        {
            0 => return Err(Error::new("what was fetched ends too soon")),
            len => size -= len as u64,
        }
        visit(&line);
    }
    Ok(())
}

/// Follows first parents from `tip` until `known`, the first commit, or one that the cache lacks.
pub(super) fn walk(
    remote: &dyn Remote,
    tip: Option<ObjectId>,
    known: Option<ObjectId>,
) -> Result<Walk> {
    let mut walk = Walk {
        commits: Vec::new(),
        next: tip,
        merged: Vec::new(),
    };
    while let Some(id) = walk.next.filter(|id| Some(*id) != known) {
        let Some((size, mut reader)) = remote.read(id)? else {
            break;
        };
        let bytes = read_exactly(&mut reader, size)?;
        let commit = parse(&bytes)?;
        walk.next = commit.parent;
        walk.merged.extend(commit.further_parents());
        walk.commits.push(id);
    }
    Ok(walk)
}

/// The commits with records that only the merges in `chain` lead to. The cache must have the ref's whole history.
pub(super) fn off_chain(remote: &dyn Remote, chain: &Walk) -> Result<Vec<ObjectId>> {
    let mut waiting = chain.merged.clone();
    let mut found = Vec::new();
    if waiting.is_empty() {
        return Ok(found);
    }
    let mut seen = HashSet::from_iter(chain.commits.iter().copied());
    while let Some(id) = waiting.pop() {
        if seen.insert(id) {
            let bytes = whole(remote, id)?;
            let commit = parse(&bytes)?;
            waiting.extend(commit.further_parents().chain(commit.parent));
            found.extend(Contents::of(remote, id)?.records.map(|_| id));
        }
    }
    Ok(found)
}

/// Gives `sink` the records of `commits`, which are newest first.
pub(super) fn read(remote: &dyn Remote, commits: &[ObjectId], sink: &mut impl Sink) -> Result<()> {
    for &commit in commits.iter().rev() {
        let contents = Contents::of(remote, commit)?;
        if let Some(records) = contents.records {
            let (size, mut reader) = open(remote, records)?;
            read_lines(&mut reader, size, |line| sink.line(line))?;
        }
        sink.end(commit, contents.is_journal());
    }
    Ok(())
}

/// Writes a commit on top of `parent`. A nonce makes each commit unique, so a clone can always tell its own commit from
/// another clone's.
pub(super) fn write(
    remote: &dyn Remote,
    parent: Option<ObjectId>,
    records: &[u8],
    volumes: Option<ObjectId>,
    now: Instant,
) -> Result<ObjectId> {
    let tree = remote.write(
        ObjectKind::Tree,
        &tree(remote.write(ObjectKind::Blob, records)?, volumes),
    )?;
    let message = format!("{SUBJECT}\n\nNonce: {:016x}", digest::random()?);
    remote.write(
        ObjectKind::Commit,
        &RawCommit {
            tree,
            parent,
            rest: &raw::authored(&message, remote.identity(), now),
        }
        .encode(),
    )
}
