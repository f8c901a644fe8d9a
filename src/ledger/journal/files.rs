//! The complete list of the files beside the journal. Each is a lock, a cache or a note.
//!
//! | Kind | If the file is lost, stale or copied from another clone |
//! |---|---|
//! | [`LockFile`] | Nothing happens, once no process is running |
//! | [`Cache`] | No answer changes, because a cache is validated before use |
//! | [`Note`] | A command may be more careful, and never less |
//!
//! Anything that other clones need to know, or that must outlive a CI runner, is a journal record instead.

use std::ops::Deref;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Storage;
use crate::model::{ChannelName, ClaimId};
use crate::sys::digest::{sha256_hex, short};

/// Where one of kittyclaw's own files is kept, and how it is written.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SideFile {
    pub(super) name: String,
    /// Whether the file belongs to the clone, and so stays in kittyclaw's folder wherever the journal is.
    pub(super) is_of_clone: bool,
    /// The file's permissions, if they differ from the repository's defaults.
    pub(super) mode: Option<u32>,
}

/// A file that processes lock for mutual exclusion.
#[derive(Debug, Clone)]
pub struct LockFile(SideFile);

/// A file that exists only to avoid repeating work.
#[derive(Debug, Clone)]
pub struct Cache(SideFile);

/// A file with something that only this clone knows.
#[derive(Debug, Clone)]
pub struct Note(SideFile);

fn of_journal(name: impl Into<String>) -> SideFile {
    SideFile {
        name: name.into(),
        ..SideFile::default()
    }
}

fn of_clone(name: impl Into<String>) -> SideFile {
    SideFile {
        is_of_clone: true,
        ..of_journal(name)
    }
}

impl LockFile {
    /// The lock that a writer holds while it decides and appends.
    pub fn journal() -> Self {
        Self(of_journal("lock"))
    }

    /// The lock that is held during an exchange with the remote.
    pub fn sync() -> Self {
        Self(of_journal("sync.lock"))
    }

    /// The lock that is held while notices are sent.
    pub fn notices() -> Self {
        Self(of_journal("notify.lock"))
    }

    /// The lock that a channel's run holds, and that its command inherits.
    pub fn run(channel: &ChannelName) -> Self {
        Self(of_journal(format!("run-{}.lock", short(channel))))
    }

    /// The lock that a job holds while it sends a post. The file exists until that attempt is settled.
    pub fn send(claim: &ClaimId) -> Self {
        Self(of_journal(format!("send-{}.lock", short(claim))))
    }

    /// What the name of every [`Self::send`] lock begins with.
    pub fn send_prefix() -> Self {
        Self(of_journal("send-"))
    }

    /// The lock that is held from reading a queue's file until the file has been replaced.
    pub fn queues() -> Self {
        Self(of_clone("queue.lock"))
    }
}

impl Cache {
    /// The journal's size, timestamps and checksum after the last append. The other caches are validated against it.
    pub fn lineage() -> Self {
        Self(of_journal("lineage"))
    }

    /// The folded state near the end of the journal.
    pub fn checkpoint() -> Self {
        Self(of_journal("checkpoint"))
    }

    /// A folded state from an earlier point in the journal.
    pub fn older_checkpoint(level: usize, number: u64) -> Self {
        Self(of_journal(format!("checkpoints/{level}-{number}")))
    }

    /// One segment of the index.
    pub fn index(level: u32, number: u64) -> Self {
        Self(of_journal(format!("index/{level}-{number}")))
    }

    /// One `part` of what `queue history` has worked out about the file at `path`.
    pub fn history(part: &str, path: &str) -> Self {
        Self(of_journal(format!("history/{part}-{}", short(path))))
    }

    /// The git repository that holds what has been fetched from one remote.
    pub fn objects(remote_key: &str) -> Self {
        Self(of_journal(format!("objects/{remote_key}")))
    }

    /// The commit that was last fetched to answer a question about commits, so that the next fetch can skip it.
    pub fn last_fetched() -> Self {
        Self(of_journal("last-fetched"))
    }

    /// The value that [`Self::save`] stored, if its checksum matches and it was saved for the same `purpose`.
    pub fn load<T: DeserializeOwned>(&self, storage: &dyn Storage, purpose: &str) -> Option<T> {
        let bytes = storage.load(self)?;
        let (first_line, body) = bytes.split_at(memchr::memchr(b'\n', &bytes)? + 1);
        (first_line == stamp(purpose, body).as_bytes())
            .then(|| serde_json::from_slice(body).ok())?
    }

