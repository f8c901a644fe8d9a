//! Extracts the time, status and commit from one entry of an older log.

use std::str::FromStr;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::failure_signs;
use crate::git::looks_like_id;
use crate::model::{RunId, Status};
use crate::sys::digest;
use crate::sys::json::{self, Object};
use crate::sys::secrets::Masker;
use crate::sys::text::{clip, excerpt, join};
use crate::time::{self, Instant, UTC};

/// The usual names of a time field. Names are compared in lower case, with only their letters.
const TIME_FIELDS: &[&str] = &[
    "at",
    "ts",
    "time",
    "timestamp",
    "date",
    "datetime",
    "deployedat",
    "createdat",
    "finishedat",
    "completedat",
    "timestamputc",
];
/// The maximum size in bytes of an original line after JSON escaping, chosen so that the line fits in a record.
const MOST_OF_A_LINE: usize = 60 << 10;
/// The prefix of a run id that is generated from the hash of an imported line.
pub(super) const IMPORTED: &str = "import-";

/// How to read the entries of an older log as receipts.
pub struct Mapping<'a> {
    pub time_field: Option<&'a str>,
    /// A strftime format for the time, used instead of the built-in formats.
    pub time_format: Option<&'a str>,
    /// The zone of a time that has no offset.
    pub zone: time::Zone,
    /// The dotted path of the commit, if it is not `commit` or `sha`.
    pub commit_field: Option<&'a str>,
    pub status_field: &'a str,
    /// The statuses that mean success, in addition to `success`.
    pub success: &'a [String],
    pub assume_success: bool,
    /// Filters, as (field, value) pairs. An entry is read only if every listed field has one of its listed values.
    pub conditions: &'a [(String, String)],
    pub pattern: Option<&'a Pattern>,
    pub now: Instant,
}

/// A regular expression whose named groups are the fields of a line of plain text.
#[derive(Debug, Clone)]
pub struct Pattern(Regex);

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let regex = Regex::new(text).map_err(|cause| cause.to_string())?;
        if !regex.capture_names().any(|name| name == Some("time")) {
            return Err(r"it needs a group named time, such as (?<time>\d{14})".into());
        }
        Ok(Self(regex))
    }
}

impl Pattern {
    /// The named groups as a JSON object. `None` if the line does not match.
    fn fields(&self, line: &str) -> Option<String> {
        let found = self.0.captures(line)?;
        let member = |name| {
            Some(format!(
                "{}:{}",
                json::quote(name),
                json::quote(found.name(name)?.as_str())
            ))
        };
        Some(format!(
            "{{{}}}",
            join(self.0.capture_names().flatten().filter_map(member), ",")
        ))
    }
}

/// A log entry that was parsed successfully.
pub(super) struct Reading {
    pub at: Instant,
    pub status: Status,
    /// An explanation, if the entry counts as a failure only because `--success` did not list its status.
    pub unlisted: Option<String>,
    pub details: Details,
}

/// The variable-size parts of an entry, which are spooled to a temporary file.
#[derive(Serialize, Deserialize)]
pub(super) struct Details {
    pub run: RunId,
    pub commit: Option<String>,
    pub original: String,
}

