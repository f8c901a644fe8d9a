//! A private bare repository in which sync keeps the commits of the journal's ref.
//!
//! This repository is a cache. It shares no object, ref or shallow boundary with the user's repository, so no change to
//! the user's repository can break it. The caller must hold a lock that excludes other syncs.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Cursor};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gix::objs::{Find, FindHeader, Write};

use super::program::{Git, GitCommand};
use super::raw::{self, HashKind, ObjectKind};
use super::{ObjectId, Repo};
use crate::error::{Context, Result};
use crate::sys::sharing::Sharing;

/// The ref that keeps the fetched commits from being pruned, and tells the remote which commits are already cached.
pub(super) const TIP: &str = "refs/tip";
/// The size in bytes of the largest object that is read into memory. A larger object is streamed.
const LARGEST_IN_MEMORY: u64 = 8 << 20;
/// The number of bytes read after which the repository is reopened. The parts of a pack that have been read stay in
/// memory until then.
const REOPEN_AFTER: u64 = 16 << 20;
/// The objects are packed once there are this many packs and folders of loose objects.
const MOST_PIECES: usize = 48;
/// The size in bytes above which a pack is not worth rewriting in a repack.
const LARGE_PACK: u64 = 4 << 20;
const REPACK_LIMIT: Duration = Duration::from_secs(120);

/// The git settings for the cache. They disable hooks and automatic garbage collection, and keep git's memory use from
/// growing with the packs.
const SETTINGS: [&str; 12] = [
    "core.hooksPath=/dev/null",
    "core.logAllRefUpdates=false",
    "core.bigFileThreshold=8m",
    "core.packedGitLimit=32m",
    "core.packedGitWindowSize=8m",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.unpackLimit=1",
    "fetch.writeCommitGraph=false",
    "pack.window=0",
    "push.negotiate=false",
    "repack.writeBitmaps=false",
];

/// An object's size, and its bytes.
pub type ObjectReader = (u64, Box<dyn BufRead>);

pub(super) struct ObjectCache {
    dir: PathBuf,
    git: Git,
    pub hash: HashKind,
    sharing: Sharing,
    opened: RefCell<Option<gix::Repository>>,
    bytes_read: Cell<u64>,
}

impl ObjectCache {
    pub(super) fn new(repo: &Repo, dir: PathBuf) -> Self {
        // Git runs at the root of the worktree, since a remote's relative path is resolved from there.
        let git = Git::at(repo.worktree().unwrap_or(repo.opened_at()));
        Self {
            dir,
            git,
            hash: repo.gix.object_hash(),
            sharing: repo.sharing(),
            opened: RefCell::default(),
            bytes_read: Cell::default(),
        }
    }

    /// A git command that runs on the cache's repository.
    pub(super) fn command(&self, arguments: &[&str]) -> GitCommand {
        self.git
            .command(&["--git-dir"])
            .arg(&self.dir)
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
            .args(arguments)
            .isolated()
    }

    /// Creates the repository if needed, and removes the temporary files and locks that a killed git has left.
    pub(super) fn prepare(&self) -> Result<()> {
        let prepare = || -> io::Result<()> {
            for folder in ["objects/pack", "objects/info", "refs"] {
                self.sharing.create_dir(&self.dir.join(folder))?;
            }
            let extension = if self.hash == HashKind::Sha1 {
                ""
            } else {
                "[extensions]\nobjectFormat = sha256\n"
            };
            let config = format!("[core]\nrepositoryFormatVersion = 1\nbare = true\n{extension}");
            for (name, text) in [("HEAD", format!("ref: {TIP}\n")), ("config", config)] {
                if !fs::read(self.dir.join(name)).is_ok_and(|bytes| bytes == text.as_bytes()) {
                    crate::sys::disk::keep(&self.dir.join(name), text.as_bytes(), self.sharing)?;
                }
            }
            for file in ["", "refs", "objects/pack"]
                .into_iter()
                .flat_map(|folder| self.files_in(folder))
            {
                let name = file.file_name().unwrap_or_default().to_string_lossy();
                if name.contains("tmp") || name.ends_with(".lock") || name.ends_with(".keep") {
                    fs::remove_file(file)?;
                }
            }
            Ok(())
        };
        prepare().context(|| format!("cannot set up {}", self.dir.display()))
    }

    fn files_in(&self, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
        fs::read_dir(self.dir.join(folder))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    }

    pub(super) fn packs(&self) -> Vec<PathBuf> {
        self.files_in("objects/pack")
            .filter(|file| file.extension().is_some_and(|end| end == "pack"))
            .collect()
    }

    /// Gives the files that git has written to the repository's owner, and makes the next read reopen the repository.
    pub(super) fn adopt(&self) {
        self.opened.take();
        for file in ["", "refs", "objects/pack"]
            .into_iter()
            .flat_map(|folder| self.files_in(folder))
        {
            self.share(&file);
        }
    }

