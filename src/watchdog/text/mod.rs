//! What people read about verdicts and incidents.

pub mod check;
pub mod history;
pub mod incident;
pub mod pause;
pub mod queue_lag;

use super::rules::{Health, SlotOutcome};
use crate::sys::terminal::Tone;

impl From<Health> for Tone {
    fn from(health: Health) -> Self {
        match health {
            Health::Paused => Self::Plain,
            Health::Ok => Self::Good,
            Health::Warn => Self::Warn,
            Health::Alert => Self::Bad,
        }
    }
}

impl From<SlotOutcome> for Tone {
    fn from(outcome: SlotOutcome) -> Self {
        match outcome {
            SlotOutcome::Pending | SlotOutcome::Paused => Self::Plain,
            SlotOutcome::OnTime => Self::Good,
            SlotOutcome::Late => Self::Warn,
            SlotOutcome::Missed => Self::Bad,
        }
    }
}
