//! The commits that are not yet live, or that lie between two deploys.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{deploying, tip};
use crate::deploy::graph::ChannelGraph;
use crate::deploy::receipt::lookup;
use crate::error::{Error, Result};
use crate::git::Gap;
use crate::ledger::Snapshot;
use crate::model::ChannelName;
use crate::time::Instant;
use crate::workspace::Workspace;

/// Which two states to compare. Each is named by a run's id, the start of a receipt's id, or a revision.
pub struct ChangesRequest {
    pub channel: Option<ChannelName>,
    pub target: Option<String>,
    /// The state to compare from; `None` means what is live.
    pub from: Option<String>,
    /// The state to compare to; `None` means the newest commit that could be deployed.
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
    let (config, snapshot) = workspace.read_for_comparison()?;
    let asked = request
        .channel
        .as_ref()
        .map(|name| config.present_name(name));
    let find = |name: &Option<String>| {
        name.as_ref()
            .map(|name| End::find(workspace, &snapshot, name, asked))
            .transpose()
    };
    let from = find(&request.from)?;
    let to = find(&request.to)?;
    let only = asked.or(from.iter().chain(&to).find_map(|end| end.channel.as_ref()));
    let own = tip::own(workspace.commits());

    let mut all = Vec::new();
    for name in deploying(&config, snapshot.state()?, only)? {
        let channel = config.channel(&name);
        let graph = ChannelGraph::of_backlog(workspace.commits(), &config, &channel);
        let end = match (&to, &own) {
            (Some(to), _) => to.commit.clone(),
            (None, own) => match tip::newest(workspace.commits(), &channel, own.as_ref()) {
                Some(tip) => tip.commit.to_string(),
                None => workspace.repo.resolve("HEAD")?.to_string(),
            },
        };
        let mut targets = snapshot
            .state()?
            .channel(&name)
            .deployments
            .each(&channel.targets);
        targets
            .retain(|(target, _)| request.target.is_none() || *target == request.target.as_deref());
        let starts = match &from {
            Some(from) => Some(BTreeSet::from([from.commit.as_str()])),
            None if targets.is_empty() => {
                return Err(Error::new(format!("{name} has no such target")));
            }
            None => targets
                .iter()
                .map(|(_, deployed)| graph.commit_of(deployed.current()?))
                .collect(),
        };
        let found = match starts {
            Some(starts) => between(&name, &starts, &end, &graph).map_err(|gap| gap.to_string()),
            None => Err("no success says which commit is live".into()),
        };
        match found {
            Ok(differences) => all.extend(differences),
            Err(why) => all.push(Difference {
                channel: name,
                change: Direction::Unknown,
                commit: None,
                subject: None,
                committed_at: None,
                unknown: Some(why),
            }),
        }
    }
    Ok(all)
}

fn between(
    channel: &ChannelName,
    starts: &BTreeSet<&str>,
    end: &str,
    history: &ChannelGraph<'_>,
) -> Result<Vec<Difference>, Gap> {
    let mut differences = Vec::new();
    let mut seen = foldhash::HashSet::default();
    for start in starts {
        for (change, ends) in [
            (Direction::Added, [*start, end]),
            (Direction::Removed, [end, *start]),
        ] {
            let lacking = history.commits.answer(&ends, |graph, ids| {
                graph.lacking(ids[0], ids[1], &history.paths)
            })?;
            for id in lacking.into_iter().filter(|id| seen.insert(*id)) {
                differences.push(Difference {
                    channel: channel.clone(),
                    change,
                    commit: Some(id.to_string()),
                    subject: Some(history.commits.with_graph(|graph| graph.subject(id))?),
                    committed_at: Some(history.commits.with_graph(|graph| graph.commit(id))?.time),
                    unknown: None,
                });
            }
        }
    }
    Ok(differences)
}

/// One of the two states that are compared.
struct End {
    commit: String,
    /// The channel of the run, if the state was named by one.
    channel: Option<ChannelName>,
}

impl End {
    /// The commit of a run's success, or else of its last receipt, or else the one that a revision names.
    fn find(
        workspace: &Workspace,
        snapshot: &Snapshot,
        name: &str,
        channel: Option<&ChannelName>,
    ) -> Result<Self> {
        let mut records = snapshot.run(&name.into())?;
        if records.is_empty() {
            if let Ok(commit) = workspace.commits().resolve(name) {
                return Ok(Self {
                    commit: commit.to_string(),
                    channel: None,
                });
            }
            let neither = |_| {
                Error::new(format!("{name:?} names no run, receipt or commit"))
                    .hint("`kittyclaw receipt list` shows the runs")
            };
            records.push(lookup::by_id(snapshot, name).map_err(neither)?);
        }
        let receipts = records.iter().filter_map(|stored| stored.record.receipt());
        let receipt = receipts
            .filter(|receipt| channel.is_none_or(|name| *name == receipt.channel))
            .max_by_key(|receipt| receipt.is_success());
        let found = receipt.and_then(|it| {
            Some(Self {
                commit: it.origin.commit.clone()?,
                channel: Some(it.channel.clone()),
            })
        });
        found.ok_or_else(|| Error::new(format!("no receipt of run {name:?} names a commit")))
    }
}
