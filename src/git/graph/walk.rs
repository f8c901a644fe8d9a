//! Walking the history: the commits that some commits have, and others do not.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::{HashMap, HashSet};

use super::{Gap, Graph};
use crate::git::ObjectId;
use crate::time::Instant;

/// How many commits a walk goes on for once their dates say that it could stop, since a committer's clock may be wrong.
const SLACK: usize = 32;

/// How many ranges are kept. The channels of a monorepo mostly ask about the same few.
const KEPT_RANGES: usize = 8;

/// The result of an earlier walk.
pub(super) struct KnownRange {
    bases: Vec<ObjectId>,
    tips: Vec<ObjectId>,
    commits: Vec<ObjectId>,
}

/// A walk from some tips and some bases at once, newest commit first. It marks what the bases reach as shared.
#[derive(Default)]
struct Walk {
    marks: HashMap<ObjectId, Mark>,
    queue: BinaryHeap<(Instant, Reverse<usize>, ObjectId)>,
    /// How many commits in the queue are not known to be shared.
    queued_own: usize,
    /// The commits that left the queue before they were known to be shared, and how many still are not.
    found: Vec<ObjectId>,
    found_own: usize,
    /// The shared commits that the clone lacks.
    cuts: Vec<ObjectId>,
}

#[derive(Clone, Copy)]
struct Mark {
    is_shared: bool,
    is_queued: bool,
}

/// The oldest of the commits that are not known to be shared. If these are not, then none of the others is.
struct Floor {
    /// The value of `Walk::found_own` that the floor was worked out for.
    found_own: usize,
    commits: Vec<ObjectId>,
    /// The earliest date of any commit that is not known to be shared; `None` if the dates cannot be trusted.
    oldest: Option<Instant>,
}

impl Walk {
    fn is_own(&self, id: ObjectId) -> bool {
        self.marks.get(&id).is_some_and(|mark| !mark.is_shared)
    }

    fn own(&self) -> impl Iterator<Item = ObjectId> {
        self.found.iter().copied().filter(|id| self.is_own(*id))
    }
}

impl Graph {
    /// The commits that are reachable from `tips` and not from `bases`, newest first and before their parents.
    pub fn range(&mut self, bases: &[ObjectId], tips: &[ObjectId]) -> Result<Vec<ObjectId>, Gap> {
        if let Some(known) = self
            .ranges
            .iter()
            .find(|it| it.bases == bases && it.tips == tips)
        {
            return Ok(known.commits.clone());
        }
        let commits = self.walk(bases, tips)?;
        self.ranges.truncate(KEPT_RANGES - 1);
        self.ranges.push_front(KnownRange {
            bases: bases.into(),
            tips: tips.into(),
            commits: commits.clone(),
        });
        Ok(commits)
    }

    fn walk(&mut self, bases: &[ObjectId], tips: &[ObjectId]) -> Result<Vec<ObjectId>, Gap> {
        let mut walk = Walk::default();
        for base in bases {
            self.reach(&mut walk, *base, true, Instant::default())?;
        }
        for tip in tips {
            self.reach(&mut walk, *tip, false, Instant::default())?;
        }
        let mut floor: Option<Floor> = None;
        let mut slack = SLACK;
        while let Some(&(time, _, id)) = walk.queue.peek() {
            if walk.queued_own == 0 {
                if walk.found_own == 0 {
                    return Ok(Vec::new());
                }
                let floor = match &mut floor {
                    Some(known) if known.found_own == walk.found_own => known,
                    stale => stale.insert(self.floor(&walk)?),
                };
                slack = if Some(time) < floor.oldest {
                    slack - 1
                } else {
                    SLACK
                };
                if slack == 0
                    || walk.queue.len() == 1 && self.is_parent_of_all(id, &floor.commits)?
                {
                    break;
                }
            }
            self.step(&mut walk)?;
        }
        let own = Vec::from_iter(walk.own());
        for id in &own {
            self.commit(*id)?;
        }
        // History goes on beyond a cut. A commit is known not to lie there only if it descends from the cut.
        if !walk.cuts.is_empty() {
            for oldest in self.floor(&walk)?.commits {
                let below = self.known_ancestors(oldest)?;
                if let Some(cut) = walk.cuts.iter().find(|cut| !below.contains(*cut)) {
                    return Err(self.gap(cut));
                }
            }
        }
        self.children_first(&own)
    }

    /// Whether `ancestor` is `commit` itself, or in its history.
    pub fn is_ancestor(&mut self, ancestor: ObjectId, commit: ObjectId) -> Result<bool, Gap> {
        Ok(self.range(&[commit], &[ancestor])?.is_empty())
    }

    /// The commits of a range that lie on the first-parent line of `tip`, newest first.
    pub fn first_parents(
        &mut self,
        tip: ObjectId,
        range: &[ObjectId],
    ) -> Result<Vec<ObjectId>, Gap> {
        let mut line = Vec::new();
        let mut next = Some(tip);
        for id in range {
            if Some(*id) == next {
                line.push(*id);
                next = self.commit(*id)?.parents.first().copied();
            }
        }
        Ok(line)
    }

    /// `commit`, and those of its descendants that are reachable from `tips`.
    pub fn descendants(
        &mut self,
        commit: ObjectId,
        tips: &[ObjectId],
    ) -> Result<HashSet<ObjectId>, Gap> {
        let mut found = HashSet::from_iter([commit]);
        for id in self.range(&[commit], tips)?.into_iter().rev() {
            if self
                .commit(id)?
                .parents
                .iter()
                .any(|parent| found.contains(parent))
            {
                found.insert(id);
            }
        }
        Ok(found)
    }

