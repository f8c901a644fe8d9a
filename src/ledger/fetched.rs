//! The records that a remote has gained since this clone last compared with it.

use foldhash::HashSet;

use crate::error::Result;
use crate::git::ObjectId;
use crate::journal::line;
use crate::journal::scan::{self, Block, Found};
use crate::model::RecordId;
use crate::sys::digest;

/// What the remote's new commits hold.
#[derive(Default)]
pub(super) struct Fetched {
    pub commits: HashSet<ObjectId>,
    pub ids: HashSet<RecordId>,
    pub lines: Vec<(RecordId, Vec<u8>)>,
    /// Each damaged line, by the id that it claims or else by its hash, and where it is.
    pub damage: Vec<(RecordId, String)>,
    /// The ids that a repair has given up as lost.
    pub given_up: HashSet<RecordId>,
}

impl Fetched {
    /// Adds one commit, with its file of records if it has one.
    pub(super) fn add(&mut self, commit: ObjectId, records: Option<Vec<u8>>) -> Result<()> {
        self.commits.insert(commit);
        let short = commit.to_hex_with_len(12);
        let Some(bytes) = records else {
            let id = RecordId(digest::sha256(&[commit.as_bytes()]));
            self.damage
                .push((id, format!("commit {short} has no records.jsonl")));
            return Ok(());
        };
        scan::scan(
            [Ok(Block::whole(bytes))].into_iter(),
            line::decode_repair,
            |piece, bytes| {
                if let Found::Record(record) = &piece.found {
                    self.given_up.extend(record.given_up());
                    if self.ids.insert(record.id) {
                        self.lines.push((record.id, bytes.to_vec()));
                    }
                } else {
                    let id = line::claimed_id(bytes)
                        .unwrap_or_else(|| RecordId(digest::sha256(&[bytes])));
                    self.damage
                        .push((id, format!("commit {short}, records.jsonl:{}", piece.line)));
                }
                Ok(())
            },
        )
    }

    /// The damage that neither a good copy nor a repair has dealt with.
    pub(super) fn unanswered(&self) -> impl Iterator<Item = &(RecordId, String)> {
        self.damage.iter().filter(|(id, _)| self.lacks(id))
    }

    /// Whether this record is neither here nor given up.
    pub(super) fn lacks(&self, id: &RecordId) -> bool {
        !self.ids.contains(id) && !self.given_up.contains(id)
    }
}
