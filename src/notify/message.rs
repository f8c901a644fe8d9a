//! The content of a notice, independent of the service that delivers it.

use serde::Serialize;

use crate::ledger::state::{AnnouncedDeploy, Incident, Notice, NoticeKind, Topic};
use crate::model::Briefing;
use crate::process::output::last_lines;
use crate::sys::text::{count, excerpt, join, visible};
use crate::time::UTC;

/// The maximum bytes of a failure's output that a message shows. The JSON payload has all of the receipt's output.
const MOST_OUTPUT: usize = 600;

/// The maximum bytes of the list in a combined message. With Markdown escapes added, the message must stay under
/// Discord's limit of 2,000 characters.
const MOST_LISTED: usize = 1500;

/// The notices in one message, and the name of their repository. Only a chat notifier gets several notices at once.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub notices: &'a [Notice],
    pub repository: &'a str,
}

impl std::ops::Deref for Outgoing<'_> {
    type Target = Notice;

    fn deref(&self) -> &Notice {
        &self.notices[0]
    }
}

/// A notice as JSON, for webhooks and commands.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Payload<'a> {
    notice_id: &'a str,
    event: NoticeKind,
    repository: &'a str,
    #[serde(flatten)]
    topic: &'a Topic,
}

/// The notice as JSON.
pub fn payload(
    Outgoing {
        notices,
        repository,
    }: Outgoing<'_>,
) -> Payload<'_> {
    let notice = &notices[0];
    Payload {
        notice_id: &notice.id,
        event: notice.kind,
        repository,
        topic: &notice.topic,
    }
}

/// The message's title, such as `ALERT channel/daily: missed (site)`.
pub fn title(outgoing: Outgoing<'_>) -> String {
    let title = match outgoing.notices {
        [notice] => headline(notice),
        many => {
            let mut tally = std::collections::BTreeMap::<_, usize>::new();
            for notice in many {
                *tally.entry(word(notice)).or_default() += 1;
            }
            format!(
                "{}: {}",
                count(many.len(), "notice"),
                join(tally.iter().map(|(word, n)| format!("{n} {word}")), ", ")
            )
        }
    };
    format!("{} ({})", visible(&title), excerpt(outgoing.repository, 60))
}

/// The word that a notice's title begins with.
fn word(notice: &Notice) -> String {
    let word = match &notice.topic {
        Topic::Incident(incident) if notice.kind != NoticeKind::Resolved => {
            incident.level.to_string()
        }
        _ => notice.kind.to_string().replace('_', " "),
    };
    word.to_uppercase()
}

fn headline(notice: &Notice) -> String {
    let rest = match (&notice.topic, notice.kind) {
        (Topic::Deploy(deploy), kind) => {
            let preposition = if kind == NoticeKind::RolledBack {
                "to"
            } else {
                "at"
            };
            deploy
                .commit
                .as_ref()
                .map(|commit| format!(" {preposition} {commit:.10}"))
                .unwrap_or_default()
        }
        (Topic::Incident(_), NoticeKind::Resolved) => String::new(),
        (Topic::Incident(incident), NoticeKind::Updated) => {
            format!(" has changed: {}", join(&incident.reasons, ", "))
        }
        (Topic::Incident(incident), NoticeKind::Reminder) => {
            format!(" is still open: {}", join(&incident.reasons, ", "))
        }
        (Topic::Incident(incident), _) => format!(": {}", join(&incident.reasons, ", ")),
    };
    format!(
        "{} {}{rest}",
        word(notice),
        excerpt(&notice.subject().to_string(), 80)
    )
}

/// The message's text, without the title.
pub fn body(outgoing: Outgoing<'_>) -> String {
    let lines = match (outgoing.notices, &outgoing.topic) {
        ([_], Topic::Incident(incident)) => of_incident(incident),
        ([notice], Topic::Deploy(deploy)) => of_deploy(deploy, notice.kind),
        (many, _) => of_many(many),
    };
    join(lines.iter().map(|line| visible(line)), "\n")
}

fn of_many(notices: &[Notice]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut size = 0;
    for line in notices.iter().map(headline) {
        size += line.len() + 1;
        if size > MOST_LISTED {
            lines.push(format!("and {} more", notices.len() - lines.len()));
            break;
        }
        lines.push(line);
    }
    lines.push("For the details: kittyclaw status".into());
    lines
}

fn of_deploy(
    AnnouncedDeploy {
        at,
        targets,
        by,
        message,
        commits,
        removed,
        ..
    }: &AnnouncedDeploy,
    kind: NoticeKind,
) -> Vec<String> {
    let targets = if targets.is_empty() {
        String::new()
    } else {
        format!(", for {}", excerpt(&targets.join(", "), 200))
    };
    let mut lines = vec![format!("By {by}, at {}{targets}", at.in_zone(UTC))];
    lines.extend(message.iter().map(|it| excerpt(it, 300)));
    // What was taken away comes first: it is the surprise, and a service's size limit may cut off the end.
    let lists = if kind == NoticeKind::RolledBack {
        vec![("It took away:", commits)]
    } else {
        vec![("It took away:", removed), ("It brought:", commits)]
    };
    for (heading, listed) in lists {
        if !listed.is_empty() {
            lines.push(heading.into());
            lines.extend_from_slice(listed);
        }
    }
    lines
}

/// The body lines for an incident. The id comes before the message, because a service's size limit may cut off the end.
fn of_incident(incident: &Incident) -> Vec<String> {
    let when = match incident.resolved_at {
        Some(at) => format!("open for {}", at - incident.opened_at),
        None => format!("open since {}", incident.opened_at.in_zone(UTC)),
    };
    let mut lines = vec![format!(
        "kittyclaw incident {}, {when}",
        incident.id.short()
    )];
    if let Some(resolution) = &incident.resolution {
        lines.push(resolution.clone());
        return lines;
    }
    lines.push(incident.message.clone());
    if let Some(details) = &incident.details {
        lines.extend(briefing(details));
    }
    lines
}

/// The lines that say what failed and what to do. The output comes last and only its tail is shown, so that a service's
/// size limit does not cut off the error.
fn briefing(details: &Briefing) -> Vec<String> {
    let mut lines = Vec::from_iter(failed_run(details));
    if details.by.actor.is_some() {
        lines.push(format!("It was run by {}", details.by));
    }
    lines.extend(details.advice.clone());
    if let Some(command) = &details.log {
        lines.push(format!("Its output, where it ran: {command}"));
    }
    if let Some(output) = &details.output {
        let tail = last_lines(output.as_bytes(), MOST_OUTPUT);
        lines.extend(tail.lines().map(|line| format!("| {line}")));
    }
    lines
}

fn failed_run(details: &Briefing) -> Option<String> {
    let mut line = format!("Run {} failed", excerpt(details.run.as_ref()?, 60));
    if let Some((attempt, most)) = details.attempt.zip(details.max_runs) {
        line += &format!(", attempt {attempt} of {most}");
    }
    if let Some(commit) = &details.commit {
        line += &format!(", commit {commit:.10}");
    }
    if let Some(message) = &details.message {
        line += &format!(": {message}");
    } else if let Some(reason) = details.reason {
        line += &format!(": {reason}");
    } else if let Some(code) = details.exit_code {
        line += &format!(": exit code {code}");
    }
    Some(line)
}

/// The title and the body, for a service that takes one piece of text.
pub fn text(notice: Outgoing<'_>) -> String {
    format!("{}\n{}", title(notice), body(notice))
}
