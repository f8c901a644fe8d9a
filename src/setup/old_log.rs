//! Folding older JSON Lines logs into the journal, with their own times.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use foldhash::HashSet;
use serde::Serialize;

use crate::error::{Context, Result};
use crate::ledger::Snapshot;
use crate::model::{ChannelName, Notes, Origin, Receipt, RunId, Status};
use crate::sys::json::Object;
use crate::sys::text::{NOT_UTF8, clip, excerpt, join};
use crate::sys::{digest, json, limit, secrets};
use crate::time::{self, Instant, UTC};

/// The log that is read when none is named, in the common directory.
pub const DEFAULT_LOG: &str = "kittyclaw/daily-deploy-success.jsonl";
/// Compared without letter case, `_` or `-`.
const TIME_FIELDS: &[&str] = &[
    "at",
    "ts",
    "time",
    "timestamp",
    "@timestamp",
    "date",
    "datetime",
    "deployedat",
    "createdat",
    "finishedat",
    "completedat",
    "timestamputc",
];
/// Escaped, this much of a line still fits in a record.
const MOST_OF_A_LINE: usize = 60 << 10;

/// How to read the lines of an older log as receipts.
pub struct Mapping<'a> {
    pub channel: &'a ChannelName,
    pub time_field: Option<&'a str>,
    pub status_field: &'a str,
    /// The statuses that mean success, if not `success`.
    pub success: &'a [String],
    pub assume_success: bool,
    pub now: Instant,
}

/// A line that could not be read as a receipt, and why.
#[derive(Debug, Serialize)]
pub struct BadLine {
    pub file: String,
    pub line: u64,
    pub message: String,
}

/// The lines read so far.
#[derive(Default)]
pub struct Batch {
    /// By run id.
    receipts: BTreeMap<RunId, (Instant, usize, Receipt)>,
    /// Lines that count as failures only because `--success` did not list their status.
    by_elimination: Vec<(RunId, BadLine)>,
    lines: usize,
    pub unreadable: Vec<BadLine>,
}

impl Batch {
    /// Reads every line of one file.
    pub fn read_file(&mut self, path: &Path, mapping: &Mapping<'_>) -> Result<()> {
        let name = path.to_string_lossy();
        File::open(path)
            .and_then(|file| self.read(file, &name, mapping))
            .context(|| format!("cannot read {name}"))
    }

    /// Reads every line of a log that messages call `name`.
    pub fn read(
        &mut self,
        log: impl Read,
        name: &str,
        mapping: &Mapping<'_>,
    ) -> std::io::Result<()> {
        let mut log = BufReader::new(
            DecodeReaderBytesBuilder::new()
                .strip_bom(true)
                .utf8_passthru(true)
                .build(log),
        );
        let mut bytes = Vec::new();
        for line in 1.. {
            bytes.clear();
            if log
                .by_ref()
                .take(limit::IMPORTED_LINE.bytes as u64 + 2)
                .read_until(b'\n', &mut bytes)?
                == 0
            {
                break;
            }
            let blame = |message| BadLine {
                file: name.into(),
                line,
                message,
            };
            let whole = bytes.ends_with(b"\n");
            let size = if whole {
                bytes.trim_ascii_end().len()
            } else {
                bytes.len()
            };
            let text = match limit::IMPORTED_LINE.check(size as u64) {
                Ok(()) => str::from_utf8(&bytes)
                    .map(str::trim)
                    .map_err(|_| NOT_UTF8.to_owned()),
                Err(error) if whole => Err(error.message),
                Err(error) => log.skip_until(b'\n').map(|_| Err(error.message))?,
            };
            if text == Ok("") {
                continue;
            }
            match text.and_then(|text| mapping.read(text)) {
                Ok((at, receipt, unlisted)) => {
                    self.lines += 1;
                    self.by_elimination
                        .extend(unlisted.map(|cause| (receipt.run.clone(), blame(cause))));
                    self.receipts
                        .entry(receipt.run.clone())
                        .or_insert((at, self.lines, receipt));
                }
                Err(cause) => self.unreadable.push(blame(cause)),
            }
        }
        Ok(())
    }

    /// Ends the reading, by setting aside the lines that cannot be trusted in the light of the rest.
    pub fn finish(&mut self) {
        // A mistyped `--success` would otherwise turn a whole log into failures, for good.
        if !self
            .receipts
            .values()
            .any(|(.., receipt)| receipt.is_success())
        {
            for (run, blame) in self.by_elimination.drain(..) {
                self.receipts.remove(&run);
                self.unreadable.push(blame);
                self.lines -= 1;
            }
        }
    }

    /// How many lines were read as receipts, repeats included.
    pub fn lines(&self) -> usize {
        self.lines
    }

    /// The receipts that the journal lacks, with their dates, oldest first.
    pub fn news(
        &self,
        snapshot: &Snapshot,
        channel: Option<&ChannelName>,
    ) -> Result<Vec<(Instant, &Receipt)>> {
        let mut known = HashSet::default();
        snapshot.receipts(channel, Instant::default(), |record, receipt, _| {
            // A voided line may come in again, but only to be read differently.
            let corrected = |(.., new): &(_, _, Receipt)| {
                snapshot.is_voided(record.id) && new.status != receipt.status
            };
            known.extend(
                self.receipts
                    .get(&receipt.run)
                    .filter(|new| !corrected(new))
                    .map(|_| receipt.run.clone()),
            );
        })?;
        let mut new: Vec<_> = self
            .receipts
            .values()
            .filter(|(.., receipt)| !known.contains(&receipt.run))
            .collect();
        new.sort_by_key(|(at, order, _)| (*at, *order));
        Ok(new
            .into_iter()
            .map(|(at, _, receipt)| (*at, receipt))
            .collect())
    }
}

