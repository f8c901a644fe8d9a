//! A bare repository of sync's own, which holds the commits of the journal's ref.
//!
//! It is a cache. It shares no object, ref or shallow boundary with the user's repository, so nothing
//! that is done to that one can break it. The caller holds a lock that keeps other syncs out of it.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Cursor};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use gix::objs::{Find, FindHeader, Write};

use super::program::{self, Git};
use super::raw::{self, HashKind, ObjectKind};
use super::{ObjectId, Repo};
use crate::error::{Context, Result};
use crate::sys::sharing::Sharing;

/// The ref that keeps the fetched commits alive, and that tells the remote what is here already.
pub(super) const TIP: &str = "refs/tip";
/// A larger object is read as a stream.
const LARGEST_IN_MEMORY: u64 = 8 << 20;
/// What has been read of a pack stays in memory until the pack is opened again.
const REOPEN_AFTER: u64 = 16 << 20;
/// The objects are packed once there are this many packs and folders of loose objects.
const MOST_PIECES: usize = 48;
/// A larger pack is not worth writing again.
const LARGE_PACK: u64 = 4 << 20;
const REPACK_LIMIT: Duration = Duration::from_secs(120);

/// The variables by which git would find parts of the user's repository.
pub(super) const LOCATORS: [&str; 10] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
];
/// No hook runs, nothing is collected behind our back, and git's memory does not grow with the packs.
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
        // A remote's relative path starts at the root of the worktree.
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

    /// A call to git in this repository.
    pub(super) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self
            .git
            .command(&["--git-dir".as_ref(), self.dir.as_os_str()]);
        command
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
            .args(arguments);
        LOCATORS.iter().fold(&mut command, Command::env_remove);
        command
    }

    /// Makes the repository if need be, and removes what a killed git has left in it.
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

    /// Takes in what git has written: it is given to the repository's owner, and is read afresh.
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

    /// A failure costs only a longer fetch, so it is not reported.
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

    /// The object with this id, if it is here.
    pub(super) fn read(&self, id: ObjectId) -> Result<Option<ObjectReader>> {
        let (repository, cannot) = (self.repository()?, || {
            format!("cannot read git object {id}")
        });
        let Some(header) = repository.objects.try_header(&id).context(cannot)? else {
            return Ok(None);
        };
        if header.size > LARGEST_IN_MEMORY {
            let mut command =
                self.command(&["cat-file", &header.kind.to_string(), &id.to_string()]);
            let mut child = command
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .context(cannot)?;
            let output = child.stdout.take().expect("it is piped");
            // The child ends when its output has been read or dropped. On Linux it is tied to this thread, not to that one.
            std::thread::spawn(move || child.wait());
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
        let (id, cannot) = (
            raw::id_of(self.hash, kind, bytes)?,
            || "cannot write what is to be pushed",
        );
        let hex = id.to_string();
        let folder = self.dir.join("objects").join(&hex[..2]);
        self.sharing.create_dir(&folder).context(cannot)?;
        // A power cut may have left an empty file of this name.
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
        let mut repack = self.command(&["repack", "-a", "-d", "-n", "-q"]);
        let large = self
            .packs()
            .into_iter()
            .filter(|pack| pack.metadata().is_ok_and(|file| file.len() > LARGE_PACK));
        repack.args(
            large.filter_map(|pack| Some(format!("--keep-pack={}", pack.file_name()?.display()))),
        );
        let packed = [repack, self.command(&["prune"])]
            .iter_mut()
            .try_for_each(|command| {
                program::succeeded(program::run(command, REPACK_LIMIT)?).map(drop)
            });
        self.adopt();
        packed
    }

    /// Whether it holds anything.
    pub(super) fn has_fetched(&self) -> bool {
        self.dir.join(TIP).exists() || !self.packs().is_empty()
    }

    /// Removes everything.
    pub(super) fn clear(&self) {
        self.opened.take();
        if fs::remove_dir_all(&self.dir).is_err() {
            // Another user's folder can be moved even where it cannot be emptied.
            let _ = fs::rename(
                &self.dir,
                self.dir
                    .with_added_extension(std::process::id().to_string()),
            );
        }
    }
}
