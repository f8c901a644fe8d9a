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
pub fn title(letter: Outgoing<'_>) -> String {
    let title = match letter.notices {
        [notice] => headline(notice),
        many => {
            let mut tally = std::collections::BTreeMap::<_, usize>::new();
            many.iter()
                .for_each(|notice| *tally.entry(word(notice)).or_default() += 1);
            format!(
                "{}: {}",
                count(many.len(), "notice"),
                join(tally.iter().map(|(word, n)| format!("{n} {word}")), ", ")
            )
        }
    };
    format!("{} ({})", visible(&title), excerpt(letter.repository, 60))
}

/// The word that a notice's title begins with.
fn word(notice: &Notice) -> String {
    match (&notice.topic, notice.kind) {
        (Topic::Incident(incident), kind) if kind != NoticeKind::Resolved => {
            incident.level.to_string()
        }
        (_, kind) => kind.to_string().replace('_', " "),
    }
    .to_uppercase()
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
pub fn body(letter: Outgoing<'_>) -> String {
    let lines = match (letter.notices, &letter.topic) {
        ([_], Topic::Incident(incident)) => of_incident(incident),
        ([notice], Topic::Deploy(deploy)) => of_deploy(deploy, notice.kind),
        (many, _) => of_many(many),
    };
    join(lines.iter().map(|line| visible(line)), "\n")
}

fn of_many(notices: &[Notice]) -> Vec<String> {
    let fits = |room: &mut usize, line: String| {
        *room = room.checked_sub(line.len() + 1)?;
        Some(line)
    };
    let mut lines = Vec::from_iter(notices.iter().map(headline).scan(MOST_LISTED, fits));
    let left_out = notices.len() - lines.len();
    lines.extend((left_out > 0).then(|| format!("and {left_out} more")));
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
    let Incident {
        id,
        opened_at,
        resolved_at,
        message,
        resolution,
        details,
        ..
    } = incident;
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
    lines.into_iter().chain(details).collect()
}

/// The lines that describe a failed run. The output comes last and only its tail is shown, so that a service's size
/// limit does not cut off the error.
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
        .map(|output| last_lines(output.as_bytes(), MOST_OUTPUT));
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
pub fn text(notice: Outgoing<'_>) -> String {
    format!("{}\n{}", title(notice), body(notice))
}
