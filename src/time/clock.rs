//! The only place that asks what time it is.

use std::process::Command;

use super::{Instant, UTC, parse};
use crate::error::{Error, Result};
use crate::sys;

const OVERRIDE: &str = "KITTYCLAW_NOW";

#[derive(Debug, Clone, Copy)]
pub enum Clock {
    System,
    Fixed(Instant),
}

impl Clock {
    pub fn from_env() -> Result<Self> {
        let Some(text) = sys::env_text(OVERRIDE) else {
            return Ok(Self::System);
        };
        let written = parse(&text, UTC).map_err(|cause| Error::new(cause).within(OVERRIDE))?;
        Ok(Self::Fixed(written.instant))
    }

    /// To the millisecond, as the journal keeps it.
    #[expect(clippy::disallowed_methods)]
    pub fn now(self) -> Instant {
        match self {
            Self::System => Instant::from(chrono::Utc::now()).to_millis(),
            Self::Fixed(instant) => instant.to_millis(),
        }
    }

    /// Sleeps until `instant`. A fixed clock waits as long, then shows that time.
    pub fn sleep_until(&mut self, instant: Instant) {
        std::thread::sleep((instant - self.now()).into());
        if let Self::Fixed(now) = self {
            *now = instant.max(*now);
        }
    }

    /// Makes a child's kittyclaw read the same clock.
    pub fn share_with(self, command: &mut Command) {
        if let Self::Fixed(now) = self {
            command.env(OVERRIDE, now.to_string());
        }
    }
}
