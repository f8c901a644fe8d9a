//! Git's objects as bytes: hashing them, and the few fields of a commit or a tree that sync needs.

pub use gix::hash::Kind as HashKind;
pub use gix::objs::Kind as ObjectKind;
use gix::objs::TreeRefIter;

use super::ObjectId;
use crate::error::{Context, Result};
use crate::time::Instant;

const AUTHOR: &str = "kittyclaw <kittyclaw@localhost>";

/// Computes the id of an object incrementally from its bytes.
pub struct ObjectHasher(gix::hash::Hasher);

impl ObjectHasher {
    /// Starts hashing an object of `size` bytes.
    pub fn new(hash: HashKind, kind: ObjectKind, size: u64) -> Self {
        let mut hasher = gix::hash::hasher(hash);
        hasher.update(&gix::objs::encode::loose_header(kind, size));
        Self(hasher)
    }

    /// Adds the next bytes to the hash.
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The object's id.
    pub fn finish(self) -> Result<ObjectId> {
        self.0.try_finalize().context(|| "cannot hash a git object")
    }
}

/// The id of a whole object.
pub fn id_of(hash: HashKind, kind: ObjectKind, bytes: &[u8]) -> Result<ObjectId> {
    gix::objs::compute_hash(hash, kind, bytes).context(|| "cannot hash a git object")
}

/// A commit, split after its first parent.
pub struct RawCommit<'a> {
    pub tree: ObjectId,
    pub parent: Option<ObjectId>,
    /// Any further parents, the author, the committer and the message.
    pub rest: &'a [u8],
}

impl<'a> RawCommit<'a> {
    /// Splits a commit's bytes; `None` if they are not a commit's.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let field = |bytes: &'a [u8], name: &[u8]| {
            let value = bytes.strip_prefix(name)?;
            let end = memchr::memchr(b'\n', value)?;
            Some((ObjectId::from_hex(&value[..end]).ok()?, &value[end + 1..]))
        };
        let (tree, rest) = field(bytes, b"tree ")?;
        let (parent, rest) =
            field(rest, b"parent ").map_or((None, rest), |(parent, rest)| (Some(parent), rest));
        Some(Self { tree, parent, rest })
    }

    /// The parents after the first.
    pub fn further_parents(&self) -> impl Iterator<Item = ObjectId> {
        let lines = self.rest.split(|byte| *byte == b'\n');
        lines.map_while(|line| ObjectId::from_hex(line.strip_prefix(b"parent ")?).ok())
    }

    /// The commit's message.
    pub fn message(&self) -> &[u8] {
        memchr::memmem::find(self.rest, b"\n\n").map_or(&[], |end| &self.rest[end + 2..])
    }

    /// Whether the commit has the author that kittyclaw uses where git has none.
    pub fn is_anonymous(&self) -> bool {
        self.rest
            .starts_with(format!("author {AUTHOR} ").as_bytes())
    }

    /// The commit's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let parent = self.parent.map(|parent| format!("parent {parent}\n"));
        [
            format!("tree {}\n{}", self.tree, parent.unwrap_or_default()).as_bytes(),
            self.rest,
        ]
        .concat()
    }
}

/// The [`RawCommit::rest`] of a commit by `identity`, which is `Name <address>`. Without one, kittyclaw names itself.
pub fn authored(message: &str, identity: Option<&str>, at: Instant) -> Vec<u8> {
    let signature = format!("{} {} +0000", identity.unwrap_or(AUTHOR), at.unix().max(0));
    format!("author {signature}\ncommitter {signature}\n\n{message}\n").into_bytes()
}

/// A file or a folder in a tree.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RawEntry {
    pub name: String,
    pub is_folder: bool,
    pub id: ObjectId,
}

/// The files and folders of a tree, in its order. Links and submodules are left out.
pub fn entries(tree: &[u8], hash: HashKind) -> impl Iterator<Item = RawEntry> {
    let all = TreeRefIter::from_bytes(tree, hash).map_while(Result::ok);
    all.filter(|entry| entry.mode.is_blob() || entry.mode.is_tree())
        .map(|entry| RawEntry {
            name: entry.filename.to_string(),
            is_folder: entry.mode.is_tree(),
            id: entry.oid.to_owned(),
        })
}

/// The bytes of a tree. Its entries must be in order of their names.
pub fn tree(entries: impl IntoIterator<Item = RawEntry>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for RawEntry {
        name,
        is_folder,
        id,
    } in entries
    {
        bytes.extend(
            [
                if is_folder {
                    &b"40000 "[..]
                } else {
                    b"100644 "
                },
                name.as_bytes(),
                b"\0",
                id.as_bytes(),
            ]
            .concat(),
        );
    }
    bytes
}
