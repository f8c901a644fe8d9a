//! Kernel file locks. A lock file is never deleted, so everyone locks the same inode.
//!
//! fs2 is called by path: `File` has methods of the same names, which would win silently.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use super::sharing::Sharing;
use crate::error::{Context, Error, Result};

/// Long enough to outlast a replay of a very large journal; giving up may cost a receipt.
const PATIENCE: Duration = Duration::from_secs(60);

/// An exclusive lock on a file, held until this is dropped or the process ends.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Waits for the lock; it is an error if that takes a minute.
    pub fn acquire(path: &Path, sharing: Sharing) -> Result<Self> {
        Self::within(path, sharing, PATIENCE)?.ok_or_else(|| {
            Error::new(format!(
                "{} has been locked for {} s",
                path.display(),
                PATIENCE.as_secs()
            ))
            .hint("look for a kittyclaw process that is stopped; do not delete the lock file")
        })
    }

    /// `None` if someone else still holds it after `wait`.
    pub fn within(path: &Path, sharing: Sharing, wait: Duration) -> Result<Option<Self>> {
        let cannot = || format!("cannot lock {}", path.display());
        let file = sharing.open(path).context(cannot)?;
        let deadline = Instant::now() + wait;
        let mut pause = Duration::from_micros(500);
        loop {
            match fs2::FileExt::try_lock_exclusive(&file) {
                Ok(()) => return Ok(Some(Self(file))),
                Err(error) if !is_contended(&error) => return Err(error).context(cannot),
                Err(_) if Instant::now() >= deadline => return Ok(None),
                Err(_) => std::thread::sleep(pause),
            }
            pause = (pause * 2).min(Duration::from_millis(20));
        }
    }

    /// Looks without creating anything.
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
    /// Closing is not enough: a process that inherited the descriptor would keep the lock.
    fn drop(&mut self) {
        let _ = fs2::FileExt::unlock(&self.0);
    }
}

fn is_contended(error: &std::io::Error) -> bool {
    error.kind() == fs2::lock_contended_error().kind()
}
