//! `kittyclaw queue lag`

use serde::Serialize;

use crate::cli::{Exit, Ui};
use crate::error::Result;
use crate::model::Reason;
use crate::queue::{Figures, JobState, NetworkLag, SelectedQueue};
use crate::time::{Hours, Span, Zoned};
use crate::watchdog::rules::{Health, Verdict};
use crate::watchdog::text::queue_lag;

/// Say how far behind the queue is; exits 1 or 2 as the watchdog would
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue lag")]
pub struct LagArgs;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LagJson<'a> {
    queue: &'a str,
    status: Health,
    #[serde(flatten)]
    figures: Figures,
    oldest_planned_for: Option<Zoned>,
    runway_hours: Option<Hours>,
    set_aside: usize,
    job: JobState,
    networks: &'a [NetworkLag],
    reasons: &'a [Reason],
    message: &'a str,
}

impl LagArgs {
    pub(super) fn run(self, selected: &SelectedQueue<'_>, ui: Ui) -> Result<Exit> {
        let SelectedQueue { name, queue, .. } = selected;
        let (lag, verdict) = crate::watchdog::queue_lag::lag(selected)?;
        let Verdict {
            status,
            reasons,
            message,
            ..
        } = &verdict;
        let oldest_planned_for = lag.oldest.map(|label| label.0.in_zone(queue.zone));
        let measured = LagJson {
            queue: name,
            status: *status,
            figures: lag.figures,
            oldest_planned_for,
            runway_hours: lag.runway.map(Span::in_hours),
            set_aside: lag.set_aside,
            job: lag.job,
            networks: &lag.networks,
            reasons,
            message,
        };
        ui.show(&measured, || queue_lag::render(name, queue, &lag, *status))?;
        Ok((*status).into())
    }
}
