//! Whether the files that each channel names exist.

use super::{Diagnosis, Examination, wrong};
use crate::config::FILE_NAME;
use crate::deploy::graph::ChannelGraph;
use crate::watchdog::rules::Health;

impl Examination<'_> {
    /// The entries of `paths` and `irreversible` that match no file. A change to what was meant would go unnoticed.
    pub(super) fn unmatched_paths(&self) -> Vec<Diagnosis> {
        let Ok(Some(commit)) = self.repo.own_tip() else {
            return Vec::new();
        };
        let mut findings = Vec::new();
        for (name, channel) in &self.config.channels {
            for (key, entry) in
                ChannelGraph::new(self.workspace.commits(), channel).unmatched(channel, commit)
            {
                let message = format!("{entry:?}, in `{key}` of {name}, matches no file");
                findings.push(wrong(
                    "paths",
                    Health::Warn,
                    message,
                    format!("correct it under [channel.{name}] in {FILE_NAME}"),
                ));
            }
        }
        findings
    }
}
