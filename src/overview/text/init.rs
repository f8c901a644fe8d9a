//! What `init` wrote and learned, and what is left for a person to do.

use crate::deploy::text::RECORDED_DEPLOY;
use crate::overview::init::Initialised;
use crate::queue::adopt::{LOOKED_FOR, Learned};
use crate::sys::terminal::{Text, Tone};
use crate::sys::text::{count, join};

/// Says what the new config covers, and lists the steps that put it to work.
pub fn written(result: &Initialised) -> Text {
    let channels = result.channels.iter().map(|name| format!("channel {name}"));
    let queue = result.queue.iter().map(|path| format!("the queue {path}"));
    let watched = join(channels.chain(queue), ", ");
    let guesses = count(result.guesses, "line");
    Text::of(format!("wrote {}, for {watched}", result.path))
        .line(format!(
            "Check the {guesses} marked \"guessed\", and commit it."
        ))
        .then(steps(result))
        .then(findings(result))
}

/// What the owner should know of the config, whether or not it was written.
pub fn findings(result: &Initialised) -> Text {
    let unheard = "the config has no notifier, so an incident reaches only whoever reads the check's output; fill in [notify.ops] at its end";
    Text::of("")
        .tagged(Tone::Warn, "warning: ", unheard)
        .then(fit(result))
}

fn steps(result: &Initialised) -> Text {
    let mut text = Text::default();
    if result.sync {
        text = text.then(step(
            "Share the journal with your runners:",
            "kittyclaw journal sync --create",
        ));
    }
    if !result.channels.is_empty() {
        let purpose = if result.is_for_deploys {
            "Start each deploy like this:"
        } else {
            "Start each deploy like this; a check alerts until it has run once:"
        };
        text = text.then(step(purpose, RECORDED_DEPLOY));
    }
    if result.queue.is_some() {
        text = text.then(step("Guard the queue's commits:", "kittyclaw hook install"));
    }
    let Some(workflow) = result.fit.as_ref().and_then(|fit| fit.workflow.as_ref()) else {
        return text.then(step("Run `crontab -e`, and add:", &result.crontab));
    };
    let purpose = format!(
        "Add a scheduled workflow beside {workflow} (the manual's CI page has one) that runs:"
    );
    text.then(step(&purpose, "kittyclaw watchdog check --verdicts-ok"))
}

fn step(purpose: &str, command: &str) -> Text {
    Text::of("")
        .line(purpose)
        .tagged(Tone::Strong, format!("  {command}"), "")
}

/// What was learned of the queue. A repository that deploys, and has none, hears nothing of queues.
fn fit(result: &Initialised) -> Text {
    if result.fit.is_none() && result.is_for_deploys {
        return Text::default();
    }
    let Some(Learned {
        path,
        replay,
        pending,
        next,
        unsure,
        ..
    }) = &result.fit
    else {
        return Text::of("").line(format!(
            "Found no queue. It looked for {LOOKED_FOR}. --file names one."
        ));
    };
    let rows = count(pending, "row");
    let verb = if *pending == 1 { "is" } else { "are" };
    let text = Text::of("").line(format!("In {path}, {}.", replay.summary()));
    let text = text.line(format!(
        "{rows} {verb} pending{}",
        if next.is_empty() { "." } else { ". Next:" }
    ));
    let text = text.lines(next.iter().map(|row| format!("  {row}")));
    unsure.iter().fold(text, |text, doubt| {
        text.tagged(Tone::Warn, "unsure: ", doubt)
    })
}
