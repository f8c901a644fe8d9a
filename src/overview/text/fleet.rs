//! The repositories of a fleet, worst first, and a line on each.

use serde::Serialize;

use crate::error::Error;
use crate::overview::fleet::{FleetMember, FleetStatus};
use crate::overview::status::Overview;
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::sys::text::{count, join};
use crate::watchdog::rules::{Health, Verdict};

/// A one-line reason why a repository's status is unknown.
pub fn cause(error: &Error) -> String {
    match error.details.first() {
        Some(detail) if !error.quotes_source => format!("{}: {detail}", error.message),
        _ => error.message.clone(),
    }
}

/// A one-line list of the subjects that are frozen or not ok, with their reasons, and then the warnings. If the list
/// would be empty, the number of subjects that are ok.
pub fn gist<'a>(checks: &[Verdict], warnings: impl IntoIterator<Item = &'a str>) -> String {
    let mut troubled: Vec<_> = checks
        .iter()
        .filter(|check| check.status != Health::Ok || check.frozen_until.is_some())
        .collect();
    troubled.sort_by_key(|check| std::cmp::Reverse(check.status));
    let troubles = troubled.iter().map(|check| match check.status {
        Health::Paused | Health::Ok => format!("{} {}", check.subject, check.word()),
        _ => format!("{} {}", check.subject, join(&check.reasons, "+")),
    });
    let all = join(troubles.chain(warnings.into_iter().map(String::from)), ", ");
    if all.is_empty() {
        format!("{} ok", count(checks.len(), "subject"))
    } else {
        all
    }
}

/// As [`gist`], with the overview's warnings and a note if the watchdog has stopped.
pub fn of_overview(overview: &Overview) -> String {
    let stopped = overview
        .watchdog_stopped
        .then_some("the watchdog has stopped");

    gist(
        &overview.checks,
        stopped
            .into_iter()
            .chain(overview.warnings.iter().map(String::as_str)),
    )
}

impl From<FleetStatus> for Tone {
    fn from(status: FleetStatus) -> Self {
        match status {
            FleetStatus::Ok => Self::Good,
            FleetStatus::Warn => Self::Warn,
            FleetStatus::Unknown | FleetStatus::Alert => Self::Bad,
        }
    }
}

/// What came of one command in each repository, worst first.
pub struct Surveyed<T> {
    pub members: Vec<(FleetStatus, FleetMember<T>)>,
    pub status: FleetStatus,
}

impl<T> Surveyed<T> {
    pub fn new(members: Vec<FleetMember<T>>, health: impl Fn(&T) -> Health) -> Self {
        let mut members: Vec<_> = members
            .into_iter()
            .map(|member| (member.status(&health), member))
            .collect();
        members.sort_by_key(|(status, _)| std::cmp::Reverse(*status));
        Self {
            status: members
                .first()
                .map_or(FleetStatus::Unknown, |(status, _)| *status),
            members,
        }
    }

    /// `{status, repositories}`, where each has its own keys from `keys`, or else `error`.
    pub fn json<'a, K: Serialize>(&'a self, keys: impl Fn(&'a T) -> K) -> serde_json::Value {
        let one = |(status, member): &'a (FleetStatus, FleetMember<T>)| {
            let mut json = match &member.outcome {
                Ok(outcome) => serde_json::json!(keys(outcome)),
                Err(error) => {
                    serde_json::json!({ "error": cause(error) })
                }
            };
            json["name"] = member.name.as_str().into();
            json["path"] = member.path.to_string_lossy().into();
            json["status"] = status.to_string().into();
            json
        };
        serde_json::json!({ "status": self.status, "repositories": Vec::from_iter(self.members.iter().map(one)) })
    }

    /// A line for each repository, with what `gist` says of its outcome.
    pub fn lines(&self, gist: impl Fn(&T) -> String) -> Text {
        let row = |(status, member): &(FleetStatus, FleetMember<T>)| {
            [
                Cell::toned(*status),
                (&member.name).into(),
                member.outcome.as_ref().map_or_else(cause, &gist).into(),
            ]
        };
        table(["", "", ""], self.members.iter().map(row))
    }

    /// Each repository's own text, under its name.
    pub fn sections(&self, section: impl Fn(&T) -> Text) -> Text {
        self.members
            .iter()
            .enumerate()
            .fold(Text::default(), |text, (n, (status, member))| {
                let body = member
                    .outcome
                    .as_ref()
                    .map_or_else(|error| Text::of(cause(error)), &section);
                text.lines((n > 0).then_some(""))
                    .tagged(*status, status, format!(" {}", member.name))
                    .then(body)
            })
    }

    /// How many stand each way, as `ok=18 warn=1 unknown=0 alert=1`.
    pub fn tally(&self) -> String {
        let all = [
            FleetStatus::Ok,
            FleetStatus::Warn,
            FleetStatus::Unknown,
            FleetStatus::Alert,
        ];
        join(
            all.map(|wanted| {
                format!(
                    "{wanted}={}",
                    self.members
                        .iter()
                        .filter(|(status, _)| *status == wanted)
                        .count()
                )
            }),
            " ",
        )
    }
}
