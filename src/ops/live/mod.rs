//! What is live, what has shipped, and how deploys have gone.

pub mod changes;
mod shipped;
pub mod stats;

use foldhash::HashMap;
use serde::Serialize;

use super::Workspace;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::git::{Gap, ObjectId, Repo};
use crate::ledger::Snapshot;
use crate::model::ChannelName;
use crate::rules::deploys::Ended;
use crate::rules::watching::channel_names;
use crate::state::{SKEW, State};
use crate::sys::text::join;
use crate::time::Instant;

/// What one target of one channel is running.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Live {
    pub channel: ChannelName,
    /// `None` on a channel without targets.
    pub target: Option<String>,
    pub commit: Option<String>,
    /// Since when that commit has been live; `None` if nothing has ever succeeded.
    pub at: Option<Instant>,
    pub last_success_at: Option<Instant>,
    /// The different commit before it.
    pub previous: Option<String>,
    /// How many commits HEAD has that it lacks; `None` if that is unknown.
    pub behind: Option<usize>,
    /// Whether a later attempt failed or left no result, and so may have changed things.
    pub later_failure: bool,
    /// Why something here is unknown, and how to mend that.
    pub unknown: Option<String>,
    #[serde(flatten)]
    pub shipped: Option<Shipped>,
}

/// Whether a commit that was asked about is live on a target.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shipped {
    /// `None` is unknown.
    pub contains: Option<bool>,
    /// The first success that had it, even if it has been rolled back since.
    pub first_live_at: Option<Instant>,
}

/// What is live on one channel or on all and, if a revision is `asked` about, whether that is.
pub fn live(
    workspace: &Workspace,
    only: Option<&ChannelName>,
    asked: Option<&str>,
) -> Result<Vec<Live>> {
    let (config, snapshot) = workspace.read_for_verdict()?;
    let config = &*config;
    let mut all = of_channels(
        workspace,
        config,
        snapshot.state()?,
        &chosen(config, snapshot.state()?, only)?,
    )?;
    if let Some(commit) = asked
        .map(|revision| workspace.repo.resolve(revision))
        .transpose()?
    {
        let _shown = workspace.busy("looking for the commit");
        shipped::look_for(commit, &mut all, &workspace.repo, &snapshot)?;
    }
    Ok(all)
}

/// The channel that is named, or else those that are watched and are no queue's.
fn chosen(config: &Config, state: &State, only: Option<&ChannelName>) -> Result<Vec<ChannelName>> {
    let watched = channel_names(config, state);
    match only {
        Some(name) if watched.contains(name) || state.channels.contains_key(name) => {
            Ok(vec![name.clone()])
        }
        Some(name) => Err(Error::new(format!("there is no channel {name:?}"))
            .hint(format!("the channels are: {}", join(watched, ", ")))),
        None => Ok(watched
            .into_iter()
            .filter(|name| !config.queues.contains_key(&**name))
            .collect()),
    }
}

/// A row for each target of these channels: the configured ones, or else those that receipts name.
pub(super) fn of_channels(
    workspace: &Workspace,
    config: &Config,
    state: &State,
    names: &[ChannelName],
) -> Result<Vec<Live>> {
    let (repo, mut counts, mut all) = (&workspace.repo, HashMap::default(), Vec::new());
    let head = repo.head()?;
    for name in names {
        let (channel, mut targets) = (state.channel(name), config.channel(name).targets);
        if targets.is_empty() {
            targets.extend(channel.deployments.targets().cloned());
        }
        let is_unsettled = channel.unfinished.is_some() && !super::retry::is_held(workspace, name);
        for target in targets
            .iter()
            .map(|target| Some(target.as_str()))
            .chain(targets.is_empty().then_some(None))
        {
            let deployed = channel.deployments.of(target);
            let commit = deployed.current().and_then(|spell| spell.commit.as_deref());
            let behind = match commit.zip(head) {
                Some((commit, head)) if !counts.contains_key(commit) => {
                    let missing = range(repo, commit, head)?.map(|commits| commits.len());
                    Some(counts.entry(commit).or_insert(missing).clone())
                }
                _ => commit.and_then(|commit| counts.get(commit).cloned()),
            };
            all.push(Live {
                channel: name.clone(),
                target: target.map(String::from),
                commit: commit.map(String::from),
                at: deployed.current().map(|spell| spell.first),
                last_success_at: deployed.current().map(|spell| spell.last),
                previous: deployed.previous().map(String::from),
                behind: behind.clone().and_then(Result::ok),
                later_failure: deployed.failed_at.is_some() || is_unsettled,
                unknown: behind.and_then(Result::err).map(|gap| gap.to_string()),
                shipped: None,
            });
        }
    }
    Ok(all)
}

/// The commits that `tip` has and the deployed commit lacks.
fn range(
    repo: &Repo,
    deployed: &str,
    tip: ObjectId,
) -> Result<Result<Vec<crate::git::RangeCommit>, Gap>> {
    repo.recorded(deployed).map_or_else(
        |gap| Ok(Err(gap)),
        |deployed| repo.range(&[deployed], &[tip]),
    )
}

/// Each channel's successes and failures since `since`, oldest first.
pub(super) fn results(
    snapshot: &Snapshot,
    names: &[&ChannelName],
    since: Instant,
) -> Result<Vec<Vec<Ended>>> {
    let (mut ends, mut last_parts) = (vec![Vec::new(); names.len()], vec![None; names.len()]);
    let channels: Vec<_> = names.iter().map(|name| (*name, since)).collect();
    snapshot.receipts_of_each(&channels, |number, record, receipt| {
        if (since..=snapshot.now + SKEW).contains(&record.at) && !snapshot.is_voided(record.id) {
            // One attempt's result may be in several records, for lack of room.
            let part = Some((receipt.origin.claim.clone(), receipt.status))
                .filter(|(claim, _)| claim.is_some());
            let is_repeat = part.is_some() && part == last_parts[number];
            last_parts[number] = part;
            ends[number].extend(Ended::of(receipt, record.at).filter(|_| !is_repeat));
        }
    })?;
    ends.iter_mut()
        .for_each(|ends| ends.sort_by_key(|end: &Ended| end.at));
    Ok(ends)
}
