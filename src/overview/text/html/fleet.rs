//! A fleet's HTML report. Each repository has a summary line that expands to its details, and problems come first.

use maud::{Markup, html};

use super::{badge, channel, page, sign, troubles};
use crate::deploy::text::live;
use crate::overview::fleet::{FleetMember, FleetStatus};
use crate::overview::status::Overview;
use crate::overview::text::fleet;
use crate::sys::text::{count, visible};
use crate::time::UTC;

/// Renders the whole page. `members` must be sorted worst first.
pub fn render(status: FleetStatus, members: &[(FleetStatus, FleetMember<Overview>)]) -> String {
    let (wrong, well): (Vec<_>, Vec<_>) = members
        .iter()
        .partition(|(status, _)| *status != FleetStatus::Ok);
    let now = members
        .iter()
        .find_map(|(_, member)| Some(member.outcome.as_ref().ok()?.checked_at));
    let body = html! {
        header {
            h1 { "Fleet " (sign(&status.to_string())) }
            p.muted {
                @if let Some(now) = now { "As of " (now.in_zone(UTC)) ". " }
                (wrong.len()) " of " (members.len()) " need attention."
            }
        }
        @for (heading, group) in [("What is wrong", &wrong), ("All well", &well)] {
            @if !group.is_empty() {
                section { h2 { (heading) } @for (status, member) in group { (repository(*status, member, wrong.len())) } }
            }
        }
    };
    page(&format!("{status} · fleet"), body)
}

/// The most repositories with problems that start expanded. With more, all start collapsed so that the
/// list stays readable.
const MOST_OPEN: usize = 5;

fn repository(status: FleetStatus, member: &FleetMember<Overview>, wrong: usize) -> Markup {
    let gist = member
        .outcome
        .as_ref()
        .map_or_else(fleet::cause, fleet::of_overview);
    html! {
        details.member open[status != FleetStatus::Ok && wrong <= MOST_OPEN] {
            summary { (sign(&status.to_string())) " " b { (visible(&member.name)) } " " span.muted { (visible(&gist)) } }
            @if let Ok(overview) = &member.outcome { (troubles(overview)) (details(overview)) }
            p.muted { code { (visible(&member.path.to_string_lossy())) } }
        }
    }
}

fn details(overview: &Overview) -> Markup {
    let now = overview.checked_at;
    html! {
        @for view in &overview.channels {
            p {
                (badge(view.status)) " " b { (visible(&view.name)) } " "
                (view.last_success_at.map_or("has never succeeded".into(), |at| format!("succeeded {} ago", now - at))) " "
                span.strip { @for outcome in &view.recent_slots { svg width="16" height="16" role="img" aria-label=(outcome) { (channel::mark(*outcome)) } } }
            }
            @for one in overview.live.iter().filter(|one| one.channel == view.name) {
                p.muted { "Live on " (visible(&live::name(one))) ": " code { (visible(&live::commit(one))) } " " (live::remark(one)) }
            }
        }
        @for view in &overview.queues {
            p {
                (badge(view.status)) " " b { "queue " (visible(&view.name)) }
                @if let Some(figures) = view.figures { " lag " (figures.lag.in_hours()) ", " (count(figures.pending, "post")) " pending" }
            }
        }
        p.muted { (overview.watchdog_line) }
    }
}
