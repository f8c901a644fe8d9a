//! How each channel's deploys have gone.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{chosen, results};
use crate::error::Result;
use crate::git::{Gap, Repo};
use crate::model::ChannelName;
use crate::ops::Workspace;
use crate::rules::deploys::{self, Ended};
use crate::time::{Instant, Span};

/// One channel's figures.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChannelStats {
    pub channel: ChannelName,
    /// The successes.
    pub deploys: usize,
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
        let (earlier, ends) = all.split_at(all.partition_point(|end| end.at < since));
        let durations: Vec<_> = ends.iter().filter_map(|end| end.duration).collect();
        let (deploys, lead_times) = (
            ends.iter().filter(|end| end.is_success).count(),
            lead_times(&workspace.repo, earlier, ends)?,
        );
        Ok(ChannelStats {
            channel,
            deploys,
            failures: ends.len() - deploys,
            change_failure_rate: deploys::failure_rate(ends),
            unknown: lead_times.as_ref().err().map(Gap::to_string),
            lead_time: lead_times.ok().and_then(deploys::median),
            time_to_recover: deploys::time_to_recover(ends),
            longest_duration: durations.iter().copied().max(),
            median_duration: deploys::median(durations),
        })
    };
    channels.into_iter().zip(results).map(of_channel).collect()
}

/// The lead times of the commits that `ends` shipped first. A channel's first success has none.
fn lead_times(repo: &Repo, earlier: &[Ended], ends: &[Ended]) -> Result<Result<Vec<Span>, Gap>> {
    let [mut earlier, mut successes] = [earlier, ends].map(|ends| {
        let mut named = Vec::from_iter(
            ends.iter()
                .filter(|end| end.is_success)
                .filter_map(|end| Some((end.at, end.commit.as_deref()?))),
        );
        named.dedup_by_key(|(_, commit)| *commit);
        Vec::from_iter(
            named
                .into_iter()
                .map(|(at, commit)| repo.recorded(commit).map(|id| (at, id))),
        )
    });
    if earlier.is_empty() && !successes.is_empty() {
        earlier.push(successes.remove(0));
    }
    // Of the deploys before the period only the last must be here, so that one lost commit does not
    // spoil the figure for ever.
    let needed = successes
        .iter()
        .chain(earlier.last().filter(|_| !successes.is_empty()));
    if let Some(gap) = needed.filter_map(|success| success.as_ref().err()).next() {
        return Ok(Err(gap.clone()));
    }
    let successes: Vec<_> = successes.into_iter().flatten().collect();
    let distinct =
        |all: &[(Instant, _)]| Vec::from_iter(BTreeSet::from_iter(all.iter().map(|(_, id)| *id)));
    let commits = repo.range(
        &distinct(&Vec::from_iter(earlier.into_iter().flatten())),
        &distinct(&successes),
    )?;
    let by_id = |commit: crate::git::RangeCommit| (commit.id, (commit.time, commit.parents));
    Ok(commits
        .map(|commits| deploys::lead_times(commits.into_iter().map(by_id).collect(), &successes)))
}