    /// Saves `value` with a checksum. `purpose` spells out everything that the value depends on.
    pub fn save(&self, storage: &dyn Storage, purpose: &str, value: &impl Serialize) {
        let body = serde_json::to_vec(value).unwrap_or_default();
        storage.save(self, &stamped(purpose, &body));
    }
}

impl Note {
    /// The position up to which this clone and one remote hold the same records. Without this note, the clone counts as
    /// never having synced, and does nothing until it can reach the remote.
    pub fn cursor(remote_key: &str) -> Self {
        Self(of_journal(format!("sync-{remote_key}")))
    }

    /// The ids of the records that are damaged on the remote. The cursor holds their count, so if this note is lost,
    /// effects are still refused, and the next sync looks for the records again.
    pub fn remote_damage() -> Self {
        Self(of_journal("remote-damage"))
    }

    /// The claims of this clone's last attempts on a channel. Without this note, an attempt that has died counts as
    /// running until its deadline.
    pub fn own_claims(channel: &ChannelName) -> Self {
        Self(of_journal(format!("run-{}.claim", short(channel))))
    }

    /// When the watchdog last ran in this clone. Without this note, `doctor` warns that the watchdog has never run.
    pub fn last_check() -> Self {
        Self(of_journal("last-check"))
    }

    /// When a sync last succeeded in this clone, and the error if the latest sync failed. Without this note, `doctor`
    /// cannot report either.
    pub fn last_sync() -> Self {
        Self(of_journal("last-sync"))
    }

    /// A marker that this clone has opened an incident about its broken config. Without this note, the clone opens the
    /// incident again.
    pub fn config_told() -> Self {
        Self(of_journal("config-told"))
    }

    /// The last valid config that was read from `file`, or else from the default location. Without this note, the
    /// config at HEAD is the fallback for a config file that has vanished.
    pub fn last_good_config(file: Option<&str>) -> Self {
        let suffix = file.map(|file| format!("-{}", short(file)));
        Self(of_clone(format!(
            "last-good-config{}",
            suffix.unwrap_or_default()
        )))
    }

    /// The last config that matched the seal. Without this note, a config that differs from the seal is replaced by
    /// rules from HEAD, if those match, or else from the seal itself.
    pub fn sealed_config() -> Self {
        Self(of_clone("sealed-config"))
    }

    /// The path of the journal in which this clone has seen a seal. Without this note, the default journal is searched
    /// for a seal before `KITTYCLAW_JOURNAL` is obeyed.
    pub fn sealed_journal() -> Self {
        Self(of_clone("sealed-journal"))
    }

    /// The lines that were removed from the journal. The file is only for people to read.
    pub fn quarantine() -> Self {
        Self(of_journal("quarantine"))
    }

    /// The folder with the output of attempts. The logs are only for people to read.
    pub fn logs() -> Self {
        Self(of_journal("logs"))
    }

    /// The output of detached retries. The file is only for people to read.
    pub fn retry_log() -> Self {
        Self(of_journal("retry.log"))
    }

    /// The same note, to be written with these permissions.
    pub fn with_mode(self, mode: u32) -> Self {
        Self(SideFile {
            mode: Some(mode),
            ..self.0
        })
    }

    /// The note's JSON, unless it is missing or unreadable.
    pub fn read<T: DeserializeOwned>(&self, storage: &dyn Storage) -> Option<T> {
        serde_json::from_slice(&storage.load(self)?).ok()
    }

    /// Replaces the note with `value` as JSON.
    pub fn write(&self, storage: &dyn Storage, value: &impl Serialize) {
        storage.save(self, &serde_json::to_vec(value).unwrap_or_default());
    }
}

impl Deref for LockFile {
    type Target = SideFile;

    fn deref(&self) -> &SideFile {
        &self.0
    }
}

impl Deref for Cache {
    type Target = SideFile;

    fn deref(&self) -> &SideFile {
        &self.0
    }
}

impl Deref for Note {
    type Target = SideFile;

    fn deref(&self) -> &SideFile {
        &self.0
    }
}

/// `json` with a header line of its purpose and checksum, in the format that [`Cache::load`] reads.
pub(super) fn stamped(purpose: &str, json: &[u8]) -> Vec<u8> {
    [stamp(purpose, json).as_bytes(), json].concat()
}

fn stamp(purpose: &str, body: &[u8]) -> String {
    format!(
        "{} {:08x}\n",
        sha256_hex(purpose.as_bytes()),
        crc32fast::hash(body)
    )
}
