//! Verifying the whole journal, to find damage in the part that a checkpoint lets other commands skip.

use serde::Serialize;

use super::scan::{self, Found};
use super::{Journal, Medium, Storage, line};
use crate::error::Result;
use crate::model::RecordId;

/// What reading the whole journal found.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub ok: bool,
    pub records: u64,
    /// The number of an unfinished last line. Such a line was never acknowledged, so it is not damage.
    pub unfinished_line: Option<u64>,
    pub problems: Vec<Problem>,
}

/// One thing that is wrong with the journal.
#[derive(Debug, Serialize)]
pub struct Problem {
    pub line: u64,
    pub kind: ProblemKind,
    /// The id that is missing or repeated, or that a bad line claims.
    pub id: Option<RecordId>,
    pub message: String,
}

/// The ways in which a journal can be damaged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    BadLine,
    MissingPrev,
    RepeatedId,
    /// The record would loosen a sealed guard, and no trusted key has signed it.
    Unauthorized,
}

impl Journal {
    /// Reads and checks every line. `progress` is called with the number of bytes read and the total. `objection`
    /// returns the reason that the seal rejects a record, if it does.
    pub fn verify(
        &self,
        objection: impl Fn(RecordId) -> Option<&'static str>,
        progress: impl Fn(u64, u64),
    ) -> Result<Verification> {
        let Some((file, len)) = self.open()? else {
            return Ok(Verification {
                ok: true,
                ..Verification::default()
            });
        };
        verify(&*file, len, objection, progress)
    }
}

pub(super) fn verify(
    file: &dyn Medium,
    len: u64,
    objection: impl Fn(RecordId) -> Option<&'static str>,
    progress: impl Fn(u64, u64),
) -> Result<Verification> {
    let mut result = Verification::default();
    // A vector that is sorted once at the end takes half the memory of a hash set.
    let mut ids: Vec<(RecordId, u64)> = Vec::new();
    // Only the links that do not point at the line above need looking up.
    let mut far_links = Vec::new();
    let mut accepted_as_lost = foldhash::HashSet::<RecordId>::default();
    scan::scan(
        scan::blocks(file, 0..len, 1),
        line::decode_repair,
        |piece, bytes| {
            match &piece.found {
                Found::Record(record) => {
                    let above = ids.last().map(|(id, _)| *id);
                    far_links.extend(
                        record
                            .prev
                            .filter(|prev| Some(*prev) != above)
                            .map(|prev| (prev, piece.line)),
                    );
                    ids.push((record.id, piece.line));
                    let problem = |why: &str| Problem {
                        line: piece.line,
                        kind: ProblemKind::Unauthorized,
                        id: Some(record.id),
                        message: why.into(),
                    };
                    result.problems.extend(objection(record.id).map(problem));
                    accepted_as_lost.extend(record.given_up());
                }
                Found::Damage
                    if result
                        .problems
                        .last()
                        .is_some_and(|last| last.line == piece.line) => {}
                Found::Damage => {
                    let id = line::claimed_id(bytes);
                    let message = if id.is_some() {
                        "this record does not match its id"
                    } else {
                        "this is not a record"
                    };
                    result.problems.push(Problem {
                        line: piece.line,
                        kind: ProblemKind::BadLine,
                        id,
                        message: message.into(),
                    });
                }
                Found::Unfinished => result.unfinished_line = Some(piece.line),
            }
            if piece.line % 4096 == 0 {
                progress(piece.place.offset, len);
            }
            Ok(())
        },
    )?;
    ids.sort_unstable();
    let present = |id: &RecordId| ids.binary_search_by_key(id, |(id, _)| *id).is_ok();
    for problem in result
        .problems
        .iter_mut()
        .filter(|problem| problem.kind == ProblemKind::BadLine)
    {
        problem.id = problem.id.filter(|id| !present(id));
    }
    for (id, line) in far_links
        .into_iter()
        .filter(|(id, _)| !present(id) && !accepted_as_lost.contains(id))
    {
        let message = format!("the record before this one, {}, is missing", id.short());
        result.problems.push(Problem {
            line,
            kind: ProblemKind::MissingPrev,
            id: Some(id),
            message,
        });
    }
    for &[(earlier, first), (id, line)] in ids.array_windows() {
        if earlier == id {
            let message = format!("this repeats the record on line {first}");
            result.problems.push(Problem {
                line,
                kind: ProblemKind::RepeatedId,
                id: Some(id),
                message,
            });
        }
    }
    result.problems.sort_by_key(|problem| problem.line);
    Ok(Verification {
        ok: result.problems.is_empty(),
        records: ids.len() as u64,
        ..result
    })
}
