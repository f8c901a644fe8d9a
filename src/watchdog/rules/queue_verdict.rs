//! The verdict on a queue, from the troubles that its lag shows.

use super::{Finding, Verdict};
use crate::model::{Level, Reason, Subject};
use crate::queue::text::advice::networks_behind;
use crate::queue::{Lag, Trouble};
use crate::sys::text::count;

impl Verdict {
    /// The verdict on a queue that could be read.
    pub fn of_queue(subject: Subject, lag: &Lag) -> Self {
        let findings = lag.troubles.iter().map(|(trouble, message)| {
            let (reason, level) = classify(trouble);
            Finding {
                reason,
                level,
                message: message.clone(),
            }
        });
        let all_well = format!(
            "lag {}, {} pending",
            lag.figures.lag.in_hours(),
            count(lag.figures.pending, "post")
        );
        let mut verdict = Self::new(subject, findings.collect(), all_well);
        // Several networks that fail have one reason.
        let mut reasons = Vec::new();
        for reason in verdict.reasons {
            if !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        verdict.reasons = reasons;
        verdict.add_queue_causes(lag);
        for sentence in networks_behind(&lag.networks) {
            verdict.message += &format!("; {sentence}");
        }
        verdict
    }

    /// Notes which networks each trouble applies to, and each time that the job has ceased to post.
    fn add_queue_causes(&mut self, lag: &Lag) {
        for (trouble, _) in &lag.troubles {
            let (reason, _) = classify(trouble);
            match trouble {
                Trouble::NetworkFailing { target, .. } => self.add_causes(reason, target),
                Trouble::Failing { targets } | Trouble::SendUnknown { targets, .. } => {
                    self.add_causes(reason, targets)
                }
                _ => {}
            }
        }
        let behind = lag.networks.iter().filter(|network| network.behind > 0);
        self.add_causes(Reason::Lag, behind.map(|network| &network.name));
        if let Some(since) = lag.silent_since {
            self.add_causes(Reason::Lag, [format!("{} since {since}", lag.job)]);
        }
    }
}

fn classify(trouble: &Trouble) -> (Reason, Level) {
    let level = |alert: bool| if alert { Level::Alert } else { Level::Warn };
    match *trouble {
        Trouble::Lag { alert } => (Reason::Lag, level(alert)),
        Trouble::Stalled { alert } => (Reason::Stalled, level(alert)),
        Trouble::BadRows { alert } => (Reason::Unreadable, level(alert)),
        Trouble::StaleTimely { .. } => (Reason::StaleTimely, Level::Alert),
        Trouble::NetworkFailing { .. } => (Reason::NetworkFailing, Level::Alert),
        Trouble::Failing { .. } => (Reason::Failing, Level::Warn),
        Trouble::SendUnknown { .. } => (Reason::SendUnknown, Level::Warn),
        Trouble::UnknownStatus => (Reason::UnknownStatus, Level::Warn),
        Trouble::Drift => (Reason::Drift, Level::Warn),
        Trouble::Empty => (Reason::Empty, Level::Warn),
        Trouble::Expired => (Reason::Expired, Level::Warn),
        Trouble::Runway => (Reason::Runway, Level::Warn),
    }
}
