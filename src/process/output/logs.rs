//! The files beside the journal that keep the output of each channel's latest attempts.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::{ChannelName, RunId};
use crate::sys::digest;
use crate::sys::sharing::Sharing;
use crate::time::Instant;

/// A log's first line, which identifies the attempt that wrote the output.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogHead {
    pub channel: ChannelName,
    pub run: RunId,
    pub attempt: u32,
    pub started_at: Instant,
    /// Whether some of the output went to a terminal instead.
    pub on_terminal: bool,
}

/// The logs of one journal.
pub struct Logs {
    pub root: PathBuf,
    pub sharing: Sharing,
}

impl Logs {
    fn folder(&self, channel: &ChannelName) -> PathBuf {
        self.root.join(digest::short(channel))
    }

    /// Creates the log of the attempt whose start record has the number `seq`, and removes all but the channel's newest
    /// `keep` logs. Returns the new log's path; `None` if `keep` is 0.
    pub fn begin(&self, head: &LogHead, seq: u64, keep: usize) -> io::Result<Option<PathBuf>> {
        let folder = self.folder(&head.channel);
        for old in newest_first([&*folder])
            .into_iter()
            .skip(keep.saturating_sub(1))
        {
            fs::remove_file(old)?;
        }
        let path = folder.join(format!("{seq:016}.log"));
        let create = || {
            self.sharing.create_dir(&self.root)?;
            // Making the folder private also protects the logs that are already in it.
            let _ = self.sharing.private().apply(&File::open(&self.root)?);
            let mut file = self.sharing.private().open(&path)?;
            file.set_len(0)?;
            writeln!(file, "{}", serde_json::to_string(head)?).map(|()| path.clone())
        };
        (keep > 0).then(create).transpose()
    }

    /// The head and output of the newest log that is `wanted`, in `channel` or, if that is `None`, in any channel.
    pub fn find(
        &self,
        channels: &[ChannelName],
        wanted: impl Fn(&LogHead) -> bool,
    ) -> Option<(LogHead, Vec<u8>)> {
        let folders = match channels {
            [] => entries(&self.root),
            _ => channels.iter().map(|name| self.folder(name)).collect(),
        };
        newest_first(folders.iter().map(PathBuf::as_path))
            .into_iter()
            .find_map(|path| {
                let mut file = BufReader::new(File::open(path).ok()?);
                let mut first = String::new();
                let mut output = Vec::new();
                file.read_line(&mut first).ok()?;
                let head = serde_json::from_str(&first).ok().filter(&wanted)?;
                file.read_to_end(&mut output).ok().map(|_| (head, output))
            })
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect()
}

fn newest_first<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Vec<PathBuf> {
    let mut logs: Vec<_> = folders.into_iter().flat_map(entries).collect();
    logs.sort_by(|one, other| other.file_name().cmp(&one.file_name()));
    logs
}
