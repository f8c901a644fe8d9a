//! What the posting job is told about a row. `target` is the row's network, in a queue that has several.

use crate::error::Error;
use crate::queue::done::PostRecorded;
use crate::queue::next::Offered;
use crate::queue::release::Released;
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

/// The hint after a row's last allowed failure.
pub fn set_aside(id: &str, target: Option<&str>, failures: u32) -> String {
    format!(
        "after {} it is set aside; mend the cause, then run {}",
        count(failures, "failure"),
        command("release", id, target)
    )
}

/// The hint after any earlier failure.
pub fn tried_again(failures: u32, max_failures: u32) -> String {
    format!("the next job tries it again; this was failure {failures} of {max_failures}")
}

pub fn unknown(id: &str, target: Option<&str>, message: &str) -> Error {
    let hint = format!(
        "look at the account; if the post is there, run {}; if not, {}",
        command("done", id, target),
        command("release", id, target)
    );
    Error::new(format!(
        "{id} may or may not have been sent{}: {message}",
        to(target)
    ))
    .hint(hint)
}

fn to(target: Option<&str>) -> String {
    target.map(|name| format!(" to {name}")).unwrap_or_default()
}

fn command(verb: &str, id: &str, target: Option<&str>) -> String {
    let flag = match target {
        Some(name) => format!(" --target {}", shell_word(name)),
        None => String::new(),
    };
    format!("`kittyclaw queue {verb} {}{flag}`", shell_word(id))
}
