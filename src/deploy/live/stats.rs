//! How each channel's deploys have gone.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::{chosen, results};
use crate::deploy::rules::deploys::{self, Ended};
use crate::error::Result;
use crate::git::{Gap, Paths};
use crate::model::ChannelName;
use crate::time::{Instant, Span};
use crate::workspace::Workspace;

/// One channel's figures.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChannelStats {
    pub channel: ChannelName,
    /// The number of successful deploys.
    pub deploys: usize,
    /// The number of failures, plus the successes that were rolled back.
    pub failures: usize,
    pub change_failure_rate: Option<f64>,
    #[serde(rename = "medianLeadTimeSeconds", serialize_with = "seconds")]
    pub lead_time: Option<Span>,
    #[serde(rename = "medianTimeToRecoverSeconds", serialize_with = "seconds")]
    pub time_to_recover: Option<Span>,
    #[serde(rename = "medianDurationSeconds", serialize_with = "seconds")]
    pub median_duration: Option<Span>,
    #[serde(rename = "longestDurationSeconds", serialize_with = "seconds")]
    pub longest_duration: Option<Span>,
    /// Why the lead time is unknown, and how to mend that.
    pub unknown: Option<String>,
}

fn seconds<S: serde::Serializer>(span: &Option<Span>, serializer: S) -> Result<S::Ok, S::Error> {
    span.map(Span::as_seconds).serialize(serializer)
}

/// The figures for the results since `since`, of one channel or of all.
pub fn stats(
    workspace: &Workspace,
    only: Option<&ChannelName>,
    since: Instant,
) -> Result<Vec<ChannelStats>> {
    let (config, snapshot) = workspace.read_for_verdict()?;
    let config = &*config;
    let _shown = workspace.busy("measuring");
    let channels = chosen(config, snapshot.state()?, only)?;
    let results = results(&snapshot, &Vec::from_iter(&channels), Instant::default())?;
    let of_channel = |(channel, all): (ChannelName, Vec<Ended>)| {
        let (earlier, ends) =
            all.split_at(all.partition_point(|end| end.outcome.placed_at() < since));
        let durations: Vec<_> = ends.iter().filter_map(|end| end.outcome.duration).collect();
        let deploys = ends.iter().filter(|end| end.outcome.is_success()).count();
        let lead_times = match config.channel(&channel) {
            job if job.is_job() => Ok(Vec::new()),
            settings => lead_times(workspace, &Paths::new(&settings.paths), earlier, ends),
        };
        Ok(ChannelStats {
            time_to_recover: deploys::time_to_recover(ends, &config.channel(&channel).targets),
            channel,
            deploys,
            failures: ends.iter().filter(|end| end.is_failed()).count(),
            change_failure_rate: deploys::failure_rate(ends),
            unknown: lead_times.as_ref().err().map(Gap::to_string),
            lead_time: lead_times.ok().and_then(deploys::median),
            longest_duration: durations.iter().copied().max(),
            median_duration: deploys::median(durations),
        })
    };
    channels.into_iter().zip(results).map(of_channel).collect()
}

/// The lead times of the changes to `paths` that `ends` shipped first. A channel's first success has none.
fn lead_times(
    workspace: &Workspace,
    paths: &Paths,
    earlier: &[Ended],
    ends: &[Ended],
) -> Result<Vec<Span>, Gap> {
    let [mut earlier, mut successes] = [earlier, ends].map(|ends| {
        let mut named = Vec::from_iter(
            ends.iter()
                .filter(|end| end.outcome.is_success())
                .filter_map(|end| {
                    Some((
                        end.outcome.placed_at(),
                        end.outcome.deployment.commit.as_deref()?,
                    ))
                }),
        );
        named.dedup_by_key(|(_, commit)| *commit);
        named
    });
    if earlier.is_empty() && !successes.is_empty() {
        earlier.push(successes.remove(0));
    }
    // Of the deploys before the period, only the last must have its commit in this clone, so that one lost commit does
    // not spoil the figure for ever.
    let ([.., last], [_, ..]) = (&earlier[..], &successes[..]) else {
        return Ok(Vec::new());
    };
    let needed = Vec::from_iter(successes.iter().chain([last]).map(|(_, commit)| *commit));
    workspace.commits().answer(&needed, |graph, ids| {
        let (before, tips) = ids
            .split_last()
            .expect("the last earlier commit is among them");
        let mut bases = Vec::from_iter(
            earlier
                .iter()
                .filter_map(|(_, commit)| graph.id(commit).ok()),
        );
        bases.retain(|id| id == before || graph.knows(*id));
        // A change whose copy has shipped already, as a hotfix's has, is not measured again.
        let mut news = HashSet::default();
        for (live, next) in [before].into_iter().chain(tips).zip(tips) {
            news.extend(graph.lacking(*live, *next, paths)?);
        }
        let mut unshipped = HashMap::default();
        for id in graph.range(&bases, tips)? {
            let commit = graph.commit(id)?;
            unshipped.insert(
                id,
                (
                    news.contains(&id).then_some(commit.authored),
                    commit.parents.clone(),
                ),
            );
        }
        let shipped = Vec::from_iter(
            successes
                .iter()
                .map(|(at, _)| *at)
                .zip(tips.iter().copied()),
        );
        Ok(deploys::lead_times(unshipped, &shipped))
    })
}
