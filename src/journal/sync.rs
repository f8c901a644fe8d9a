//! Exchanging records with a git remote.
//!
//! A cursor remembers the remote commit and the local offset up to which both sides are known to
//! hold the same records, so an exchange looks only at what is new. Whenever the cursor does not
//! fit, or the remote holds damage, both sides are compared in full.

use std::time::Duration;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::scan::{self, Block, Found, Place};
use super::{Journal, line, load_cache};
use crate::error::{Error, Result};
use crate::git::{ObjectId, Pushed, Remote};
use crate::model::record::Id;
use crate::sys::digest;
use crate::sys::lock::Lock;
use crate::sys::text::count;

/// A rejection while the remote stands still may be another push holding its lock, but not for long.
const REJECTIONS: u32 = 3;
pub(super) const LOSSES: &str = "remote-damage";

#[derive(Debug, Default, Serialize)]
pub struct Exchange {
    pub remote: String,
    pub fetched: usize,
    pub pushed: usize,
    pub warnings: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    commit: Option<String>,
    /// The last local record that the remote is known to hold, with all before it.
    record: Option<(Id, Place)>,
}

/// The records that the remote has gained since the cursor.
#[derive(Default)]
struct Incoming {
    ids: HashSet<Id>,
    lines: Vec<(Id, Vec<u8>)>,
    /// Each damaged line, by the id that it claims or else by its hash, and where it is.
    damage: Vec<(Id, String)>,
    /// The ids that a repair has given up as lost.
    given_up: HashSet<Id>,
}

struct Outgoing {
    bytes: Vec<u8>,
    count: usize,
    last: Option<(Id, Place)>,
}

impl Journal {
    /// Whether this clone has ever held all that the remote held.
    pub fn has_synced(&self, remote: &Remote<'_>) -> bool {
        self.cursor_path(remote).exists() && self.path.exists()
    }

    pub fn sync(&self, remote: &Remote<'_>) -> Result<Exchange> {
        self.exchange(remote)
            .map_err(|error| error.within(format!("cannot sync with {}", remote.name())))
    }

    fn exchange(&self, remote: &Remote<'_>) -> Result<Exchange> {
        let _lock = Lock::within(&self.beside("sync.lock"), self.sharing, remote.time_left())?
            .ok_or_else(|| Error::new("another sync in this clone did not finish in time"))?;
        let mut result = Exchange {
            remote: remote.name(),
            ..Exchange::default()
        };
        let mut cursor = self.load_cursor(remote).unwrap_or_default();
        let mut known = cursor.commit.as_ref().and_then(|hex| hex.parse().ok());
        let mut incoming = Incoming::default();
        let mut tip = remote.tip()?;
        let mut rejections = 0;
        loop {
            if let Some(tip) = tip.filter(|tip| Some(*tip) != known) {
                remote.fetch(tip)?;
            }
            let (commits, descends) = remote.commits_since(known, tip)?;
            if !descends {
                result.warnings.push(format!(
                    "the journal on {} was rewound; sending what it lacks",
                    remote.name()
                ));
                (cursor, incoming) = Default::default();
            }
            commits
                .into_iter()
                .try_for_each(|commit| incoming.read(remote, commit))?;
            known = tip;
            if incoming.unanswered().next().is_some() && cursor.commit.is_some() {
                // This clone may hold a good copy from long ago.
                (cursor, incoming, known) = Default::default();
                continue;
            }
            let (fetched, outgoing) = self.merge(&cursor, &mut incoming)?;
            result.fetched += fetched;
            if outgoing.count > 0 {
                match remote.push(tip, &outgoing.bytes, self.clock.now())? {
                    Pushed::Accepted(commit) => tip = Some(commit),
                    Pushed::Rejected(error) => {
                        std::thread::sleep(Duration::from_millis(digest::random()? % 100));
                        tip = remote.tip()?;
                        rejections = if tip == known { rejections + 1 } else { 0 };
                        if rejections < REJECTIONS {
                            continue;
                        }
                        self.save_cursor(remote, &cursor);
                        return Err(Error { message: "the push was rejected".into(), ..error }
                            .hint("nothing is lost here; allow pushes to refs/kittyclaw/journal, then sync again"));
                    }
                }
            }
            self.save_cursor(
                remote,
                &Cursor {
                    commit: tip.map(|tip| tip.to_string()),
                    record: outgoing.last,
                },
            );
            result.warnings.extend(self.note_losses(remote, &incoming));
            return Ok(Exchange {
                pushed: outgoing.count,
                ..result
            });
        }
    }

