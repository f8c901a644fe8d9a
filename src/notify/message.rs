//! What a notice says, whatever carries it.

use serde::Serialize;

use crate::model::Briefing;
use crate::process::output::last_lines;
use crate::state::{Incident, Notice, NoticeKind};
use crate::sys::text::{excerpt, join, visible};
use crate::time::UTC;

/// How much of a failure's output a message shows. The JSON has all that the receipt has.
const MOST_OUTPUT: usize = 600;

/// A notice, and the name of the repository that it is from.
#[derive(Clone, Copy)]
pub struct Letter<'a> {
    pub notice: &'a Notice,
    pub repository: &'a str,
}

impl std::ops::Deref for Letter<'_> {
    type Target = Notice;

    fn deref(&self) -> &Notice {
        self.notice
    }
}

/// A notice as JSON, for webhooks and commands.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Payload<'a> {
    notice_id: &'a str,
    event: NoticeKind,
    repository: &'a str,
    incident: &'a Incident,
}

/// The notice as JSON.
pub fn payload(Letter { notice, repository }: Letter<'_>) -> Payload<'_> {
    Payload {
        notice_id: &notice.id,
        event: notice.kind,
        repository,
        incident: &notice.incident,
    }
}

/// `ALERT channel/daily: missed (site)`
pub fn title(notice: Letter<'_>) -> String {
    let Incident {
        subject,
        level,
        reasons,
        ..
    } = &notice.incident;
    let (level, subject, reasons) = (
        level.to_string().to_uppercase(),
        excerpt(&subject.to_string(), 80),
        join(reasons, ", "),
    );
    let title = match notice.kind {
        NoticeKind::Opened => format!("{level} {subject}: {reasons}"),
        NoticeKind::Updated => format!("{level} {subject} has worsened: {reasons}"),
        NoticeKind::Reminder => format!("{level} {subject} is still open: {reasons}"),
        NoticeKind::Resolved => format!("RESOLVED {subject}"),
    };
    format!("{} ({})", visible(&title), excerpt(notice.repository, 60))
}

/// The id comes before the message, which a service's limit may cut short.
pub fn body(notice: Letter<'_>) -> String {
    let Incident {
        id,
        opened_at,
        resolved_at,
        message,
        resolution,
        details,
        ..
    } = &notice.incident;
    let when = resolved_at.map_or_else(
        || format!("open since {}", opened_at.in_zone(UTC)),
        |at| format!("open for {}", at - *opened_at),
    );
    let lines = [
        format!("kittyclaw incident {}, {when}", id.short()),
        resolution.as_ref().unwrap_or(message).clone(),
    ];
    let details = details
        .iter()
        .filter(|_| resolution.is_none())
        .flat_map(|details| briefing(details));
    join(
        lines
            .into_iter()
            .chain(details)
            .map(|line| visible(&line).into_owned()),
        "\n",
    )
}

/// The output comes last, and only the end of it, so that no service's limit cuts off the error.
fn briefing(details: &Briefing) -> Vec<String> {
    let Briefing {
        run,
        attempt,
        max_runs,
        exit_code,
        reason,
        message,
        commit,
        by,
        output,
        log,
        advice,
        ..
    } = details;
    let failure = run.as_ref().map(|run| {
        let attempt = attempt
            .zip(*max_runs)
            .map(|(attempt, most)| format!(", attempt {attempt} of {most}"));
        let commit = commit
            .as_ref()
            .map(|commit| format!(", commit {commit:.10}"));
        let why = message
            .clone()
            .or(reason.map(|reason| reason.to_string()))
            .or(exit_code.map(|code| format!("exit code {code}")));
        let rest = [attempt, commit, why.map(|why| format!(": {why}"))];
        format!(
            "Run {} failed{}",
            excerpt(run, 60),
            join(rest.into_iter().flatten(), "")
        )
    });
    let output = output
        .iter()
        .map(|output| last_lines(output.as_bytes(), &[], MOST_OUTPUT));
    let output =
        output.flat_map(|output| Vec::from_iter(output.lines().map(|line| format!("| {line}"))));
    let log = log
        .as_ref()
        .map(|command| format!("Its output, where it ran: {command}"));
    let by = by.actor.as_ref().map(|_| format!("It was run by {by}"));
    failure
        .into_iter()
        .chain(by)
        .chain(advice.clone())
        .chain(log)
        .chain(output)
        .collect()
}

/// The title and the body, for a service that takes one piece of text.
pub fn text(notice: Letter<'_>) -> String {
    format!("{}\n{}", title(notice), body(notice))
}

/// Text that Markdown shows as it is, and in which an `@name` calls nobody.
pub fn without_markdown(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\\' | '*' | '_' | '~' | '`' | '|' | '[' | ']' | '<' | '>' | '#' | '&' => {
                plain.extend(['\\', c])
            }
            '@' => plain.extend(['@', '\u{200b}']),
            _ => plain.push(c),
        }
    }
    plain
}
