//! A shortcut through the ref's history: the older commits, written out in a few files.
//!
//! The files of the folder `volumes`, in order, are one stream. For each commit from the first it has
//!
//! ```text
//! sync REST RECORDS TREE\n
//! ```
//!
//! then REST bytes of the commit after its first parent, and RECORDS bytes of `records.jsonl`. TREE is
//! `-` for a tree with only that file, or the id of the tree's `volumes`. Any other tree is `+SIZE`, and
//! its bytes come before the records. A file's name ends in the id of the last commit of its batch.
//!
//! That is enough to work out each commit's id again. The stream is believed only if it ends in an id that
//! the ref's own history has, so it cannot leave out, add or change a byte without being noticed.

use std::io::{self, BufRead, Read};

use super::Remote;
use super::commits::{self, Contents, Sink};
use crate::error::{Context, Error, Result};
use crate::git::ObjectId;
use crate::git::raw::{self, ObjectHasher, ObjectKind, RawCommit, RawEntry};

/// The number of commits after the last volume at which new volumes are added.
pub(super) const BATCH: usize = if cfg!(test) { 4 } else { 256 };
/// The number of commits that a fresh clone fetches. The margin over `BATCH` allows for a late batch.
pub(super) const WINDOW: usize = BATCH + BATCH / 2;
/// The size limit of a volume file, in bytes. A long history then arrives as enough objects for a server to keep them
/// in their pack.
const LARGEST: usize = if cfg!(test) { 2 << 10 } else { 128 << 10 };

/// A folder of volumes, as described by its file names, which are not yet verified.
pub(super) struct Volumes {
    files: Vec<RawEntry>,
    /// The last commit that the volumes contain.
    pub end: ObjectId,
}

impl Volumes {
    /// The volumes of the newest of `commits` that has any, if their names are in order.
    pub(super) fn newest(remote: &dyn Remote, commits: &[ObjectId]) -> Result<Option<Self>> {
        for commit in commits.iter().take(WINDOW) {
            if let Some(folder) = Contents::of(remote, *commit)?.volumes {
                let files: Vec<_> =
                    raw::entries(&commits::whole(remote, folder)?, remote.hash_kind()).collect();
                let end = files
                    .last()
                    .and_then(|last| last.name.split_once('-')?.1.parse().ok());
                let is_sound = files.iter().zip(0..).all(|(file, number): (_, usize)| {
                    !file.is_folder && file.name.starts_with(&prefix(number))
                });
                return Ok(if is_sound {
                    end.map(|end| Self { files, end })
                } else {
                    None
                });
            }
        }
        Ok(None)
    }

    /// Passes the records of every commit up to `end` to `sink`. After an error, the records already passed may be
    /// wrong. Returns whether any of those commits is a merge, whose further parents the volumes do not hold.
    pub(super) fn read(&self, remote: &dyn Remote, sink: &mut impl Sink) -> Result<bool> {
        let mut stream = Stream {
            remote,
            files: self.files.iter(),
            current: Box::new(io::empty()),
        };
        let mut last = None;
        let mut has_merge = false;
        while !stream
            .fill_buf()
            .context(|| "cannot read a volume")?
            .is_empty()
        {
            let (id, is_merge) = read_commit(&mut stream, last, sink)?;
            last = Some(id);
            has_merge = has_merge || is_merge;
        }
        if last == Some(self.end) {
            Ok(has_merge)
        } else {
            Err(wrong())
        }
    }
}

fn prefix(number: usize) -> String {
    format!("{number:08}-")
}

fn wrong() -> Error {
    Error::new("the volumes differ from the commits")
}