    /// The latest commit that a range has forked from; `None` if it shares no history with its base.
    pub(super) fn fork_point(&mut self, range: &[ObjectId]) -> Result<Option<ObjectId>, Gap> {
        let inside = HashSet::from_iter(range);
        let mut latest = None;
        for id in range {
            for parent in self
                .commit(*id)?
                .parents
                .iter()
                .filter(|it| !inside.contains(it))
            {
                match latest {
                    Some(known) if !self.is_ancestor(known, *parent)? => {}
                    _ => latest = Some(*parent),
                }
            }
        }
        Ok(latest)
    }

    /// Queues a commit that the walk has come to from a child dated `child_time`, or marks it as shared.
    fn reach(
        &mut self,
        walk: &mut Walk,
        id: ObjectId,
        is_shared: bool,
        child_time: Instant,
    ) -> Result<(), Gap> {
        if !walk.marks.contains_key(&id) {
            let time = self.find(id)?.map_or(child_time, |commit| commit.time);
            walk.queue.push((time, Reverse(walk.marks.len()), id));
            walk.marks.insert(
                id,
                Mark {
                    is_shared,
                    is_queued: true,
                },
            );
            walk.queued_own += usize::from(!is_shared);
            return Ok(());
        }
        let mut pending = Vec::from_iter(is_shared.then_some(id));
        while let Some(id) = pending.pop() {
            let Some(mark) = walk.marks.get_mut(&id).filter(|mark| !mark.is_shared) else {
                continue;
            };
            mark.is_shared = true;
            if mark.is_queued {
                walk.queued_own -= 1;
                continue;
            }
            walk.found_own -= 1;
            match self.find(id)? {
                Some(commit) => pending.extend(&commit.parents),
                None => walk.cuts.push(id),
            }
        }
        Ok(())
    }

    /// Takes the newest commit from the queue, and queues its parents.
    fn step(&mut self, walk: &mut Walk) -> Result<(), Gap> {
        let (time, _, id) = walk.queue.pop().expect("the caller has looked at it");
        let is_shared = !walk.is_own(id);
        walk.marks.insert(
            id,
            Mark {
                is_shared,
                is_queued: false,
            },
        );
        if !is_shared {
            walk.queued_own -= 1;
            walk.found_own += 1;
            walk.found.push(id);
        }
        match self.find(id)? {
            Some(commit) => {
                for parent in &commit.parents {
                    self.reach(walk, *parent, is_shared, time)?;
                }
            }
            None if is_shared => walk.cuts.push(id),
            None => {}
        }
        Ok(())
    }

    fn floor(&mut self, walk: &Walk) -> Result<Floor, Gap> {
        let mut commits = Vec::new();
        let mut oldest = Instant::MAX;
        // A walk that has run into a root or a gap may have been misled by dates, so it goes on to the end. So does
        // one in a shallow clone, where the end is near.
        let mut trusts_dates = !self.is_shallow;
        for id in walk.own() {
            let commit = self.find(id)?;
            let parents = commit.as_ref().map_or(&[][..], |it| &it.parents);
            if !parents.iter().any(|parent| walk.is_own(*parent)) {
                commits.push(id);
            }
            trusts_dates &= !parents.is_empty();
            oldest = commit.map_or(oldest, |it| oldest.min(it.time));
        }
        Ok(Floor {
            found_own: walk.found_own,
            commits,
            oldest: trusts_dates.then_some(oldest),
        })
    }

    fn is_parent_of_all(&mut self, parent: ObjectId, children: &[ObjectId]) -> Result<bool, Gap> {
        for child in children {
            if !self
                .find(*child)?
                .is_some_and(|it| it.parents.contains(&parent))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `tip` and its ancestors, as far as the clone has them, with the first ones that it lacks.
    fn known_ancestors(&mut self, tip: ObjectId) -> Result<HashSet<ObjectId>, Gap> {
        let mut seen = HashSet::default();
        let mut pending = vec![tip];
        while let Some(id) = pending.pop() {
            if seen.insert(id)
                && let Some(commit) = self.find(id)?
            {
                pending.extend(&commit.parents);
            }
        }
        Ok(seen)
    }

    /// Sorts commits by date, newest first, but never a parent before its child.
    fn children_first(&mut self, commits: &[ObjectId]) -> Result<Vec<ObjectId>, Gap> {
        let mut children = HashMap::from_iter(commits.iter().map(|id| (*id, 0)));
        for id in commits {
            for parent in &self.commit(*id)?.parents {
                children.entry(*parent).and_modify(|count| *count += 1);
            }
        }
        let mut ready = BinaryHeap::new();
        for id in commits.iter().filter(|id| children[*id] == 0) {
            ready.push((self.commit(*id)?.time, *id));
        }
        let mut sorted = Vec::with_capacity(commits.len());
        while let Some((_, id)) = ready.pop() {
            sorted.push(id);
            for parent in &self.commit(id)?.parents {
                if let Some(count) = children.get_mut(parent) {
                    *count -= 1;
                    if *count == 0 {
                        ready.push((self.commit(*parent)?.time, *parent));
                    }
                }
            }
        }
        Ok(sorted)
    }
}
