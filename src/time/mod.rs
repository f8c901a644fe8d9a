//! Instants, durations, the clock and schedules. The host's zone is never consulted.

mod clock;
mod instant;
mod parse;
mod schedule;
mod span;
mod zone;

pub use chrono::NaiveDate as Date;
pub use clock::{Clock, HostClock};
pub use instant::{Instant, Zoned};
pub use parse::{DateOrder, Form, WrittenTime, parse, parse_as, parse_ordered};
pub use schedule::Schedule;
pub use span::{Hours, Span};
pub use zone::{Database, UTC, Zone};
