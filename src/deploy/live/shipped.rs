//! Whether a commit is live, and when it first was.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{Live, Shipped};
use crate::error::Result;
use crate::git::ObjectId;
use crate::ledger::Snapshot;
use crate::time::Instant;
use crate::workspace::Workspace;

/// The time and commit of each success, keyed by channel index and target. A success that names no target applies to
/// all targets.
type Successes = HashMap<(usize, Option<String>), Vec<(Instant, String)>>;

/// Fills in, for each row, what is known of the commit `wanted`.
pub(super) fn look_for(
    wanted: ObjectId,
    rows: &mut [Live],
    workspace: &Workspace,
    snapshot: &Snapshot,
) -> Result<()> {
    let names = BTreeSet::from_iter(rows.iter().map(|row| row.channel.clone()));
    let channels: Vec<_> = names
        .iter()
        .map(|name| (name, Instant::default()))
        .collect();
    let mut successes = Successes::default();
    for (number, outcomes) in snapshot.results(&channels)?.into_iter().enumerate() {
        for outcome in outcomes.iter().filter(|it| it.is_success()) {
            let Some(commit) = &outcome.deployment.commit else {
                continue;
            };
            let targets = outcome.touched.iter().cloned().map(Some);
            for target in targets.chain(outcome.touched.is_empty().then_some(None)) {
                successes
                    .entry((number, target))
                    .or_default()
                    .push((outcome.placed_at(), commit.clone()));
            }
        }
    }

    let (repo, commits, asked) = (&workspace.repo, workspace.commits(), wanted.to_string());
    let presence =
        |live: &str| commits.answer(&[&asked, live], |repo, ids| repo.presence(ids[0], ids[1]));
    let live = BTreeSet::from_iter(rows.iter().filter_map(|row| row.commit.clone()));
    let answers: HashMap<_, _> = live.iter().map(|live| (live, presence(live))).collect();
    let carriers = BTreeSet::from_iter(
        answers
            .values()
            .flatten()
            .flat_map(|presence| &presence.carriers)
            .chain([&wanted]),
    );

    let deployed = BTreeSet::from_iter(successes.values().flatten().map(|(_, commit)| commit));
    let ids: HashMap<_, _> = deployed
        .into_iter()
        .map(|commit| (commit, repo.recorded(commit)))
        .collect();
    let tips = Vec::from_iter(ids.values().flatten().copied());
    let whole = if repo.is_shallow() {
        repo.past_boundary(&[&tips[..], &[wanted]].concat())?
    } else {
        repo.clone()
    };
    let mut holders = foldhash::HashSet::default();
    for carrier in carriers {
        holders.extend(
            whole
                .descendants(*carrier, &tips)
                .map_err(|gap| gap.to_string())?,
        );
    }
    let made = repo.objects().commit(wanted)?.time;
    // A deploy whose commit is missing from this clone may have been the first to ship `wanted`, unless it predates
    // that commit.
    let may_hold = |(at, commit): &&(Instant, String)| {
        ids[commit]
            .as_ref()
            .map_or(*at >= made, |id| holders.contains(id))
    };
    let firsts: HashMap<_, _> = successes
        .iter()
        .filter_map(|(key, all)| Some((key, all.iter().filter(may_hold).min()?)))
        .collect();

    for row in rows {
        let presence = row.commit.as_ref().map(|live| answers[live].as_ref());
        let reverted = presence.is_some_and(|presence| presence.is_ok_and(|it| it.is_reverted));
        let contains = match presence {
            Some(presence) => presence
                .inspect_err(|gap| row.unknown = Some(gap.to_string()))
                .ok()
                .map(|it| !it.carriers.is_empty() && !reverted),
            None => row.at.is_none().then_some(false),
        };
        let number = channels.partition_point(|(name, _)| **name < row.channel);
        let first = [None, row.target.clone()]
            .into_iter()
            .filter_map(|target| firsts.get(&(number, target)))
            .min();
        let gap = first.and_then(|(_, commit)| ids[commit].as_ref().err());
        row.unknown = row.unknown.take().or(gap.map(ToString::to_string));
        row.shipped = Some(Shipped {
            contains,
            reverted,
            first_live_at: first.filter(|_| gap.is_none()).map(|(at, _)| *at),
        });
    }
    Ok(())
}