    /// Appends what only the remote holds, and gathers what only this clone holds.
    fn merge(&self, cursor: &Cursor, incoming: &mut Incoming) -> Result<(usize, Outgoing)> {
        let mut writer = self.lock()?;
        if cursor
            .record
            .is_some_and(|(id, place)| place.id_in(writer.file()) != Some(id))
        {
            return Err(Error::new("the journal was repaired during the sync").hint("sync again"));
        }
        let mut outgoing = Outgoing {
            bytes: Vec::new(),
            count: 0,
            last: cursor.record,
        };
        let mut held = HashSet::default();
        let blocks = scan::blocks(
            writer.file(),
            cursor.record.map_or(0, |(_, place)| place.end())..writer.len,
            1,
        );
        scan::scan(blocks, line::decode_repair, |piece, bytes| {
            if let Found::Record(record) = &piece.found {
                outgoing.last = Some((record.id, piece.place));
                incoming.given_up.extend(record.given_up());
                if held.insert(record.id) && !incoming.ids.contains(&record.id) {
                    outgoing.bytes.extend([bytes, b"\n"].concat());
                    outgoing.count += 1;
                }
            }
            Ok(())
        })?;
        incoming.damage.retain(|(id, _)| !held.contains(id));
        let new: Vec<_> = incoming
            .lines
            .iter()
            .filter(|(id, _)| !held.contains(id))
            .collect();
        let bytes: Vec<u8> = new
            .iter()
            .flat_map(|(_, line)| line.iter().chain(b"\n"))
            .copied()
            .collect();
        let end = writer.append_lines(&bytes)? + bytes.len() as u64;
        if let Some((id, line)) = new.last() {
            outgoing.last = Some((
                *id,
                Place {
                    offset: end - 1 - line.len() as u64,
                    len: line.len() as u32,
                },
            ));
        }
        Ok((new.len(), outgoing))
    }

    /// Leaves the ids of damaged remote records where `repair` finds them, and returns a warning.
    fn note_losses(&self, remote: &Remote<'_>, incoming: &Incoming) -> Option<String> {
        let (ids, places): (Vec<Id>, Vec<_>) = incoming.unanswered().cloned().unzip();
        let earlier = self.remote_losses();
        let losses: Vec<_> = earlier
            .iter()
            .filter(|id| incoming.lacks(id))
            .chain(&ids)
            .copied()
            .collect();
        if losses != earlier {
            self.save_cache(
                &self.beside(LOSSES),
                &serde_json::to_vec(&losses).unwrap_or_default(),
            );
        }
        let (lines, first) = (count(ids.len(), "damaged record"), places.first()?);
        let remedy =
            "sync a clone that has a good copy, or give it up with `kittyclaw journal repair`";
        Some(format!(
            "left out {lines} on {} ({first}); {remedy}",
            remote.name()
        ))
    }

    pub(super) fn remote_losses(&self) -> Vec<Id> {
        load_cache(&self.beside(LOSSES)).unwrap_or_default()
    }

    fn cursor_path(&self, remote: &Remote<'_>) -> std::path::PathBuf {
        self.beside(&format!("sync-{}", remote.key()))
    }

    fn load_cursor(&self, remote: &Remote<'_>) -> Option<Cursor> {
        let cursor: Cursor = load_cache(&self.cursor_path(remote))?;
        let (file, _) = self.open().ok()??;
        cursor
            .record
            .is_some_and(|(id, place)| place.id_in(&file) == Some(id))
            .then_some(cursor)
    }

    /// Failing to save costs only a full comparison next time.
    fn save_cursor(&self, remote: &Remote<'_>, cursor: &Cursor) {
        self.save_cache(
            &self.cursor_path(remote),
            &serde_json::to_vec(cursor).unwrap_or_default(),
        );
    }
}

impl Incoming {
    fn read(&mut self, remote: &Remote<'_>, commit: ObjectId) -> Result<()> {
        let short = commit.to_hex_with_len(12);
        let Some(bytes) = remote.records(commit)? else {
            self.damage.push((
                Id(digest::sha256(&[commit.as_bytes()])),
                format!("commit {short} has no records.jsonl"),
            ));
            return Ok(());
        };
        scan::scan(
            [Ok(Block::whole(bytes))].into_iter(),
            line::decode_repair,
            |piece, bytes| {
                if let Found::Record(record) = &piece.found {
                    self.given_up.extend(record.given_up());
                    self.lines.extend(
                        self.ids
                            .insert(record.id)
                            .then(|| (record.id, bytes.to_vec())),
                    );
                } else {
                    let id =
                        line::claimed_id(bytes).unwrap_or_else(|| Id(digest::sha256(&[bytes])));
                    self.damage
                        .push((id, format!("commit {short}, records.jsonl:{}", piece.line)));
                }
                Ok(())
            },
        )
    }

    /// The damage that neither a good copy nor a repair has dealt with.
    fn unanswered(&self) -> impl Iterator<Item = &(Id, String)> {
        self.damage.iter().filter(|(id, _)| self.lacks(id))
    }

    fn lacks(&self, id: &Id) -> bool {
        !self.ids.contains(id) && !self.given_up.contains(id)
    }
}
