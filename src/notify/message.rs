//! What a notice says, whatever carries it.

use serde::Serialize;

use crate::state::{Incident, Notice, NoticeKind};
use crate::sys::text::{excerpt, join, visible};
use crate::time::UTC;

/// A notice as JSON, for webhooks and commands.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Payload<'a> {
    notice_id: &'a str,
    event: NoticeKind,
    incident: &'a Incident,
}

/// The notice as JSON.
pub fn payload(notice: &Notice) -> Payload<'_> {
    Payload {
        notice_id: &notice.id,
        event: notice.kind,
        incident: &notice.incident,
    }
}

/// `ALERT channel/daily: missed`
pub fn title(notice: &Notice) -> String {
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
    visible(&title).into_owned()
}

/// The id comes before the message, which a service's limit may cut short.
pub fn body(notice: &Notice) -> String {
    let Incident {
        id,
        opened_at,
        resolved_at,
        message,
        resolution,
        ..
    } = &notice.incident;
    let when = resolved_at.map_or_else(
        || format!("open since {}", opened_at.in_zone(UTC)),
        |at| format!("open for {}", at - *opened_at),
    );
    format!(
        "kittyclaw incident {}, {when}\n{}",
        id.short(),
        visible(resolution.as_ref().unwrap_or(message))
    )
}

/// The title and the body, for a service that takes one piece of text.
pub fn text(notice: &Notice) -> String {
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
