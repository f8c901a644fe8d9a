//! Which commit each of a channel's targets was last given.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::PerTarget;
use crate::time::Instant;

/// Enough to find the commit to roll back to, even behind successes that name none.
const MOST_SPELLS: usize = 4;

/// What has been deployed to one target.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Deployed {
    /// The latest ones, oldest first.
    spells: Vec<Spell>,
    /// When an attempt last ended without success, unless a success has followed.
    pub failed_at: Option<Instant>,
}

/// A stretch of successes in a row that were all of one commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spell {
    pub commit: Option<String>,
    pub first: Instant,
    pub last: Instant,
}

impl PerTarget<Deployed> {
    /// Takes in a result for `targets`, or for all if there are none. `Ok` holds a success's commit.
    pub(super) fn add(
        &mut self,
        targets: &BTreeSet<&str>,
        at: Instant,
        result: Result<Option<&str>, ()>,
    ) {
        let apply = |deployed: &mut Deployed| match result {
            Ok(commit) => deployed.succeed(commit, at),
            Err(()) if deployed.current().is_some_and(|spell| spell.last > at) => {}
            Err(()) => deployed.failed_at = deployed.failed_at.max(Some(at)),
        };
        self.update(targets, apply);
    }
}

impl Deployed {
    /// A success may be back-dated, and so belong between two others.
    fn succeed(&mut self, commit: Option<&str>, at: Instant) {
        self.failed_at.take_if(|failed| *failed <= at);
        let place = self.spells.partition_point(|spell| spell.first <= at);
        let is_same = |spell: &&mut Spell| spell.commit.as_deref() == commit;
        let (earlier, later) = self.spells.split_at_mut(place);
        if let Some(spell) = earlier.last_mut().filter(is_same) {
            spell.last = spell.last.max(at);
        } else if let Some(cut) = earlier.last_mut().filter(|spell| spell.last > at) {
            let rest = Spell {
                first: cut.last,
                ..cut.clone()
            };
            cut.last = cut.first;
            self.spells.splice(
                place..place,
                [
                    Spell {
                        commit: commit.map(String::from),
                        first: at,
                        last: at,
                    },
                    rest,
                ],
            );
        } else if let Some(spell) = later.first_mut().filter(is_same) {
            spell.first = at;
        } else {
            self.spells.insert(
                place,
                Spell {
                    commit: commit.map(String::from),
                    first: at,
                    last: at,
                },
            );
        }
        self.spells
            .drain(..self.spells.len().saturating_sub(MOST_SPELLS));
    }

    /// The commit that is live, and since when.
    pub fn current(&self) -> Option<&Spell> {
        self.spells.last()
    }

    /// The different commit that was live before it.
    pub fn previous(&self) -> Option<&str> {
        let current = self.current()?.commit.as_deref();
        self.spells
            .iter()
            .rev()
            .filter_map(|spell| spell.commit.as_deref())
            .find(|commit| Some(*commit) != current)
    }
}
