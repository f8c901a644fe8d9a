//! What the posting job is told about a row. `target` is the row's network, in a queue that has several.

use crate::config::Queue;
use crate::error::Error;
use crate::queue::done::PostRecorded;
use crate::queue::next::Offered;
use crate::queue::release::{AllReleased, Released, SetAsideRow};
use crate::queue::send::Consequence;
use crate::sys::terminal::Text;
use crate::sys::text::{count, shell_word};

pub fn offered(offer: &Offered) -> Text {
    let label = match offer.planned_for {
        Some(label) => label.to_string(),
        None => "undated".into(),
    };
    Text::of(format!("{}  {label}", offer.id)).lines(offer.text.lines())
}

pub fn done(id: &str, recorded: &PostRecorded, dry_run: bool) -> Text {
    let verb = if recorded.repeated {
        "was recorded as sent before"
    } else if dry_run {
        "would be recorded as sent"
    } else {
        "is recorded as sent"
    };
    Text::of(format!("{id} {verb}"))
}

pub fn released(id: &str, outcome: &Released) -> Text {
    let verb = if outcome.released {
        "will be offered again"
    } else {
        "is not being held back"
    };
    Text::of(format!("{id} {verb}"))
}

pub fn all_released(outcome: &AllReleased) -> Text {
    if outcome.released.is_empty() {
        return Text::of("no row is set aside for failing");
    }
    let line = |row: &SetAsideRow| {
        format!(
            "{} will be offered{} again",
            row.id,
            to(row.target.as_deref())
        )
    };
    Text::default().lines(outcome.released.iter().map(line))
}

pub fn nothing(why: &str, target: Option<&str>) -> String {
    match target {
        Some(name) => format!("{name}: {why}"),
        None => why.into(),
    }
}

pub fn sent(id: &str, target: Option<&str>) -> Text {
    Text::of(format!("sent {id}{}", to(target)))
}

pub fn deferred(id: &str, target: Option<&str>) -> String {
    format!(
        "{id} was not sent{}: the command says that the service is down or out of quota, so the row waits",
        to(target)
    )
}

pub fn failed(id: &str, target: Option<&str>, message: &str) -> Error {
    Error::new(format!("{id} was not sent{}: {message}", to(target)))
}

/// The hint after a failure, which is the row's `failures`th unless it is the network's.
pub fn after_failure(
    queue: &Queue,
    id: &str,
    target: Option<&str>,
    failures: u32,
    consequence: Consequence,
) -> String {
    match consequence {
        Consequence::Retried => format!(
            "the next job tries it again; this was failure {failures} of {}",
            queue.max_failures
        ),
        Consequence::SetAside => format!(
            "after {} it is set aside; mend the cause, then run `{}`",
            count(failures, "failure"),
            row_command(queue, "release", id, target)
        ),
        Consequence::NetworkBlamed => format!(
            "another row has failed too, so the fault is taken to be the network's, and the next job tries this row again; once that is mended, run `{}`; if the row itself is at fault, mend it, or run `{}`",
            release_all(queue, target),
            row_command(queue, "drop", id, None)
        ),
    }
}

pub fn unknown(queue: &Queue, id: &str, target: Option<&str>, message: &str) -> Error {
    Error::new(format!(
        "{id} may or may not have been sent{}: {message}",
        to(target)
    ))
    .hint(settle(queue, id, target))
}

/// The warning of `release --all` about a row that it leaves aside.
pub fn not_released(queue: &Queue, row: &SetAsideRow, others: usize) -> Error {
    let target = row.target.as_deref();
    let mut message = format!(
        "{} may have been sent{}, so it stays aside",
        row.id,
        to(target)
    );
    if others > 0 {
        message += &format!(", like {}", count(others, "other row"));
    }
    Error::new(message).hint(settle(queue, &row.id, target))
}

fn settle(queue: &Queue, id: &str, target: Option<&str>) -> String {
    format!(
        "look at the account; if the post is there, run `{}`; if not, `{}`",
        row_command(queue, "done", id, target),
        row_command(queue, "release", id, target)
    )
}

fn to(target: Option<&str>) -> String {
    target.map(|name| format!(" to {name}")).unwrap_or_default()
}

fn target_flag(target: Option<&str>) -> String {
    target
        .map(|name| format!(" --target {}", shell_word(name)))
        .unwrap_or_default()
}

/// The command line that applies `verb` to the row `id` on `target`.
pub fn row_command(queue: &Queue, verb: &str, id: &str, target: Option<&str>) -> String {
    queue.command_line(&format!("{verb} {}{}", shell_word(id), target_flag(target)))
}

/// The command line that offers every failing row to `target` again.
pub fn release_all(queue: &Queue, target: Option<&str>) -> String {
    queue.command_line(&format!("release --all{}", target_flag(target)))
}
