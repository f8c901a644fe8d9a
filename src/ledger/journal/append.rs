//! Appending lines under the journal's lock. An append returns `Ok` only once the lines are on disk.

use std::sync::Arc;

use super::{Guard, Lineage, Medium, Place, Storage};
use crate::error::{Context, Error, Result, in_words};

/// The journal, locked against other writers. Never hold an `Appender` across a child process or a network call.
pub struct Appender<'a> {
    storage: &'a dyn Storage,
    pub file: Arc<dyn Medium>,
    pub len: u64,
    _lock: Guard,
}

impl<'a> Appender<'a> {
    /// Waits for the lock, then opens the file.
    pub fn lock(storage: &'a dyn Storage) -> Result<Self> {
        let lock = storage.lock()?;
        let (file, len) = storage.create()?;
        Ok(Self {
            storage,
            file,
            len,
            _lock: lock,
        })
    }

    /// Appends whole lines in one write, and returns the offset of the first line. `unfinished` is a last line that its
    /// writer never completed, which is moved to the quarantine first.
    pub fn append(&mut self, lines: &[u8], unfinished: Option<Place>) -> Result<u64> {
        if lines.is_empty() {
            return Ok(self.len);
        }
        let storage = self.storage;
        let file = &*self.file;
        let cannot = || format!("cannot append to {}", storage.name());
        let lineage = self.lineage()?;
        if let Some(unfinished) = unfinished {
            storage.quarantine(&[&unfinished.read(file)?[..], b"\n"].concat())?;
            file.truncate(unfinished.offset).context(cannot)?;
            self.len = unfinished.offset;
        }
        let start = self.len;
        let mid_line = start > 0 && file.read_at(start - 1, 1).context(cannot)? != b"\n";
        let bytes = [if mid_line { &b"\n"[..] } else { b"" }, lines].concat();
        if let Err(error) = file
            .append(&bytes)
            .context(cannot)
            .and_then(|()| self.sync())
        {
            // After a failed sync the kernel may show bytes that it will never write. Truncating them makes a repeat of
            // the command write them again instead of trusting them.
            let _ = file.truncate(start);
            return Err(error);
        }
        // A failure to update the lineage only invalidates the caches, so it is ignored.
        let _ = lineage.follow(storage, file);
        self.len += bytes.len() as u64;
        Ok(start + u64::from(mid_line))
    }

    /// The file's current [`Lineage`].
    pub fn lineage(&self) -> Result<Lineage> {
        Lineage::under_lock(self.storage, &*self.file)
    }

    /// Makes the file's contents durable. A caller that finds its record already written must sync too, since the
    /// earlier writer may have died before syncing.
    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(|cause| {
            Error::new(format!(
                "outcome unknown: cannot sync {} to disk: {}",
                self.storage.name(),
                in_words(&cause)
            ))
            .hint("check the disk, then repeat this command alone, not the work that it records")
        })
    }
}