impl Mapping<'_> {
    /// A mapping that accepts every entry with a time, and assumes success unless the entry shows signs of failure.
    pub fn lenient(now: Instant) -> Self {
        Self {
            time_field: None,
            time_format: None,
            zone: UTC,
            commit_field: None,
            status_field: "status",
            success: &[],
            assume_success: true,
            conditions: &[],
            pattern: None,
            now,
        }
    }

    pub(super) fn is_time_field(&self, name: &str) -> bool {
        match self.time_field {
            Some(field) => field.eq_ignore_ascii_case(name),
            None => {
                !name.contains(|c: char| c.is_ascii_digit())
                    && TIME_FIELDS.contains(&&*failure_signs::plain_name(name))
            }
        }
    }

    /// Parses one entry. Returns `None` if the pattern or the conditions filter the entry out.
    pub(super) fn read(&self, line: &str) -> Result<Option<Reading>, String> {
        let groups = match self.pattern.map(|pattern| pattern.fields(line)) {
            Some(None) => return Ok(None),
            groups => groups.flatten(),
        };
        let object = Object::parse(groups.as_deref().unwrap_or(line)).map_err(|cause| {
            if line.starts_with(['{', '[']) {
                cause
            } else {
                format!("{cause}; for plain text pass --pattern, and for a table --time-field")
            }
        })?;
        if !self.is_wanted(&object) {
            return Ok(None);
        }
        let at = self.time(&object)?;
        let (status, unlisted) = self.status(&object, line)?;
        let is_hash = |text: &str| text.len() <= 64 && looks_like_id(text);
        let commit = self
            .commit_field
            .map_or(["commit", "sha"], |field| [field; 2])
            .iter()
            .find_map(|field| {
                Some(object.text(field)?.trim().to_owned()).filter(|text| is_hash(text))
            });
        let masker = Masker::current();
        let run = groups
            .as_ref()
            .and_then(|_| object.text("run"))
            .map(|run| masker.name(&clip(run.trim(), 200)));
        let run =
            run.unwrap_or_else(|| format!("{IMPORTED}{}", digest::sha256_hex(line.as_bytes())));
        let mut original = masker.log_line(line);
        if json::quote(&original).len() > MOST_OF_A_LINE {
            original = clip(&original, MOST_OF_A_LINE / 2).into_owned();
        }
        let details = Details {
            run: run.into(),
            commit,
            original,
        };
        Ok(Some(Reading {
            at,
            status,
            unlisted,
            details,
        }))
    }

    fn is_wanted(&self, object: &Object<'_>) -> bool {
        let holds = |key: &str, value: &str| {
            object.text(key).unwrap_or_default().trim().to_lowercase()
                == value.trim().to_lowercase()
        };
        self.conditions.iter().all(|(key, _)| {
            self.conditions
                .iter()
                .any(|(same, value)| same == key && holds(key, value))
        })
    }

    fn time(&self, object: &Object<'_>) -> Result<Instant, String> {
        let names = object.members.iter().map(|member| &*member.name);
        let found: Vec<_> = names.filter(|name| self.is_time_field(name)).collect();
        let text = |field| {
            object
                .text(field)
                .ok_or_else(|| format!("no time in `{field}`"))
        };
        let has = |wanted| found.iter().any(|name| name.eq_ignore_ascii_case(wanted));
        let parse = |text: &str| match self.time_format {
            Some(format) => time::parse_as(text, format, self.zone),
            None => time::parse(text, self.zone)
                .map(|written| written.instant)
                .map_err(|cause| format!("{cause}, or pass --time-format")),
        };
        let written = match (self.time_field, &found[..]) {
            _ if self.pattern.is_some() => parse(&text("time")?)?,
            (Some(field), _) | (None, &[field]) => parse(&text(field)?)?,
            (None, []) => {
                return Err(
                    "no field has a usual name for a time; name one with --time-field".into(),
                );
            }
            // A spreadsheet often has separate date and time columns.
            (None, [_, _])
                if has("date")
                    && has("time")
                    && let Ok(written) = parse(&format!("{} {}", text("date")?, text("time")?)) =>
            {
                written
            }
            (None, _) => {
                return Err(format!(
                    "the time could be {}; pick one with --time-field",
                    join(found, " or ")
                ));
            }
        };
        match written {
            at if at > self.now => Err(format!("{} is in the future", at.in_zone(UTC))),
            at => Ok(at),
        }
    }

    /// The entry's status, and an explanation if it is a failure only because `--success` did not list it. Success is
    /// never guessed, and neither is failure, because a later import could not undo a wrong failure.
    fn status(&self, object: &Object<'_>, line: &str) -> Result<(Status, Option<String>), String> {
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
            word if self.assume_success && !word.is_some_and(failure_signs::is_bad_status) => {
                let sign = failure_signs::in_fields(object)
                    .or_else(|| self.pattern.and_then(|_| failure_signs::in_text(line)));
                if let Some(sign) = sign {
                    return Err(format!("{sign}, so it is not assumed to be a success"));
                }
                Status::Success
            }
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
            None if self.pattern.is_some() => {
                return Err(format!(
                    "no status; give the pattern a group named {field}, or pass --assume-success"
                ));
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
