//! What the views show of one queue.

use serde::Serialize;

use crate::config::Queue;
use crate::model::QueueName;
use crate::queue::text::advice::{advice, networks_behind};
use crate::queue::{Figures, Lag, LoadedQueue, NetworkLag};
use crate::sys::text::count;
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
    /// The number of rows that are set aside, on any network.
    pub set_aside: usize,
    pub networks: Vec<NetworkLag>,
    pub advice: Option<String>,
    /// Short sentences on the networks that are behind, and the rows that are set aside.
    #[serde(skip)]
    pub remarks: Vec<String>,
    #[serde(skip)]
    pub config: Queue,
    #[serde(skip)]
    pub contents: Option<LoadedQueue>,
}

impl QueueView {
    pub(super) fn new(
        name: &QueueName,
        queue: &Queue,
        status: Health,
        contents: Option<LoadedQueue>,
        lag: Option<Lag>,
    ) -> Self {
        let mut view = Self {
            name: name.clone(),
            status,
            figures: None,
            runway_hours: None,
            set_aside: 0,
            networks: Vec::new(),
            advice: None,
            remarks: Vec::new(),
            config: queue.clone(),
            contents,
        };
        let Some(lag) = lag else { return view };
        if status.level().is_some() {
            view.advice = advice(&lag, queue);
        }
        view.remarks.extend(networks_behind(&lag.networks));
        if lag.set_aside > 0 {
            view.remarks
                .push(format!("{} set aside", count(lag.set_aside, "row")));
        }
        Self {
            figures: Some(lag.figures),
            runway_hours: lag.runway.map(Span::in_hours),
            set_aside: lag.set_aside,
            networks: lag.networks,
            ..view
        }
    }
}