/// Reads the commit that follows `parent`, and returns the id that it must have had and whether it is a merge.
fn read_commit(
    stream: &mut Stream<'_>,
    parent: Option<ObjectId>,
    sink: &mut impl Sink,
) -> Result<(ObjectId, bool)> {
    let hash = stream.remote.hash_kind();
    let mut head = String::new();
    stream.take(200).read_line(&mut head).map_err(|_| wrong())?;
    let ["sync", rest, records, tree] = Vec::from_iter(head.split_ascii_whitespace())[..] else {
        return Err(wrong());
    };
    let number = |digits: &str| digits.parse::<u64>().map_err(|_| wrong());
    let rest = commits::read_exactly(stream, number(rest)?)?;
    let other_tree = tree
        .strip_prefix('+')
        .map(|size| commits::read_exactly(stream, number(size)?))
        .transpose()?;
    let size = number(records)?;
    let mut hasher = ObjectHasher::new(hash, ObjectKind::Blob, size);
    commits::read_lines(stream, size, |line| {
        hasher.update(line);
        sink.line(line);
    })?;
    let records = hasher.finish()?;

    let (tree, is_journal) = match other_tree {
        None => (commits::tree(records, tree.parse().ok()), true),
        Some(tree) => {
            let contents = Contents::parse(&tree, hash);
            if contents.records.map_or(size > 0, |id| id != records) {
                return Err(wrong());
            }
            (tree, contents.is_journal())
        }
    };
    let commit = RawCommit {
        tree: raw::id_of(hash, ObjectKind::Tree, &tree)?,
        parent,
        rest: &rest,
    }
    .encode();
    // A first commit whose REST bytes name a parent would imply earlier history that the volumes omit.
    let parsed = commits::parse(&commit)?;
    if parsed.parent != parent {
        return Err(wrong());
    }
    let id = raw::id_of(hash, ObjectKind::Commit, &commit)?;
    sink.end(id, is_journal);
    let is_merge = parsed.further_parents().next().is_some();
    Ok((id, is_merge))
}

/// Writes a volumes folder with the `earlier` volumes followed by the `newer` commits, which are given newest first.
/// Returns the folder's id.
pub(super) fn write(
    remote: &dyn Remote,
    earlier: Option<Volumes>,
    newer: &[ObjectId],
) -> Result<ObjectId> {
    let mut files = earlier.map_or(Vec::new(), |earlier| earlier.files);
    let mut add_file = |bytes: &[u8]| -> Result<()> {
        let name = format!("{}{}", prefix(files.len()), newer[0]);
        files.push(RawEntry {
            name,
            is_folder: false,
            id: remote.write(ObjectKind::Blob, bytes)?,
        });
        Ok(())
    };
    let mut pending = Vec::new();
    for &id in newer.iter().rev() {
        let commit = commits::whole(remote, id)?;
        let commit = commits::parse(&commit)?;
        let tree = commits::whole(remote, commit.tree)?;
        let Contents {
            records, volumes, ..
        } = Contents::parse(&tree, remote.hash_kind());
        let (shape, tree) =
            if records.is_some_and(|records| commits::tree(records, volumes) == tree) {
                (volumes.map_or("-".into(), |id| id.to_string()), &[][..])
            } else {
                (format!("+{}", tree.len()), &tree[..])
            };
        let (size, records) = records.map_or(Ok((0, Box::new(io::empty()) as _)), |id| {
            commits::open(remote, id)
        })?;
        let head = format!("sync {} {size} {shape}\n", commit.rest.len());
        let mut bytes = head
            .as_bytes()
            .chain(commit.rest)
            .chain(tree)
            .chain(records);
        loop {
            let room = (LARGEST - pending.len()) as u64;
            (&mut bytes)
                .take(room)
                .read_to_end(&mut pending)
                .context(|| "cannot read what was fetched")?;
            if pending.len() < LARGEST {
                break;
            }
            add_file(&std::mem::take(&mut pending))?;
        }
    }
    // The last file is written even if empty, since its name says where the batch ends.
    add_file(&pending)?;
    remote.write(ObjectKind::Tree, &raw::tree(files))
}

/// The files of a folder, one after another, with one in memory at a time.
struct Stream<'a> {
    remote: &'a dyn Remote,
    files: std::slice::Iter<'a, RawEntry>,
    current: Box<dyn BufRead>,
}

impl BufRead for Stream<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.current.fill_buf()?.is_empty()
            && let Some(file) = self.files.next()
        {
            self.current = commits::open(self.remote, file.id)
                .map_err(|error| io::Error::other(error.message))?
                .1;
        }
        self.current.fill_buf()
    }

    fn consume(&mut self, len: usize) {
        self.current.consume(len);
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.current.read(buffer)
    }
}
