//! Whether a post may be sent, and how to interpret the exit of its command. Every refusal of `queue send` and
//! `queue next` is decided in this module.

use crate::error::Result;
use crate::ledger::state::Frozen;
use crate::queue::{Post, QueueState};
use crate::sys::process::Ending;
use crate::time::Span;
use crate::workspace::rules::{LostRecords, refusals};

/// The conditions that can block every post of one queue.
pub struct Obstacles<'a> {
    /// How the config violates the seal, if it does.
    pub breach: Option<String>,
    /// Whether this is a CI runner that cannot know what earlier jobs have sent.
    pub is_forgetful: bool,
    pub freeze: Option<&'a Frozen>,
    pub lost: Option<LostRecords>,
}

/// The outcome of a post, judged by how its command ended.
pub enum Delivery {
    Posted,
    /// The command did not post. The string explains why.
    Failed(String),
    /// The service is down or out of quota, which is not the row's fault.
    Deferred,
    /// The command was stopped, or got no clear answer, and may have posted.
    Unknown(String),
}

/// Refuses to pick a row while any obstacle applies. The first obstacle determines the error.
pub fn admit(obstacles: Obstacles<'_>) -> Result<()> {
    let Obstacles {
        breach,
        is_forgetful,
        freeze,
        lost,
    } = obstacles;
    let refusals = [
        breach.map(crate::ledger::policy::unsealed),
        is_forgetful.then(|| refusals::forgetful("which posts have been sent")),
        freeze.map(refusals::frozen),
        lost.map(|lost| lost.refusal("a row that was sent may look unsent")),
    ];
    refusals.into_iter().flatten().next().map_or(Ok(()), Err)
}

/// Which rows an attempt may send, given what its slot has had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Allowance {
    /// A slot has `per_slot` rows, and one more on a network that is behind.
    Slot,
    /// The slot sets no limit.
    Forced,
    /// As `Slot`, but only a row that another network has had.
    CatchUp,
}

/// The row that `queue send` is to claim, with its index. The error says why there is none.
pub fn choose<'a>(
    state: &QueueState<'a>,
    allowance: Allowance,
) -> Result<(usize, &'a Post), String> {
    let queue = state.queue;
    let next = state.next();
    let is_behind = next.is_some_and(|(index, _)| state.is_out_anywhere(index));
    let most = if is_behind {
        queue.per_slot.most_when_behind()
    } else {
        queue.per_slot.most()
    };
    if allowance != Allowance::Forced
        && let Some((slot, used)) = state.slot_usage()
        && used >= most
    {
        let slot = slot.in_zone(queue.zone);
        return Err(format!(
            "the slot at {slot} has had its post; --force sends another"
        ));
    }
    if allowance == Allowance::CatchUp && !is_behind {
        return Err("it is level with the other networks".into());
    }
    next.ok_or_else(|| {
        let dues = state.pending().into_iter().map(|(_, post)| post.due());
        match dues.filter(|due| *due > state.now).min() {
            Some(due) => format!(
                "no row is ready; the next is due at {}",
                due.in_zone(queue.zone)
            ),
            None => "no row is ready".into(),
        }
    })
}

/// The outcome of a post whose command ended as `ending`. `timeout` is the time that the command was allowed.
pub fn delivery(ending: Ending, timeout: Span) -> Delivery {
    match ending {
        Ending::Exited(0) => Delivery::Posted,
        // In sysexits.h, 74 is EX_IOERR and 75 is EX_TEMPFAIL.
        Ending::Exited(74) => Delivery::Unknown("the command cannot tell whether it posted".into()),
        Ending::Exited(75) => Delivery::Deferred,
        // A shell reports that a signal killed its child with a code above 128.
        Ending::Exited(code @ 129..=192) => {
            Delivery::Unknown(format!("the command was killed by signal {}", code - 128))
        }
        Ending::Exited(code) => Delivery::Failed(format!("the command exited with code {code}")),
        Ending::NotStarted { program, cause } => {
            Delivery::Failed(format!("cannot start {program}: {cause}"))
        }
        Ending::TimedOut => Delivery::Unknown(format!(
            "the command was stopped at its timeout of {timeout}"
        )),
        Ending::Cancelled { signal, .. } => {
            Delivery::Unknown(format!("the command was stopped by {signal}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_says_so_has_not_posted() {
        #[rustfmt::skip]
        let table = [
            (Ending::Exited(0),   "posted"),
            (Ending::Exited(74),  "unknown"),
            (Ending::Exited(75),  "deferred"),
            (Ending::Exited(1),   "failed"),
            (Ending::Exited(137), "unknown"),
            (Ending::TimedOut,    "unknown"),
        ];
        for (ending, expected) in table {
            let found = match delivery(ending, Span::minutes(5)) {
                Delivery::Posted => "posted",
                Delivery::Deferred => "deferred",
                Delivery::Failed(_) => "failed",
                Delivery::Unknown(_) => "unknown",
            };
            assert_eq!(found, expected);
        }
    }
}