    fn share(&self, path: &Path) {
        let _ = File::open(path).and_then(|file| self.sharing.apply(&file));
    }

    /// The newest commit that has been fetched or pushed.
    pub(super) fn tip(&self) -> Option<ObjectId> {
        fs::read_to_string(self.dir.join(TIP))
            .ok()?
            .trim()
            .parse()
            .ok()
    }

    /// Records `commit` as the tip. A failure only makes the next fetch longer, so it is not reported.
    pub(super) fn set_tip(&self, commit: ObjectId) {
        self.replace(TIP, commit);
    }

    fn replace(&self, name: &str, commit: ObjectId) {
        let path = self.dir.join(name);
        let _ = fs::remove_file(&path);
        let _ = fs::write(&path, format!("{commit}\n"));
        self.share(&path);
    }

    fn repository(&self) -> Result<std::cell::Ref<'_, gix::Repository>> {
        if self.opened.borrow().is_none() || self.bytes_read.get() > REOPEN_AFTER {
            let opened = gix::open::Options::isolated()
                .open_path_as_is(true)
                .open(&self.dir);
            let mut opened = opened.context(|| format!("cannot open {}", self.dir.display()))?;
            opened.objects.set_pack_cache(|| {
                Box::new(gix::odb::pack::cache::lru::MemoryCappedHashmap::new(
                    8 << 20,
                ))
            });
            self.opened.replace(Some(opened));
            self.bytes_read.set(0);
        }
        Ok(std::cell::Ref::map(self.opened.borrow(), |opened| {
            opened.as_ref().expect("it was just opened")
        }))
    }

    /// The object with this id, if the cache has it.
    pub(super) fn read(&self, id: ObjectId) -> Result<Option<ObjectReader>> {
        let repository = self.repository()?;
        let cannot = || format!("cannot read git object {id}");
        let Some(header) = repository.objects.try_header(&id).context(cannot)? else {
            return Ok(None);
        };
        if header.size > LARGEST_IN_MEMORY {
            let output = self
                .command(&["cat-file", &header.kind.to_string(), &id.to_string()])
                .stream()
                .context(cannot)?;
            return Ok(Some((header.size, Box::new(BufReader::new(output)))));
        }
        let mut bytes = Vec::new();
        let len = repository
            .objects
            .try_find(&id, &mut bytes)
            .context(cannot)?
            .map(|object| object.data.len());
        bytes.truncate(len.unwrap_or(0));
        self.bytes_read.update(|read| read + header.size);
        Ok(Some((header.size, Box::new(Cursor::new(bytes)))))
    }

    pub(super) fn write(&self, kind: ObjectKind, bytes: &[u8]) -> Result<ObjectId> {
        let id = raw::id_of(self.hash, kind, bytes)?;
        let cannot = || "cannot write what is to be pushed";
        let hex = id.to_string();
        let folder = self.dir.join("objects").join(&hex[..2]);
        self.sharing.create_dir(&folder).context(cannot)?;
        // A power cut may have left an empty file at the object's path.
        let _ = fs::remove_file(folder.join(&hex[2..]));
        gix::odb::loose::Store::at(self.dir.join("objects"), self.hash)
            .write_buf_with_known_id(kind, bytes, id)
            .context(cannot)?;
        self.share(&folder.join(&hex[2..]));
        Ok(id)
    }

    /// Whether enough small files have piled up to be worth packing.
    pub(super) fn is_untidy(&self) -> bool {
        self.files_in("objects").count() + self.packs().len() > MOST_PIECES
    }

    /// Packs the objects, without the commits before `oldest`.
    pub(super) fn pack(&self, oldest: Option<ObjectId>) -> Result<()> {
        oldest
            .into_iter()
            .for_each(|oldest| self.replace("shallow", oldest));

        let large = self
            .packs()
            .into_iter()
            .filter(|pack| pack.metadata().is_ok_and(|file| file.len() > LARGE_PACK));
        let repack = self.command(&["repack", "-a", "-d", "-n", "-q"]).args(
            large.filter_map(|pack| Some(format!("--keep-pack={}", pack.file_name()?.display()))),
        );
        let packed = [repack, self.command(&["prune"])]
            .into_iter()
            .try_for_each(|command| command.limit(REPACK_LIMIT).output().map(drop));
        self.adopt();
        packed
    }

    /// Whether the cache has a tip or any pack.
    pub(super) fn has_fetched(&self) -> bool {
        self.dir.join(TIP).exists() || !self.packs().is_empty()
    }

    /// Deletes the whole cache.
    pub(super) fn clear(&self) {
        self.opened.take();
        if fs::remove_dir_all(&self.dir).is_err() {
            // A folder that another user owns can be renamed even if it cannot be emptied.
            let _ = fs::rename(
                &self.dir,
                self.dir
                    .with_added_extension(std::process::id().to_string()),
            );
        }
    }
}
