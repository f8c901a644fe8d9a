//! What the views show of one queue.

use serde::Serialize;

use crate::config::Queue;
use crate::model::QueueName;
use crate::queue::{Figures, Loaded};
use crate::time::{Hours, Span};
use crate::watchdog::rules::Health;

/// The current status of one queue.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueView {
    pub name: QueueName,
    pub status: Health,
    /// The queue's figures; `None` if the queue cannot be read.
    #[serde(flatten)]
    pub figures: Option<Figures>,
    /// The time until the last row goes out.
    pub runway_hours: Option<Hours>,
    pub advice: Option<String>,
    #[serde(skip)]
    pub config: Queue,
    #[serde(skip)]
    pub contents: Option<Loaded>,
}

impl QueueView {
    pub(super) fn new(
        name: &QueueName,
        queue: &Queue,
        status: Health,
        contents: Option<Loaded>,
        lag: Option<crate::queue::Lag>,
    ) -> Self {
        Self {
            name: name.clone(),
            status,
            figures: lag.as_ref().map(|lag| lag.figures),
            runway_hours: lag.as_ref().and_then(|lag| lag.runway).map(Span::in_hours),
            advice: status
                .level()
                .and(lag)
                .and_then(|lag| lag.advice())
                .map(String::from),
            config: queue.clone(),
            contents,
        }
    }
}
