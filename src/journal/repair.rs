//! Moving bad lines to the quarantine, and recording what is lost.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Write};

use super::line::{self, Draft};
use super::scan::{self, Found};
use super::verify::{ProblemKind, verify};
use super::{Journal, REMOTE_LOSSES, Storage};
use crate::error::{Context, Result};
use crate::model::{Body, RecordId, Repair};
use crate::sys::disk::Replacement;
use crate::time::Instant;

/// As many as leave a record well inside its limit.
const IDS_PER_RECORD: usize = 900;
const QUARANTINE_BATCH: usize = 8 << 20;

impl Journal {
    /// Mends the journal; `None` if there was nothing to mend.
    /// The journal is replaced atomically, and only after the
    /// quarantine is on disk.
    /// The `rejected` records stay, and are given up as the lost ones are.
    pub fn repair(
        &self,
        now: Instant,
        pen: &line::Pen,
        rejected: &[RecordId],
    ) -> Result<Option<Repair>> {
        if self.open()?.is_none() {
            return Ok(None);
        }
        let _lock = self.lock()?;
        let Some((file, len)) = self.open()? else {
            return Ok(None);
        };
        let problems = verify(
            &*file,
            len,
            |id| rejected.contains(&id).then_some(""),
            |_, _| {},
        )?
        .problems;
        let remote_losses = super::remote_losses(self);
        if problems.is_empty() && remote_losses.is_empty() {
            return Ok(None);
        }
        let (repeats, lost): (Vec<_>, Vec<_>) = problems
            .iter()
            .partition(|problem| problem.kind == ProblemKind::RepeatedId);
        let missing: Vec<RecordId> = BTreeSet::from_iter(
            lost.iter()
                .filter_map(|problem| problem.id)
                .chain(remote_losses),
        )
        .into_iter()
        .collect();
        let mut kept_once: BTreeMap<RecordId, bool> = repeats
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
            scan::blocks(&*file, 0..len, 1),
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
            let (id, line) = line::encode(
                &Draft {
                    seq,
                    prev,
                    at: now,
                    recorded_at: None,
                    body: &body,
                },
                pen,
            )?;
            writeln!(mended, "{line}").context(cannot)?;
            prev = Some(id);
        }
        mended
            .into_inner()
            .map_err(|error| error.into_error())
            .and_then(Replacement::commit)
            .context(cannot)?;
        self.discard(REMOTE_LOSSES);
        Ok(Some(repair))
    }
}
