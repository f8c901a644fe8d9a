//! The evidence that a channel has recovered since its incident was opened.

use super::Case;
use crate::deploy::rules::failing;
use crate::model::Reason;
use crate::watchdog::rules::verdict::Recovery;

impl Case<'_> {
    /// The journal's evidence of a recovery since the open incident last worsened. `reasons` are the current problems.
    pub(super) fn recovery(&self, reasons: &[Reason]) -> Recovery {
        let state = self.state;
        let failing = failing(self.channel, self.state);
        let recovery = Recovery {
            is_ok: reasons.is_empty(),
            successes: Some(state.success_count),
            resolve_after: self.channel.resolve_after.unwrap_or_default(),
            ..Recovery::default()
        };
        let Some(incident) = self.incident else {
            return recovery;
        };
        // Only a success since the incident's last update is evidence.
        let Some(successes) = incident
            .successes
            .filter(|count| *count < state.success_count)
        else {
            return recovery;
        };
        let failures = || {
            failing
                .iter()
                .filter_map(|(_, results)| results.failing_since)
        };
        let is_new = |reason: &Reason| match reason {
            Reason::Failed | Reason::Blocked => {
                !failing.is_empty() && failures().all(|(_, count)| count > successes)
            }
            Reason::Missed => self
                .calendar
                .overdue(incident.updated_at)
                .is_none_or(|need| need.is_met(state, &self.channel.targets)),
            // The success passed the same probes, so the site went down after it.
            Reason::Down => true,
            Reason::Stuck => !incident.reasons.contains(reason),
            _ => false,
        };
        let of_targets = state.target_results.among(&self.channel.targets);
        let recovered_at = of_targets
            .iter()
            .filter_map(|(_, it)| it.recovered_at)
            .max()
            .filter(|at| *at >= incident.opened_at);
        let began = recovered_at.or(state.successes.last());
        // A success marks the end of a miss, a failure or a block. It does not show when other problems ended.
        let ends_with_success = incident
            .reasons
            .iter()
            .all(|it| matches!(it, Reason::Missed | Reason::Failed | Reason::Blocked));
        let ended = failures().map(|(at, _)| at).min().unwrap_or(self.now);
        let ok_since = if incident.ok_since.is_some() {
            recovered_at
        } else if ends_with_success {
            began
        } else {
            None
        };
        let has_relapsed = !reasons.is_empty() && reasons.iter().all(is_new);
        let lasted = if has_relapsed {
            began.map(|began| ended - began)
        } else {
            None
        };
        Recovery {
            ok_since,
            lasted,
            ..recovery
        }
    }
}
