//! `kittyclaw live|changes|stats`

use super::fleet::FleetFlags;
use super::ui::Ui;
use super::{Exit, values};
use crate::deploy::live::changes::{self, ChangesRequest, Difference, Direction};
use crate::deploy::live::stats::{self, ChannelStats};
use crate::deploy::live::{self, Live};
use crate::deploy::text::live as view;
use crate::error::Result;
use crate::model::ChannelName;
use crate::sys::terminal::{Cell, Text, Tone, table};
use crate::time::{Instant, UTC};
use crate::workspace::Workspace;

/// Show which commit each channel and target is running, and the one to roll back to
///
/// With --contains it exits 0 if that commit is live on every target, 2 if not, and 3 if this clone
/// cannot tell. Otherwise it exits 0.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kittyclaw live\n  kittyclaw live --contains 3f9a1c")]
pub struct LiveArgs {
    /// Only this channel
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
    /// Say whether this commit has shipped, and when first
    #[arg(long, value_name = "REV", conflicts_with = "fleet")]
    contains: Option<String>,
    /// Say what was live at this time, or this long ago
    #[arg(long, value_name = "TIME", conflicts_with = "contains")]
    at: Option<String>,
    #[command(flatten)]
    fleet: FleetFlags,
}

/// List the commits that are not yet live, or those between two deploys
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kittyclaw changes\n  kittyclaw changes --from ci-6 --to ci-7")]
pub struct ChangesArgs {
    /// Only this channel
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
    /// Only what this target lacks [default: what any lacks]
    #[arg(long, value_name = "NAME", conflicts_with = "from")]
    target: Option<String>,
    /// From this run's commit [default: what is live]
    #[arg(long, value_name = "RUN")]
    from: Option<String>,
    /// To this run's commit [default: HEAD]
    #[arg(long, value_name = "RUN")]
    to: Option<String>,
}

/// Show each channel's deploys, failure rate, lead time, time to recover and durations
///
/// A failure, or a deploy that was rolled back, is a failed change. Lead time runs from a commit's author time to the
/// first success that contains it; a channel's first success has none. Time to recover runs from the first of some
/// failed changes in a row to the next good one. Times are medians, but for the longest duration.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw stats --since 30d")]
pub struct StatsArgs {
    /// Only this channel
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
    /// From this time, or this long ago [default: the first receipt]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
}

impl LiveArgs {
    pub fn run(self, open: super::Open<'_>, ui: Ui) -> Result<Exit> {
        let Self {
            channel: only,
            contains: asked,
            at,
            fleet,
        } = self;
        let is_asked = asked.is_some();
        let look = move |workspace: &Workspace| match &at {
            Some(at) => {
                let at = values::since("--at", at, UTC, workspace.now())?.instant;
                Ok((live::live_at(workspace, only.as_ref(), at)?, at))
            }
            None => Ok((
                live::live(workspace, only.as_ref(), asked.as_deref())?,
                workspace.now(),
            )),
        };
        if let Some(fleet) =
            fleet.survey(ui, look.clone(), |_| crate::watchdog::rules::Health::Ok)?
        {
            ui.show(
                &fleet.json(|(live, _)| serde_json::json!({ "live": live })),
                || fleet.sections(|(live, now)| view::render(live, *now)),
            )?;
            return Ok(fleet.exit());
        }
        let (all, now) = look(&open()?)?;
        if !is_asked {
            ui.show(&all, || {
                if all.is_empty() {
                    Text::of("no channel is deployed")
                } else {
                    view::render(&all, now)
                }
            })?;
            return Ok(Exit::OK);
        }
        let contains = |live: &Live| live.shipped.and_then(|shipped| shipped.contains);
        let row = |live: &Live| {
            let first = live.shipped.and_then(|shipped| shipped.first_live_at);
            let (answer, tone) = match contains(live) {
                Some(true) => ("live", Tone::Good),
                Some(false) if live.shipped.is_some_and(|shipped| shipped.reverted) => {
                    ("reverted", Tone::Bad)
                }
                Some(false) if first.is_some() => ("rolled back", Tone::Bad),
                Some(false) => ("not live", Tone::Bad),
                None => ("unknown", Tone::Warn),
            };
            let failed = if live.later_failure {
                "; a later attempt failed"
            } else {
                ""
            };
            let first = first.map(|at| format!("first shipped {}{failed}", at.in_zone(UTC)));
            [
                view::name(live).into(),
                Cell::from(answer).tone(tone),
                first.unwrap_or_default().into(),
            ]
        };
        ui.show(&all, || {
            table(["", "", ""], all.iter().map(row))
                .then(view::hints(all.iter().map(|live| &live.unknown)))
        })?;
        Ok(match () {
            () if all.is_empty() || all.iter().any(|live| contains(live) == Some(false)) => {
                Exit::ALERT
            }
            () => Exit::UNKNOWN.unless(all.iter().all(|live| contains(live).is_some())),
        })
    }
}

impl ChangesArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let Self {
            channel,
            target,
            from,
            to,
        } = self;
        let all = changes::changes(
            workspace,
            &ChangesRequest {
                channel,
                target,
                from,
                to,
            },
        )?;
        let row = |one: &Difference| {
            let tone = if one.change == Direction::Added {
                Tone::Plain
            } else {
                Tone::Warn
            };
            let what = one.subject.as_ref().or(one.unknown.as_ref());
            [
                (&one.channel).into(),
                Cell::from(one.change).tone(tone),
                Cell::maybe(one.commit.as_deref().map(view::short)),
                Cell::maybe(what),
            ]
        };
        ui.show(&all, || {
            if all.is_empty() {
                Text::of("no changes")
            } else {
                table(["", "", "", ""], all.iter().map(row))
            }
        })?;
        Ok(Exit::OK)
    }
}

impl StatsArgs {
    pub fn run(self, workspace: &Workspace, ui: Ui) -> Result<Exit> {
        let since = self
            .since
            .map(|text| values::since("--since", &text, UTC, workspace.now()))
            .transpose()?;
        let all = stats::stats(
            workspace,
            self.channel.as_ref(),
            since.map_or(Instant::default(), |since| since.instant),
        )?;
        let row = |stats: &ChannelStats| {
            [
                (&stats.channel).into(),
                stats.deploys.into(),
                Cell::maybe(
                    stats
                        .change_failure_rate
                        .map(|share| format!("{:.1}%", share * 100.0)),
                ),
                if stats.unknown.is_some() {
                    "unknown".into()
                } else {
                    Cell::maybe(stats.lead_time)
                },
                Cell::maybe(stats.time_to_recover),
                Cell::maybe(stats.median_duration),
                Cell::maybe(stats.longest_duration),
            ]
        };
        let headings = [
            "CHANNEL",
            ">DEPLOYS",
            ">FAILED",
            "LEAD TIME",
            "TO RECOVER",
            "DURATION",
            "LONGEST",
        ];
        ui.show(&all, || {
            table(headings, all.iter().map(row))
                .then(view::hints(all.iter().map(|stats| &stats.unknown)))
        })?;
        Ok(Exit::OK)
    }
}
