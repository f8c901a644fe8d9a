//! A value that is kept for each of a channel's targets.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Outcome;

/// One value for each target. A record that names no target is about all of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PerTarget<T> {
    /// The value of every target that no record has named. A target starts with a copy of this value when it is first
    /// named.
    rest: T,
    named: BTreeMap<String, T>,
}

impl<T: Clone> PerTarget<T> {
    /// Applies `change` to the values of `targets`, or to every value if `targets` is empty.
    pub(super) fn update(&mut self, targets: &BTreeSet<&str>, mut change: impl FnMut(&mut T)) {
        if targets.is_empty() {
            self.values_mut().for_each(&mut change);
        }
        for target in targets {
            if !self.named.contains_key(*target) {
                self.named.insert((*target).into(), self.rest.clone());
            }
            self.named.get_mut(*target).map(&mut change);
        }
    }

    /// Applies `change` to the value of the targets that no record has named.
    pub(super) fn update_unnamed(&mut self, change: impl FnOnce(&mut T)) {
        change(&mut self.rest);
    }

    /// Applies `change` to the values that `outcome` is the last word on.
    pub fn apply(&mut self, outcome: &Outcome, mut change: impl FnMut(&mut T)) {
        let targets = outcome.targets();
        self.update(&targets, &mut change);
        // A run for the whole channel has succeeded as a whole, although its steps named targets.
        if outcome.is_of_whole && outcome.is_success() && !targets.is_empty() {
            change(&mut self.rest);
        }
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.named.values().chain([&self.rest])
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.named.values_mut().chain([&mut self.rest])
    }

    /// The targets that any record has named.
    pub fn targets(&self) -> impl Iterator<Item = &String> {
        self.named.keys()
    }

    /// The value of a target or, for `None`, of the channel as a whole.
    pub fn of(&self, target: Option<&str>) -> &T {
        target
            .and_then(|target| self.named.get(target))
            .unwrap_or(&self.rest)
    }

    /// The value of each of `targets`. If `targets` is empty, the values of every named target and of the whole
    /// channel.
    pub fn among<'a>(&'a self, targets: &'a [String]) -> Vec<(Option<&'a str>, &'a T)> {
        let names: Vec<_> = match targets {
            [] => self
                .named
                .keys()
                .map(|name| Some(&**name))
                .chain([None])
                .collect(),
            _ => targets.iter().map(|name| Some(&**name)).collect(),
        };
        names
            .into_iter()
            .map(|name| (name, self.of(name)))
            .collect()
    }
}
