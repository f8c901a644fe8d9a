//! What commit messages say of earlier commits: that they revert them, or that they fix them.

use foldhash::{HashMap, HashSet};

use super::{Gap, Graph};
use crate::git::{ObjectId, Paths, looks_like_id};

/// What `git revert` writes before the id of the commit that it reverts.
const REVERTS: &str = "This reverts commit ";
const FIXES: &str = "fixes:";

/// The commits that later ones have named.
#[derive(Debug, Default)]
pub struct NamedCommits {
    pub reverted: HashSet<ObjectId>,
    pub fixed: HashSet<ObjectId>,
}

impl Graph {
    /// The commits that are named by those which `tip` has and `base` does not. A commit has a say only if it changes
    /// `paths`, and has not been undone itself.
    pub fn mentions(
        &mut self,
        base: ObjectId,
        tip: ObjectId,
        paths: &Paths,
    ) -> Result<NamedCommits, Gap> {
        let mut mentions = NamedCommits::default();
        // The revert of each commit that has been reverted.
        let mut reverts = HashMap::default();
        // The newest come first, so that a revert which was itself reverted is known in time to pass over it.
        for id in self.range(&[base], &[tip])? {
            if reverts.contains_key(&id) {
                continue;
            }
            let message = self.objects.message(id)?;
            let known = |names: Vec<&str>| {
                Vec::from_iter(names.iter().filter_map(|name| self.id(name).ok()))
            };
            let reverted = known(reverted_in(&message));
            let fixed = known(fixed_in(&message));
            if reverted.is_empty() && fixed.is_empty() || !self.brings_change(id, paths)? {
                continue;
            }
            if !fixed.is_empty() && !self.has_revert(tip, id, paths)? {
                mentions.fixed.extend(fixed);
            }
            for undone in reverted {
                reverts.entry(undone).or_insert(id);
                // Reverting a merge also reverts every commit that the merge brought in.
                if let Some(commit) = self.find(undone)?
                    && let [first, _, ..] = commit.parents[..]
                {
                    for merged in self.range(&[first], &[undone])? {
                        reverts.entry(merged).or_insert(id);
                    }
                }
            }
        }
        // A squash or a cherry-pick can bring a change back without the line that `git revert` writes.
        for (id, revert) in reverts {
            let is_back = self.knows(id)
                && self.brings_change(id, paths)?
                && self.has_come_back(id, [revert, tip], paths)?;
            if !is_back {
                mentions.reverted.insert(id);
            }
        }
        Ok(mentions)
    }
}

fn reverted_in(message: &str) -> Vec<&str> {
    let rests = message.split(REVERTS).skip(1);
    rests
        .filter_map(|rest| rest.split(|c: char| !c.is_ascii_hexdigit()).next())
        .collect()
}

/// The ids on the `Fixes:` lines of a message. A squash indents the messages that it folds in, or lists them.
fn fixed_in(message: &str) -> Vec<&str> {
    let values = message.lines().filter_map(|line| {
        let (key, value) = line
            .trim_start_matches([' ', '\t', '*'])
            .split_at_checked(FIXES.len())?;
        key.eq_ignore_ascii_case(FIXES).then_some(value)
    });
    let words = values.flat_map(|value| value.split(|c: char| !c.is_ascii_alphanumeric()));
    words.filter(|word| looks_like_id(word)).collect()
}
