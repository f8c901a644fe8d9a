//! Kernel file locks. A lock file must not be deleted while it is in use, so that every process locks the same inode.
//!
//! fs2's methods are called by their full path, since `File` has methods of the same names that would silently take
//! precedence.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::sharing::Sharing;
use crate::error::{Context, Error, Result};

/// How long to wait for a lock. The wait must outlast a replay of a very large journal, since a timeout may lose a
/// receipt.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// A lock on a file, held until the value is dropped or the process ends.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Waits for the lock, and fails after a minute.
    pub fn acquire(path: &Path, sharing: Sharing) -> Result<Self> {
        Self::within(path, sharing, LOCK_TIMEOUT)?.ok_or_else(|| {
            Error::new(format!(
                "{} has been locked for {} s",
                path.display(),
                LOCK_TIMEOUT.as_secs()
            ))
            .hint("look for a kittyclaw process that is stopped; do not delete the lock file")
        })
    }

    /// Waits for the lock; `None` if another process still holds it after `wait`.
    pub fn within(path: &Path, sharing: Sharing, wait: Duration) -> Result<Option<Self>> {
        Self::take(path, sharing, wait, fs2::FileExt::try_lock_exclusive)
    }

    /// As [`Self::within`], for a lock that others may share, and that only keeps out an exclusive one.
    pub fn shared(path: &Path, sharing: Sharing, wait: Duration) -> Result<Option<Self>> {
        Self::take(path, sharing, wait, fs2::FileExt::try_lock_shared)
    }

    fn take(
        path: &Path,
        sharing: Sharing,
        wait: Duration,
        try_lock: fn(&File) -> std::io::Result<()>,
    ) -> Result<Option<Self>> {
        let cannot = || format!("cannot lock {}", path.display());
        let file = sharing.open(path).context(cannot)?;
        let deadline = Instant::now() + wait;
        let mut pause = Duration::from_micros(500);
        loop {
            match try_lock(&file) {
                Ok(()) => return Ok(Some(Self(file))),
                Err(error) if !is_contended(&error) => return Err(error).context(cannot),
                Err(_) if Instant::now() >= deadline => return Ok(None),
                Err(_) => std::thread::sleep(pause),
            }
            pause = (pause * 2).min(Duration::from_millis(20));
        }
    }

    /// An id that distinguishes the file at `path` from any copy of it. With `per_boot`, the id also changes at each
    /// boot, so it differs on another machine with the same disk image.
    pub fn identity(path: &Path, per_boot: bool) -> Option<String> {
        let file = std::fs::metadata(path).ok()?;
        let boot =
            per_boot.then(|| std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok());
        let whole = (
            nix::unistd::gethostname().ok(),
            file.ino(),
            file.created().ok(),
            boot,
        );
        Some(super::digest::short(&format!("{whole:?}")))
    }

    /// Writes the lock's identity into its file, at `path`.
    pub fn stamp(&self, path: &Path) {
        let _ = (&self.0).write_all(Self::identity(path, true).unwrap_or_default().as_bytes());
    }

    /// Whether the file at `path` is the original that [`Self::stamp`] wrote to during this boot, and not a copy.
    pub fn is_stamped(path: &Path) -> bool {
        std::fs::read_to_string(path).is_ok_and(|stamp| Some(stamp) == Self::identity(path, true))
    }

    /// Whether some process holds the lock at `path`. The check does not create the file.
    pub fn is_held(path: &Path) -> bool {
        File::open(path)
            .is_ok_and(|file| fs2::FileExt::try_lock_shared(&file).is_err_and(|e| is_contended(&e)))
    }
}

impl AsFd for Lock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Lock {
    /// Unlocks explicitly. After a mere close, a process that inherited the descriptor would keep the lock.
    fn drop(&mut self) {
        let _ = fs2::FileExt::unlock(&self.0);
    }
}

fn is_contended(error: &std::io::Error) -> bool {
    error.kind() == fs2::lock_contended_error().kind()
}
