//! The only place that asks what time it is.

use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use super::{Instant, UTC, parse};
use crate::error::{Error, Result};
use crate::sys;

const OVERRIDE: &str = "KITTYCLAW_NOW";

/// The ledger's source of time. A simulation supplies its own implementation.
pub trait Clock: Send + Sync {
    /// The wall-clock time, to the millisecond as in the journal. The wall clock may be wrong.
    fn now(&self) -> Instant;

    /// A monotonic reading, for measuring timeouts.
    fn elapsed(&self) -> Duration;

    /// Sleeps for a random time of at most `most`, as jitter between competing processes.
    fn pause(&self, most: Duration);
}

/// This machine's clock, or a fixed time from `KITTYCLAW_NOW`.
#[derive(Debug)]
pub struct HostClock {
    fixed: Option<Mutex<Instant>>,
    began: std::time::Instant,
}

impl HostClock {
    /// A clock fixed at `KITTYCLAW_NOW` if that is set, or else the machine's clock.
    pub fn from_env() -> Result<Self> {
        let fixed = sys::env_text(OVERRIDE)
            .map(|text| parse(&text, UTC))
            .transpose();
        let fixed = fixed.map_err(|cause| Error::new(cause).within(OVERRIDE))?;
        Ok(Self::new(fixed.map(|written| written.instant)))
    }

    /// A clock that stands still at `fixed` or, if that is `None`, the machine's clock.
    pub fn new(fixed: Option<Instant>) -> Self {
        Self {
            fixed: fixed.map(Mutex::new),
            began: std::time::Instant::now(),
        }
    }

    /// Sleeps until `instant`. A fixed clock sleeps for the same duration, and then advances to `instant`.
    pub fn sleep_until(&self, instant: Instant) {
        std::thread::sleep((instant - self.now()).into());
        if let Some(Ok(mut now)) = self.fixed.as_ref().map(Mutex::lock) {
            *now = instant.max(*now);
        }
    }

    /// The time by this machine's own clock, if `KITTYCLAW_NOW` has replaced it.
    pub fn machine_time_if_replaced(&self) -> Option<Instant> {
        self.fixed.as_ref().map(|_| Self::new(None).now())
    }

    /// Passes a fixed time on to `command`, so that a kittyclaw that it runs reads the same clock.
    pub fn share_with(&self, command: &mut Command) {
        if self.fixed.is_some() {
            command.env(OVERRIDE, self.now().to_string());
        }
    }
}

impl Clock for HostClock {
    #[expect(clippy::disallowed_methods)]
    fn now(&self) -> Instant {
        let fixed = self
            .fixed
            .as_ref()
            .and_then(|now| now.lock().ok().map(|now| *now));
        fixed
            .unwrap_or_else(|| chrono::Utc::now().into())
            .to_millis()
    }

    fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    fn pause(&self, most: Duration) {
        let thousandths = sys::digest::random().unwrap_or(500) % 1000;
        std::thread::sleep(most * thousandths as u32 / 1000);
    }
}
