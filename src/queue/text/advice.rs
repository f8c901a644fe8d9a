//! What to do about a queue that is in trouble.

use super::sending::{release_all, row_command};
use crate::config::Queue;
use crate::queue::{JobState, Lag, LagCause, NetworkLag, Trouble};
use crate::sys::text::{count, excerpt, join};

/// A sentence for each network that is behind another.
pub fn networks_behind(networks: &[NetworkLag]) -> impl Iterator<Item = String> {
    let behind = networks.iter().filter(|network| network.behind > 0);
    behind.map(|network| {
        format!(
            "{} is {} behind",
            network.name,
            count(network.behind, "row")
        )
    })
}

/// What to do about the first trouble.
pub fn advice(lag: &Lag, queue: &Queue) -> Option<String> {
    let command = |arguments: &str| queue.command_line(arguments);
    let can_realign = lag.can_plan && lag.can_fill_slots;
    Some(match &lag.troubles.first()?.0 {
        Trouble::Lag { .. } | Trouble::Stalled { .. } | Trouble::Expired if lag.freeze.is_some() && lag.cause != LagCause::HeldRow => {
            "Nothing is posted during the freeze. Wait for its end, or ask the person who froze it.".into()
        }
        Trouble::Lag { .. } | Trouble::Drift | Trouble::StaleTimely { .. } if lag.may_miss_posts && lag.cause != LagCause::HeldRow => {
            "This clone has no record of any post, so it cannot tell which network is behind. See that the posting job runs, and ask in its clone, or turn on `sync`.".into()
        }
        Trouble::Lag { .. } if lag.silent_since.is_some() => for_lag(lag, queue),
        Trouble::Lag { .. } | Trouble::Drift if lag.cause == LagCause::HeldRow => {
            "Mend or drop that row, which the job passes over.".into()
        }
        Trouble::Lag { .. } => for_lag(lag, queue),
        Trouble::Drift if can_realign => format!("Relabel: {}", command("realign")),
        Trouble::Drift => "Give the rows labels that match their slots.".into(),
        Trouble::Stalled { .. } => "See that the posting job runs.".into(),
        Trouble::StaleTimely {
            id,
            is_partly_sent: true,
        } if lag.can_plan => format!(
            "Let it go out late to the networks that are behind, or drop it: {}",
            row_command(queue, "drop", id, None)
        ),
        Trouble::StaleTimely { id, .. } if can_realign => format!(
            "Move it up with `{}`, or undo it with `{}`.",
            command("realign"),
            row_command(queue, "restore", id, None)
        ),
        Trouble::StaleTimely { .. } => "Give that row an earlier label, or drop it.".into(),
        Trouble::Expired => {
            "See that the posting job runs, then drop the row or give it a new label.".into()
        }
        Trouble::BadRows { .. } => format!("Mend the rows that this lists: {}", command("check")),
        Trouble::UnknownStatus => {
            "Mend the status, or list it under `pending` or `posted` in kittyclaw.toml.".into()
        }
        Trouble::Empty | Trouble::Runway if can_realign => {
            format!("Restock it: {}", command("add --from FILE"))
        }
        Trouble::Empty | Trouble::Runway => format!("Add rows to {}.", queue.path),
        Trouble::SendUnknown { id, target, .. } => format!(
            "Look at the account. If the post is there, run `{}`; if not, `{}`.",
            row_command(queue, "done", id, target.as_deref()),
            row_command(queue, "release", id, target.as_deref())
        ),
        Trouble::Failing { .. } => format!(
            "Mend the cause, then offer what is set aside again: {}",
            command("release --all")
        ),
        Trouble::NetworkFailing { target, ids } => for_failing_network(lag, queue, target.as_deref(), ids),
    })
}

/// Bad rows in turn look just like a network that fails, so the advice covers both.
fn for_failing_network(lag: &Lag, queue: &Queue, target: Option<&str>, ids: &[String]) -> String {
    let for_network = format!(
        "what the job's output shows, such as a password, then offer what is set aside again: {}",
        release_all(queue, target)
    );
    let Some(last) = ids.last() else {
        return format!("Mend {for_network}");
    };
    let removal = if lag.can_plan {
        format!(
            "drop each, as with `{}`",
            row_command(queue, "drop", last, None)
        )
    } else {
        format!("take each out of {}", queue.path)
    };
    format!(
        "If the fault is in {}, mend or {removal}. Otherwise mend {for_network}",
        join(ids.iter().map(|id| excerpt(id, 40)), " and ")
    )
}

fn for_lag(lag: &Lag, queue: &Queue) -> String {
    let realign = queue.command_line("realign");
    let can_realign = lag.can_plan && lag.can_fill_slots;
    match lag.job {
        JobState::Sending if lag.cause == LagCause::NetworkBehind => {
            let behind = lag.networks.iter().filter(|network| network.behind > 0);
            let names = join(behind.map(|network| &network.name), " and ");
            format!(
                "See that posts reach {names}. The job then catches up by one row at each slot."
            )
        }
        JobState::Sending if can_realign => {
            format!("The labels have slid behind a job that works. Relabel: {realign}")
        }
        JobState::Sending => {
            "The labels have slid behind a job that works. Give the rows later labels.".into()
        }
        JobState::Frozen if can_realign => {
            format!("The labels have slid during a freeze. Relabel: {realign}")
        }
        JobState::Frozen => {
            "The labels have slid during a freeze. Give the rows later labels.".into()
        }
        JobState::Failing => "See in the job's output why its command does not post.".into(),
        JobState::Stopped | JobState::Unknown if can_realign => {
            format!("See that the posting job runs, then relabel: {realign}")
        }
        JobState::Stopped | JobState::Unknown => "See that the posting job runs.".into(),
    }
}
