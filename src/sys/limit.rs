//! The stated limits on input, and reading within them.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use crate::error::{Context, Error, Result};

/// The most bytes that one kind of input may have.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    pub bytes: usize,
    name: &'static str,
}

/// The limit on one line of the journal.
pub const RECORD: Limit = Limit {
    bytes: 64 << 10,
    name: "64 KiB for a record",
};
/// The limit on a queue's file.
pub const QUEUE: Limit = Limit {
    bytes: 64 << 20,
    name: "64 MiB for a queue file",
};
/// The limit on a queue or an imported table, once its rows have been written out as JSON.
pub const CONVERTED: Limit = Limit {
    bytes: QUEUE.bytes,
    name: "64 MiB for a file of rows",
};
/// The limit on one row of a queue.
pub const ROW: Limit = Limit {
    bytes: 1 << 20,
    name: "1 MiB for a row",
};
/// The limit on one line of an older log.
pub const IMPORTED_LINE: Limit = Limit {
    bytes: 1 << 20,
    name: "1 MiB for an imported line",
};
/// The limit on an older log that is read whole: a JSON array or a table.
pub const IMPORTED_DOCUMENT: Limit = Limit {
    bytes: 64 << 20,
    name: "64 MiB for an imported array or table",
};
/// The limit on a config file.
pub const CONFIG: Limit = Limit {
    bytes: 1 << 20,
    name: "1 MiB for a config file",
};
/// The limit on a lockfile or a package's manifest.
pub const PACKAGE_FILE: Limit = Limit {
    bytes: 256 << 20,
    name: "256 MiB for a package manager's file",
};
/// How much of a page a probe reads.
pub const PROBED_PAGE: Limit = Limit {
    bytes: 4 << 20,
    name: "4 MiB for a probed page",
};
/// The most rows that a queue may have.
pub const QUEUE_ROWS: usize = 500_000;
/// How deeply JSON may nest.
pub const JSON_DEPTH: usize = 128;

impl Limit {
    /// Refuses a size that is over the limit.
    pub fn check(self, size: u64) -> Result<()> {
        if size > self.bytes as u64 {
            return Err(Error::new(format!(
                "larger than the limit of {}",
                self.name
            )));
        }
        Ok(())
    }

    /// The file's bytes, or `None` if there is no such file.
    pub fn read(self, path: &Path) -> Result<Option<Vec<u8>>> {
        let cannot = || format!("cannot read {}", path.display());
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.context(cannot)?,
        };
        let size = file.metadata().context(cannot)?.len();
        self.check(size)
            .and_then(|()| self.drain(file))
            .map(Some)
            .map_err(|e| e.within(path.display()))
    }

    /// Reads a stream, whose size cannot be known beforehand.
    pub fn drain(self, reader: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        reader
            .take(self.bytes as u64 + 1)
            .read_to_end(&mut bytes)
            .context(|| "cannot read it")?;
        self.check(bytes.len() as u64)?;
        Ok(bytes)
    }
}
