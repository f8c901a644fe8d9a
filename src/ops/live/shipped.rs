//! Whether a commit is live, and when it first was.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{Live, Shipped, range};
use crate::error::Result;
use crate::git::{ObjectId, Repo};
use crate::ledger::Snapshot;
use crate::rules::deploys::Ended;
use crate::state::SKEW;
use crate::time::Instant;

/// When each success was and of which commit, by the number of its channel and by its target.
/// One that names no target is for all of them.
type Successes = HashMap<(usize, Option<String>), Vec<(Instant, String)>>;

/// Fills in, for each row, what is known of the commit `wanted`.
pub(super) fn look_for(
    wanted: ObjectId,
    rows: &mut [Live],
    repo: &Repo,
    snapshot: &Snapshot,
) -> Result<()> {
    let names = BTreeSet::from_iter(rows.iter().map(|row| row.channel.clone()));
    let channels: Vec<_> = names
        .iter()
        .map(|name| (name, Instant::default()))
        .collect();
    let mut successes = Successes::default();
    snapshot.receipts_of_each(&channels, |number, record, receipt| {
        let counts = receipt.is_success()
            && record.at <= snapshot.now + SKEW
            && !snapshot.is_voided(record.id);
        if let Some(commit) = Ended::of(receipt, record.at)
            .filter(|_| counts)
            .and_then(|end| end.commit)
        {
            let targets = receipt
                .work
                .targets
                .iter()
                .map(|target| Some(target.name.clone()));
            for target in targets.chain(receipt.work.targets.is_empty().then_some(None)) {
                successes
                    .entry((number, target))
                    .or_default()
                    .push((record.at, commit.clone()));
            }
        }
    })?;

    let deployed = BTreeSet::from_iter(successes.values().flatten().map(|(_, commit)| commit));
    let ids: HashMap<_, _> = deployed
        .into_iter()
        .map(|commit| (commit, repo.recorded(commit)))
        .collect();
    let holders = repo.descendants(wanted, &Vec::from_iter(ids.values().flatten().copied()))?;
    let made = repo.objects().commit(wanted)?.time;
    // A deploy whose commit is missing here may have been the first, unless it came before this one was made.
    let may_hold = |(at, commit): &&(Instant, String)| {
        ids[commit]
            .as_ref()
            .map_or(*at >= made, |id| holders.contains(id))
    };
    let firsts: HashMap<_, _> = successes
        .iter()
        .filter_map(|(key, all)| Some((key, all.iter().filter(may_hold).min()?)))
        .collect();

    let mut answers = HashMap::default();
    for row in rows {
        let contains = match &row.commit {
            Some(live) => {
                if !answers.contains_key(live) {
                    answers.insert(
                        live.clone(),
                        range(repo, live, wanted)?.map(|missing| missing.is_empty()),
                    );
                }
                answers[live]
                    .as_ref()
                    .inspect_err(|gap| row.unknown = Some(gap.to_string()))
                    .ok()
                    .copied()
            }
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
            first_live_at: first.filter(|_| gap.is_none()).map(|(at, _)| *at),
        });
    }
    Ok(())
}