impl Mapping<'_> {
    /// Also says why, if the line is a failure only by elimination.
    fn read(&self, line: &str) -> Result<(Instant, Receipt, Option<String>), String> {
        let object = Object::parse(line)?;
        let at = self.time(&object)?;
        let (status, unlisted) = self.status(&object)?;
        let kept = secrets::mask_urls_in(line);
        let fits = json::quote(&kept).len() <= MOST_OF_A_LINE;
        let is_hash = |text: &str| {
            (7..=64).contains(&text.len()) && text.bytes().all(|digit| digit.is_ascii_hexdigit())
        };
        let commit = ["commit", "sha"]
            .iter()
            .find_map(|field| object.text(field).filter(|text| is_hash(text)));
        let original = if fits {
            kept
        } else {
            clip(&kept, MOST_OF_A_LINE / 2).into_owned()
        };
        let receipt = Receipt {
            channel: self.channel.clone(),
            run: format!("import-{}", digest::sha256_hex(line.as_bytes())).into(),
            status,
            origin: Origin {
                commit: commit.map(Into::into),
                ..Origin::default()
            },
            notes: Notes {
                original: Some(original),
                ..Notes::default()
            },
            ..Receipt::default()
        };
        Ok((at, receipt, unlisted))
    }

    fn time(&self, object: &Object<'_>) -> Result<Instant, String> {
        let usual = |name: &&str| {
            TIME_FIELDS.contains(&name.to_lowercase().replace(['_', '-'], "").as_str())
        };
        let found: Vec<_> = object
            .members
            .iter()
            .map(|member| &*member.name)
            .filter(usual)
            .collect();
        let field = match (self.time_field, &found[..]) {
            (Some(field), _) | (None, &[field]) => field,
            (None, []) => {
                return Err(
                    "no field has a usual name for a time; name one with --time-field".into(),
                );
            }
            (None, _) => {
                return Err(format!(
                    "the time could be {}; pick one with --time-field",
                    join(found, " or ")
                ));
            }
        };
        let at = time::parse(
            &object
                .text(field)
                .ok_or_else(|| format!("no time in `{field}`"))?,
            UTC,
        )?
        .instant;
        if at > self.now {
            Err(format!("{} is in the future", at.in_zone(UTC)))
        } else {
            Ok(at)
        }
    }

    /// Success is never guessed; nor is failure, which a later import could not take back.
    fn status(&self, object: &Object<'_>) -> Result<(Status, Option<String>), String> {
        let field = self.status_field;
        let word = object.text(field).map(|word| word.trim().to_lowercase());
        let shown = |word| excerpt(word, 40);
        let status = match word.as_deref() {
            Some(word)
                if self
                    .success
                    .iter()
                    .any(|success| success.to_lowercase() == word) =>
            {
                Status::Success
            }
            Some("success") => Status::Success,
            Some("failure" | "failed" | "fail" | "error" | "false") => Status::Failure,
            Some("cancelled" | "canceled") => Status::Cancelled,
            word if self.assume_success && !word.is_some_and(is_ominous) => Status::Success,
            Some(word) if self.success.is_empty() => {
                return Err(format!(
                    "the status is \"{0}\"; if that is a success, pass --success {0}",
                    shown(word)
                ));
            }
            Some(word) => {
                let cause = format!(
                    "the status is \"{}\", and no line has a status that --success names",
                    shown(word)
                );
                return Ok((Status::Failure, Some(cause)));
            }
            None => {
                return Err(format!(
                    "no status in `{field}`; pass --status-field or --assume-success"
                ));
            }
        };
        Ok((status, None))
    }
}

/// Whether a status says too much against itself to be assumed a success.
fn is_ominous(status: &str) -> bool {
    [
        "fail", "err", "abort", "cancel", "time", "skip", "start", "run", "pend", "roll",
    ]
    .iter()
    .any(|stem| status.contains(stem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arbitrary_bytes_are_each_imported_or_listed() {
        let mut rng = fastrand::Rng::with_seed(3);
        let now = Instant::from_unix(1_800_000_000);
        let mapping = Mapping {
            channel: &"c".into(),
            time_field: None,
            status_field: "status",
            success: &[],
            assume_success: false,
            now,
        };
        for _ in 0..3000 {
            let mut bytes =
                br#"{"ts":"2026-08-30 11:30","status":"Success","n":[{"a":"\u00e9"}]}"#.to_vec();
            for _ in 0..rng.usize(..4) {
                let at = rng.usize(1..bytes.len());
                bytes[at] = Some(rng.u8(..)).filter(|byte| *byte != b'\n').unwrap_or(0);
            }
            let mut batch = Batch::default();
            batch.read(&bytes[..], "log", &mapping).unwrap();
            assert_eq!(batch.receipts.len() + batch.unreadable.len(), 1);
        }
    }
}
