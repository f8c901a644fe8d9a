//! The commits that are not yet live, or that lie between two deploys.

use serde::Serialize;

use super::deploying;
use crate::deploy::receipt::lookup;
use crate::error::{Error, Result};
use crate::git::{Ancestry, Gap, ObjectId};
use crate::ledger::Snapshot;
use crate::model::ChannelName;
use crate::time::Instant;
use crate::workspace::Workspace;

/// Which two states to compare. A run is named by its id, or by the start of a receipt's.
pub struct ChangesRequest {
    pub channel: Option<ChannelName>,
    pub target: Option<String>,
    /// The run to compare from; `None` means what is live.
    pub from: Option<String>,
    /// The run to compare to; `None` means HEAD.
    pub to: Option<String>,
}

/// A commit that differs between the two states or, if the answer is unknown, the reason.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub channel: ChannelName,
    pub change: Direction,
    pub commit: Option<String>,
    pub subject: Option<String>,
    pub committed_at: Option<Instant>,
    pub unknown: Option<String>,
}

/// Whether a commit is added or removed in going from the first state to the second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    Added,
    Removed,
    Unknown,
}

/// The differences, newest first. A commit counts as not yet live while any target lacks it.
pub fn changes(workspace: &Workspace, request: &ChangesRequest) -> Result<Vec<Difference>> {
    let (repo, (config, snapshot)) = (&workspace.repo, workspace.read_for_verdict()?);
    let config = &*config;
    let channel = request
        .channel
        .as_ref()
        .map(|name| config.present_name(name));
    let named = |run: &Option<String>| {
        run.as_ref()
            .map(|run| deployed_by(&snapshot, run, channel))
            .transpose()
    };
    let (from, to) = (named(&request.from)?, named(&request.to)?);
    let only = channel.or(from.as_ref().or(to.as_ref()).map(|(channel, _)| channel));
    let to = match &to {
        Some((_, commit)) => commit.clone(),
        None => repo.resolve("HEAD")?.to_string(),
    };
    let mut all = Vec::new();
    for name in deploying(config, snapshot.state()?, only)? {
        let channel = config.channel(&name);
        let mut live = snapshot
            .state()?
            .channel(&name)
            .deployments
            .each(&channel.targets);
        live.retain(|(target, _)| request.target.is_none() || *target == request.target.as_deref());
        let starts = match &from {
            Some((_, commit)) => Some(vec![commit.clone()]),
            None if live.is_empty() => {
                return Err(Error::new(format!("{name} has no such target")));
            }
            None => live
                .into_iter()
                .map(|(_, deployed)| deployed.commit().map(String::from))
                .collect(),
        };
        let found = match starts {
            Some(starts) => {
                between(workspace, &starts, &to, &channel.paths).map_err(|gap| gap.to_string())
            }
            None => Err("no success says which commit is live".into()),
        };
        let blank = |change| Difference {
            channel: name.clone(),
            change,
            commit: None,
            subject: None,
            committed_at: None,
            unknown: None,
        };
        let mut objects = repo.objects();
        match found {
            Err(why) => all.push(Difference {
                unknown: Some(why),
                ..blank(Direction::Unknown)
            }),
            Ok(commits) => {
                for (change, id, time) in commits {
                    all.push(Difference {
                        commit: Some(id.to_string()),
                        subject: Some(objects.subject(id)?),
                        committed_at: Some(time),
                        ..blank(change)
                    });
                }
            }
        }
    }
    Ok(all)
}

type Changed = (Direction, ObjectId, Instant);

fn between(
    workspace: &Workspace,
    starts: &[String],
    to: &str,
    paths: &[String],
) -> Result<Vec<Changed>, Gap> {
    let (mut changed, mut seen) = (Vec::new(), foldhash::HashSet::default());
    for start in starts {
        for (change, ends) in [
            (Direction::Added, [start, to]),
            (Direction::Removed, [to, start]),
        ] {
            let commits = workspace.commits().answer(&ends, |repo, ids| {
                repo.changes(ids[0], ids[1], paths, Ancestry::All)
            })?;
            changed.extend(
                commits
                    .into_iter()
                    .filter(|commit| seen.insert(commit.id))
                    .map(|commit| (change, commit.id, commit.time)),
            );
        }
    }
    Ok(changed)
}

/// The channel and commit of a run's success, or else of its last receipt.
fn deployed_by(
    snapshot: &Snapshot,
    run: &str,
    channel: Option<&ChannelName>,
) -> Result<(ChannelName, String)> {
    let mut records = snapshot.run(&run.into())?;
    if records.is_empty() {
        records.push(lookup::by_id(snapshot, run)?);
    }
    let receipts = records.iter().filter_map(|stored| stored.record.receipt());
    let receipt = receipts
        .filter(|receipt| channel.is_none_or(|name| *name == receipt.channel))
        .max_by_key(|receipt| receipt.is_success());
    let found =
        receipt.and_then(|receipt| Some((receipt.channel.clone(), receipt.origin.commit.clone()?)));
    found.ok_or_else(|| Error::new(format!("no receipt of run {run:?} names a commit")))
}
