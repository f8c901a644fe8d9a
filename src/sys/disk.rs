//! The storage calls that durability depends on. Tests can make each call fail.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

#[cfg(test)]
use super::faults;
use super::path::parent;
use super::sharing::Sharing;
use crate::error::{Context, Result};

/// Reads `len` bytes at `offset`. Fewer bytes are returned only at the end of the file.
pub fn read_at(file: &File, offset: u64, len: usize) -> io::Result<Vec<u8>> {
    #[cfg(test)]
    faults::call()?;
    let mut bytes = vec![0; len];
    let mut filled = 0;
    while filled < len {
        match file.read_at(&mut bytes[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(n) => filled += n,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    bytes.truncate(filled);
    Ok(bytes)
}

/// Writes all of `bytes`.
pub fn write(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    #[cfg(test)]
    faults::write(file, bytes)?;
    file.write_all(bytes)
}

/// Cuts the file to `len` bytes.
pub fn truncate(file: &File, len: u64) -> io::Result<()> {
    #[cfg(test)]
    faults::call()?;
    file.set_len(len)
}

/// Returns once the file's bytes would survive a power cut.
pub fn sync(file: &File) -> io::Result<()> {
    #[cfg(test)]
    faults::sync(file)?;
    file.sync_data()
}

/// Returns once the folder's entries would survive a power cut.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    #[cfg(test)]
    faults::sync_dir(dir)?;
    File::open(dir)?.sync_all()
}

/// A temporary file that atomically replaces its target, so that readers never see partial content.
pub struct Replacement {
    temporary: NamedTempFile,
    target: PathBuf,
}

impl Replacement {
    /// Starts a replacement for `path`, with the old file's mode and owner. If `path` is a symbolic link, the link
    /// stays and its target is replaced.
    pub fn of(path: &Path, sharing: Sharing) -> io::Result<Self> {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let temporary = tempfile::Builder::new()
            .prefix(&temporary_prefix(&target))
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(parent(&target))?;
        match fs::metadata(&target) {
            Ok(old) => {
                // Only root may change a file's owner. Other users can at most preserve the group.
                let _ = fchown(&temporary, Some(old.uid()), Some(old.gid()))
                    .or_else(|_| fchown(&temporary, None, Some(old.gid())));
                temporary.as_file().set_permissions(old.permissions())?;
            }
            Err(_) => sharing.apply(temporary.as_file())?,
        }
        Ok(Self { temporary, target })
    }

    /// Gives the new file these permissions, instead of the old file's.
    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        self.temporary
            .as_file()
            .set_permissions(Permissions::from_mode(mode))
    }

    /// Replaces the target and syncs, so that the new content survives a power cut.
    pub fn commit(self) -> io::Result<()> {
        let dir = parent(&self.target).to_owned();
        sync(self.temporary.as_file())?;
        self.rename()?;
        sync_dir(&dir)
    }

    /// Replaces the target without syncing, which is enough for a cache that has a checksum.
    pub fn rename(self) -> io::Result<()> {
        #[cfg(test)]
        faults::call()?;
        self.temporary.persist(&self.target)?;
        Ok(())
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write(self.temporary.as_file(), bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Replaces a user's file atomically and durably, keeping its mode unless one is given.
pub fn replace(path: &Path, bytes: &[u8], mode: Option<u32>) -> Result<()> {
    let attempt = || {
        let mut replacement = Replacement::of(path, Sharing::default())?;
        if let Some(mode) = mode {
            replacement.set_mode(mode)?;
        }
        replacement.write_all(bytes)?;
        replacement.commit()
    };
    // The library's error names the temporary file, which means nothing to the user.
    let without_path = |error: io::Error| {
        if error.get_ref().is_some() && !parent(path).is_dir() {
            io::Error::other("its folder does not exist")
        } else {
            error
        }
    };
    attempt()
        .map_err(without_path)
        .context(|| format!("cannot write {}", path.display()))
}

/// Replaces one of kittyclaw's own small files, atomically and durably.
pub fn keep(path: &Path, bytes: &[u8], sharing: Sharing) -> io::Result<()> {
    sharing.create_dir(parent(path))?;
    let mut file = Replacement::of(path, sharing)?;
    file.write_all(bytes)?;
    file.commit()
}

/// Checks, without changing anything, that an existing file is writable and that a file can be created beside it.
pub fn try_replacing(path: &Path) -> io::Result<()> {
    if path.exists() {
        nix::unistd::access(path, nix::unistd::AccessFlags::W_OK)?;
        Replacement::of(path, Sharing::default())?;
    }
    Ok(())
}

/// Removes the temporary files that killed writers of `path` left beside it. This would make a live writer fail, so
/// either the caller must hold the writers' lock, or the file must be only a cache.
pub fn sweep(path: &Path) {
    let Ok(target) = fs::canonicalize(path) else {
        return;
    };
    let prefix = temporary_prefix(&target);
    for entry in fs::read_dir(parent(&target))
        .into_iter()
        .flatten()
        .flatten()
    {
        if entry.file_name().to_string_lossy().starts_with(&prefix) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn temporary_prefix(target: &Path) -> String {
    format!(
        ".{}.kittyclaw-tmp-",
        target.file_name().unwrap_or_default().to_string_lossy()
    )
}
