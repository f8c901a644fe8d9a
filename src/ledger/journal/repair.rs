//! Moving bad lines to the quarantine, and recording what is lost.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Write};

use super::line::{self, Draft};
use super::scan::{self, Found};
use super::verify::{ProblemKind, verify};
use super::{Journal, Note, Storage};
use crate::error::{Context, Result};
use crate::model::{Body, Record, RecordId, Repair};
use crate::sys::disk::Replacement;
use crate::time::Instant;

/// The most ids in one repair record, which keeps the record well within its size limit.
const IDS_PER_RECORD: usize = 900;
const QUARANTINE_BATCH: usize = 8 << 20;

impl Journal {
    /// Repairs the journal; `None` if there was nothing to repair. The file is replaced atomically, and only after the
    /// quarantine is on disk. The `rejected` records stay in the file, but are listed as given up along with the lost
    /// records. `admit` is called with each new record before anything changes, and may refuse it.
    pub fn repair(
        &self,
        now: Instant,
        writer: &line::Writer,
        rejected: &[RecordId],
        admit: impl Fn(&Record) -> Result<()>,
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
        let repeated: Vec<_> = repeats.iter().filter_map(|problem| problem.id).collect();

        let mut last = (0, None);
        let mut bad_lines = BTreeSet::new();
        classify_lines(&*file, len, &repeated, |line, _, kept| {
            match kept {
                Some(record) => last = (record.seq.max(last.0), Some(record.id)),
                None => _ = bad_lines.insert(line),
            }
            Ok(())
        })?;
        let repair = Repair {
            missing,
            quarantined: bad_lines.len() as u64,
        };
        let records = lines_of(&repair, last, now, writer)?;
        records
            .iter()
            .filter_map(|text| line::decode(text.as_bytes()))
            .try_for_each(|record| admit(&record))?;

        let cannot = || format!("cannot rewrite {}", self.path.display());
        let mut mended = BufWriter::with_capacity(
            1 << 20,
            Replacement::of(&self.path, self.sharing).context(cannot)?,
        );
        let mut bad = Vec::new();
        classify_lines(&*file, len, &repeated, |_, bytes, kept| {
            if kept.is_some() {
                return mended.write_all(&[bytes, b"\n"].concat()).context(cannot);
            }
            bad.extend([bytes, b"\n"].concat());
            if bad.len() > QUARANTINE_BATCH {
                self.quarantine(&std::mem::take(&mut bad))?;
            }
            Ok(())
        })?;
        if !bad.is_empty() {
            self.quarantine(&bad)?;
        }
        records
            .iter()
            .try_for_each(|text| writeln!(mended, "{text}"))
            .context(cannot)?;
        mended
            .into_inner()
            .map_err(|error| error.into_error())
            .and_then(Replacement::commit)
            .context(cannot)?;
        self.discard(&Note::remote_damage());
        Ok(Some(repair))
    }
}

/// Calls `visit` with each piece of the file, its line number, and its record if the piece is to be kept. For each id
/// in `repeated`, only the first occurrence is kept.
fn classify_lines(
    file: &dyn super::Medium,
    len: u64,
    repeated: &[RecordId],
    mut visit: impl FnMut(u64, &[u8], Option<&Record>) -> Result<()>,
) -> Result<()> {
    let mut is_kept: BTreeMap<RecordId, bool> = repeated.iter().map(|id| (*id, false)).collect();
    scan::scan(
        scan::blocks(file, 0..len, 1),
        line::decode_link,
        |piece, bytes| match &piece.found {
            Found::Record(record)
                if !is_kept
                    .get_mut(&record.id)
                    .is_some_and(|kept| std::mem::replace(kept, true)) =>
            {
                visit(piece.line, bytes, Some(record))
            }
            _ => visit(piece.line, bytes, None),
        },
    )
}

/// The lines that record `repair`. They continue the chain from the file's highest `seq` and last id.
fn lines_of(
    repair: &Repair,
    (mut seq, mut prev): (u64, Option<RecordId>),
    at: Instant,
    writer: &line::Writer,
) -> Result<Vec<String>> {
    let parts = 0..repair.missing.len().div_ceil(IDS_PER_RECORD).max(1);
    let encode = |part| {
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
                at,
                recorded_at: None,
                body: &body,
            },
            writer,
        )?;
        prev = Some(id);
        Ok(line)
    };
    parts.map(encode).collect()
}
