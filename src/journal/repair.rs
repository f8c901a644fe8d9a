//! Moving bad lines to the quarantine, and recording what is lost.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Write};

use super::Journal;
use super::line::{self, Content};
use super::scan::{self, Found};
use super::verify::{Kind, verify};
use crate::error::{Context, Result};
use crate::model::record::{Body, Id, Repair};
use crate::sys::disk::Replacement;

/// As many as leave a record well inside its limit.
const IDS_PER_RECORD: usize = 900;
const QUARANTINE_BATCH: usize = 8 << 20;

impl Journal {
    /// `None` if there was nothing to mend. The journal is replaced atomically, and only after the
    /// quarantine is on disk.
    pub fn repair(&self) -> Result<Option<Repair>> {
        if self.open()?.is_none() {
            return Ok(None);
        }
        let _lock = self.acquire()?;
        let Some((file, len)) = self.open()? else {
            return Ok(None);
        };
        let problems = verify(&file, len, |_, _| {})?.problems;
        let remote_losses = self.remote_losses();
        if problems.is_empty() && remote_losses.is_empty() {
            return Ok(None);
        }
        let (repeats, lost): (Vec<_>, Vec<_>) = problems
            .iter()
            .partition(|problem| problem.kind == Kind::RepeatedId);
        let missing: Vec<Id> = BTreeSet::from_iter(
            lost.iter()
                .filter_map(|problem| problem.id)
                .chain(remote_losses),
        )
        .into_iter()
        .collect();
        let mut kept_once: BTreeMap<Id, bool> = repeats
            .iter()
            .filter_map(|problem| Some((problem.id?, false)))
            .collect();

        let cannot = || format!("cannot rewrite {}", self.path.display());
        let mut mended = BufWriter::with_capacity(
            1 << 20,
            Replacement::of(&self.path, self.sharing).context(cannot)?,
        );
        let (mut bad, mut bad_lines) = (Vec::new(), BTreeSet::new());
        let (mut seq, mut prev) = (0, None);
        scan::scan(
            scan::blocks(&file, 0..len, 1),
            line::decode_link,
            |piece, bytes| {
                if let Found::Record(record) = &piece.found
                    && !kept_once
                        .get_mut(&record.id)
                        .is_some_and(|kept| std::mem::replace(kept, true))
                {
                    (seq, prev) = (record.seq.max(seq), Some(record.id));
                    return mended.write_all(&[bytes, b"\n"].concat()).context(cannot);
                }
                bad_lines.insert(piece.line);
                bad.extend([bytes, b"\n"].concat());
                if bad.len() > QUARANTINE_BATCH {
                    self.quarantine(&std::mem::take(&mut bad))
                } else {
                    Ok(())
                }
            },
        )?;
        if !bad.is_empty() {
            self.quarantine(&bad)?;
        }

        let repair = Repair {
            missing,
            quarantined: bad_lines.len() as u64,
        };
        for part in 0..repair.missing.len().div_ceil(IDS_PER_RECORD).max(1) {
            let missing = repair
                .missing
                .iter()
                .skip(part * IDS_PER_RECORD)
                .take(IDS_PER_RECORD)
                .copied()
                .collect();
            let body = Body::Repair(Repair {
                missing,
                quarantined: if part == 0 { repair.quarantined } else { 0 },
            });
            seq += 1;
            let (id, line) = line::encode(&Content {
                seq,
                prev,
                at: self.clock.now(),
                recorded_at: None,
                body: &body,
            })?;
            writeln!(mended, "{line}").context(cannot)?;
            prev = Some(id);
        }
        self.discard_checkpoint();
        mended
            .into_inner()
            .map_err(|error| error.into_error())
            .and_then(Replacement::commit)
            .context(cannot)?;
        let _ = std::fs::remove_file(self.beside(super::sync::LOSSES));
        Ok(Some(repair))
    }
}
