//! A folder that a fetch writes into, so that a killed fetch leaves nothing in the repository.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::sys::sharing::Sharing;

/// An object directory for one fetch. It is emptied before use and removed afterwards.
pub(super) struct Incoming<'a> {
    dir: &'a Path,
    objects: PathBuf,
    sharing: Sharing,
}

impl<'a> Incoming<'a> {
    /// The caller holds a lock that keeps other fetches out of `dir`.
    pub(super) fn prepare(dir: &'a Path, common_dir: &Path, sharing: Sharing) -> io::Result<Self> {
        let objects = common_dir.join("objects");
        let _ = fs::remove_dir_all(dir);
        sharing.create_dir(&dir.join("info"))?;
        sharing.create_dir(&dir.join("pack"))?;
        fs::write(
            dir.join("info/alternates"),
            objects.as_os_str().as_encoded_bytes(),
        )?;
        Ok(Self {
            dir,
            objects,
            sharing,
        })
    }

    /// Makes `command` write its objects here. It can still read the repository's own.
    pub(super) fn receive_from(&self, command: &mut Command) {
        command.env("GIT_OBJECT_DIRECTORY", self.dir);
    }

    /// Moves the objects into the repository.
    pub(super) fn accept(self) -> io::Result<()> {
        for folder in fs::read_dir(self.dir)? {
            let folder = folder?;
            if folder.file_name() == "info" || !folder.file_type()?.is_dir() {
                continue;
            }
            let destination = self.objects.join(folder.file_name());
            self.sharing.create_dir(&destination)?;
            let mut files = fs::read_dir(folder.path())?.collect::<io::Result<Vec<_>>>()?;
            // Readers find a pack by its index, so the index goes last.
            files.sort_by_key(|file| file.path().extension().is_some_and(|end| end == "idx"));
            for file in files {
                fs::rename(file.path(), destination.join(file.file_name()))?;
            }
        }
        Ok(())
    }
}

impl Drop for Incoming<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.dir);
    }
}
