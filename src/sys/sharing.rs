//! Who may use the files that are created under the git directory.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use super::path::parent;

/// The meanings of `core.sharedRepository`.
#[derive(Debug, Clone, Copy, Default)]
pub enum SharedMode {
    #[default]
    Umask,
    AtLeast(u32),
    Exactly(u32),
}

/// The mode and owner that new files get.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sharing {
    mode: SharedMode,
    /// The user and group for new files. Set when root works in another user's repository, so that the owner can still
    /// write there afterwards.
    owner: Option<(u32, u32)>,
}

impl Sharing {
    /// The sharing for files under `repository`.
    pub fn new(mode: SharedMode, repository: &Path) -> Self {
        let owner = (nix::unistd::geteuid().is_root())
            .then(|| fs::metadata(repository).ok())
            .flatten()
            .filter(|metadata| metadata.uid() != 0)
            .map(|metadata| (metadata.uid(), metadata.gid()));
        Self { mode, owner }
    }

    /// The user and group that own the repository, if this process is root and they are someone else.
    pub fn owner(self) -> Option<(u32, u32)> {
        self.owner
    }

    /// Creates a folder and any missing parent folders.
    pub fn create_dir(self, path: &Path) -> io::Result<()> {
        if path.is_dir() {
            return Ok(());
        }
        if let Some(parent) = path.parent() {
            self.create_dir(parent)?;
        }
        match fs::create_dir(path) {
            Ok(()) => self.apply(&File::open(path)?),
            Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Opens a file to read and append, creating it and its folder if need be.
    pub fn open(self, path: &Path) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).append(true);
        match options.open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            opened => return opened,
        }
        self.create_dir(parent(path))?;
        match options.clone().create_new(true).open(path) {
            Ok(file) => self.apply(&file).map(|()| file),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                options.create(true).open(path)
            }
            Err(error) => Err(error),
        }
    }

    /// The sharing for private files, which only the owner may use unless the repository is shared.
    pub fn private(self) -> Self {
        match self.mode {
            SharedMode::Umask => Self {
                mode: SharedMode::Exactly(0o600),
                ..self
            },
            SharedMode::AtLeast(_) | SharedMode::Exactly(_) => self,
        }
    }

    /// As [`Self::open`], for a file that may hold secrets. An existing file that others could read is made private.
    pub fn open_private(self, path: &Path) -> io::Result<File> {
        let file = self.open(path)?;
        // Only its owner can change the mode of a file, and in a shared repository that may be someone else.
        let _ = self.private().apply(&file);
        Ok(file)
    }

    /// Gives a new file or folder its mode and owner.
    pub fn apply(self, file: &File) -> io::Result<()> {
        if let Some((user, group)) = self.owner {
            fchown(file, Some(user), Some(group))?;
        }
        let metadata = file.metadata()?;
        let mut mode = match self.mode {
            SharedMode::Umask => return Ok(()),
            SharedMode::AtLeast(bits) => metadata.mode() & 0o777 | bits,
            SharedMode::Exactly(bits) => bits,
        };
        if metadata.is_dir() {
            // As in git, a folder is searchable by whoever may read it, and is setgid so that new files inherit its
            // group.
            mode |= (mode & 0o444) >> 2 | 0o2000;
        }
        file.set_permissions(Permissions::from_mode(mode))
    }
}
