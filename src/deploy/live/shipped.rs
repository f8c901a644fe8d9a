//! Whether a commit is live, and when it first was.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::{Live, Shipped};
use crate::config::Config;
use crate::error::Result;
use crate::git::{Gap, Graph, ObjectId, Paths};
use crate::ledger::Snapshot;
use crate::ledger::state::Outcome;
use crate::time::Instant;
use crate::workspace::Workspace;
use crate::workspace::commits::Commits;

/// How a live commit has the change that was asked about.
struct Presence {
    /// The commits that bring the change: the wanted one itself, its copies, or the squash of its branch.
    carriers: Vec<ObjectId>,
    is_reverted: bool,
}

/// A search for one commit on one channel.
struct Search<'a> {
    commits: Commits<'a>,
    wanted: ObjectId,
    paths: Paths,
}

/// The rows that have a say on the commit `wanted`, each with what is known of it. A channel whose `paths` the commit
/// does not touch has none, unless that holds for them all.
pub(super) fn look_for(
    wanted: ObjectId,
    mut rows: Vec<Live>,
    workspace: &Workspace,
    config: &Config,
    snapshot: &Snapshot,
) -> Result<Vec<Live>> {
    let commits = workspace.commits();
    let search = |name| Search {
        commits,
        wanted,
        paths: Paths::new(&config.channel(name).paths),
    };
    let all = BTreeSet::from_iter(rows.iter().map(|row| row.channel.clone()));
    let mut names = Vec::from_iter(all.iter().filter(|name| search(name).has_say()));
    if names.is_empty() {
        names.extend(&all);
    }
    rows.retain(|row| names.binary_search(&&row.channel).is_ok());

    let since_ever = Vec::from_iter(names.iter().map(|name| (*name, Instant::default())));
    for (name, outcomes) in names.iter().zip(snapshot.results(&since_ever)?) {
        let mut of_channel = Vec::from_iter(rows.iter_mut().filter(|row| row.channel == **name));
        search(name).fill(&mut of_channel, &outcomes);
    }
    Ok(rows)
}

impl Search<'_> {
    fn has_say(&self) -> bool {
        let touches = |graph: &mut Graph, _: &[ObjectId]| {
            let paths = graph.scope(&[self.wanted], &self.paths)?;
            Ok(paths.is_all() || graph.brings_change(self.wanted, paths)?)
        };
        self.paths.is_all()
            || self.commits.answer(&[&self.wanted.to_string()], touches) != Ok(false)
    }

    fn presence(&self, live: &str) -> Result<Presence, Gap> {
        self.commits
            .answer(&[&self.wanted.to_string(), live], |graph, ids| {
                // A commit that changes no file, as one that is to trigger a deploy, is live only as itself.
                if !graph.is_ancestor(self.wanted, ids[1])?
                    && !graph.brings_change(self.wanted, Paths::ALL)?
                {
                    return Ok(Presence {
                        carriers: Vec::new(),
                        is_reverted: false,
                    });
                }
                let carriers = graph.carriers(ids[1], self.wanted, &self.paths)?;
                let mut is_reverted = !carriers.is_empty();
                for carrier in &carriers {
                    let reverted = graph.mentions(*carrier, ids[1], &self.paths)?.reverted;
                    is_reverted &= reverted.contains(carrier) || reverted.contains(&self.wanted);
                }
                Ok(Presence {
                    carriers,
                    is_reverted,
                })
            })
    }

    /// Those of `deployed` that may have had the change, each with why that is not known for sure.
    fn holders<'d>(
        &self,
        carriers: &BTreeSet<ObjectId>,
        deployed: &BTreeSet<&'d str>,
    ) -> HashMap<&'d str, Option<Gap>> {
        self.commits.with_graph(|graph| {
            let mut holders = HashMap::default();
            let mut known = Vec::new();
            for commit in deployed {
                match graph.id(commit).and_then(|id| graph.commit(id).map(|_| id)) {
                    Ok(id) => known.push((*commit, id)),
                    Err(gap) => _ = holders.insert(*commit, Some(gap)),
                }
            }
            let tips = Vec::from_iter(known.iter().map(|(_, id)| *id));
            for carrier in carriers {
                let descendants: Result<HashSet<_>, _> = graph.descendants(*carrier, &tips);
                for (commit, id) in &known {
                    let has_it = match &descendants {
                        Ok(descendants) => Ok(descendants.contains(id)),
                        // One commit whose history is cut off must not spoil the answer for the others.
                        Err(_) => graph.is_ancestor(*carrier, *id),
                    };
                    match has_it {
                        Ok(true) => _ = holders.insert(*commit, None),
                        Ok(false) => {}
                        Err(gap) => _ = holders.entry(*commit).or_insert(Some(gap)),
                    }
                }
            }
            holders
        })
    }

    /// Fills in the rows of one channel, whose results are `outcomes`.
    fn fill(&self, rows: &mut [&mut Live], outcomes: &[Outcome]) {
        let live = BTreeSet::from_iter(rows.iter().filter_map(|row| row.commit.clone()));
        let answers = HashMap::from_iter(live.iter().map(|live| (live, self.presence(live))));
        let mut carriers = BTreeSet::from([self.wanted]);
        carriers.extend(answers.values().flatten().flat_map(|it| &it.carriers));
        let successes = || {
            let all = outcomes.iter().filter(|it| it.is_success());
            all.filter_map(|it| Some((it, it.deployment.commit.as_deref()?)))
        };
        let holders = self.holders(&carriers, &successes().map(|(_, commit)| commit).collect());
        let made = self
            .commits
            .with_graph(|graph| graph.commit(self.wanted))
            .map_or(Instant::default(), |it| it.time);

        // A deploy of a commit that this clone lacks may have been the first with the change, unless it came too early.
        let mut firsts = HashMap::default();
        for (outcome, commit) in successes() {
            let at = outcome.placed_at();
            if let Some(gap) = holders.get(commit)
                && (gap.is_none() || at >= made)
            {
                let named = outcome.touched.iter().map(|target| Some(target.as_str()));
                for target in named.chain(outcome.touched.is_empty().then_some(None)) {
                    firsts.entry(target).or_insert((at, gap));
                }
            }
        }

        for row in rows {
            let mut shipped = Shipped {
                contains: None,
                reverted: false,
                first_live_at: None,
            };
            match row.commit.as_ref().map(|live| &answers[live]) {
                Some(Ok(presence)) => {
                    shipped.contains = Some(!presence.carriers.is_empty() && !presence.is_reverted);
                    shipped.reverted = presence.is_reverted;
                }
                Some(Err(gap)) => row.unknown = Some(gap.to_string()),
                None if row.at.is_none() => shipped.contains = Some(false),
                None => {}
            }
            let candidates =
                [None, row.target.as_deref()].map(|target| firsts.get(&target).copied());
            match candidates.into_iter().flatten().min_by_key(|(at, _)| *at) {
                Some((at, None)) => shipped.first_live_at = Some(at),
                Some((_, Some(gap))) => _ = row.unknown.get_or_insert(gap.to_string()),
                None => {}
            }
            row.shipped = Some(shipped);
        }
    }
}
