//! All the violations in one version of a queue, and which of them block a commit.

use std::collections::BTreeMap;

use crate::config::Queue;
use crate::queue::rules::checks::rules;
use crate::queue::rules::checks::violation::{Breach, Rule, Violation};
use crate::queue::{Document, LoadedQueue, Sent, Unreadable};
use crate::time::Instant;

/// All the violations in one version of a queue.
pub struct Judgement {
    loaded: LoadedQueue,
    breaches: Vec<Breach>,
    /// The violation to report if the whole file is unreadable.
    of_file: Option<Violation>,
}

impl Judgement {
    /// Checks a version of a queue at the time `at`. Every breach of a blocking rule starts out as
    /// blocking. `sent_from` returns the posts already made from a version's rows, and `exists` tells
    /// whether a file exists at a path.
    pub fn of(
        version: Result<Document, Unreadable>,
        queue: &Queue,
        at: Instant,
        sent_from: &dyn Fn(&Document) -> Vec<Sent>,
        exists: &mut dyn FnMut(&str) -> bool,
    ) -> Self {
        let of_file = version
            .as_ref()
            .err()
            .map(|unreadable| Violation::of_file(unreadable, queue));
        let posts = version.as_ref().map(sent_from).unwrap_or_default();
        let mut judgement = Self {
            loaded: LoadedQueue::new(queue, version.unwrap_or_default(), posts, None, at),
            breaches: Vec::new(),
            of_file,
        };
        judgement.breaches = [
            rules::missing_media(judgement.loaded.state(queue), exists),
            rules::check(judgement.loaded.state(queue)),
        ]
        .concat();
        judgement
    }

    /// Marks as non-blocking every violation that the change from `old` did not introduce.
    pub fn forgive(&mut self, old: &Result<Document, Unreadable>, queue: &Queue) {
        match (old, &mut self.of_file) {
            (Err(_), Some(violation)) => violation.blocking = false,
            (Ok(_), Some(_)) | (Err(_), None) => {}
            (Ok(old), None)
                if rules::only_records_sending(old, &self.loaded.document, self.loaded.now) =>
            {
                for breach in &mut self.breaches {
                    breach.blocking = false;
                }
            }
            (Ok(old), None) => {
                let base = self.loaded.state(queue).with(old);
                rules::forgive_old(&mut self.breaches, &self.loaded.document, base);
            }
        }
    }

    /// Each rule that is broken in a blocking way, or else in a non-blocking way, with the number of its breaches and the
    /// first `most` of them.
    pub fn by_rule(
        &self,
        queue: &Queue,
        blocking: bool,
        most: usize,
    ) -> Vec<(usize, Vec<Violation>)> {
        let mut rules = BTreeMap::<Rule, (usize, Vec<Violation>)>::new();
        for breach in self
            .breaches
            .iter()
            .filter(|breach| breach.blocking == blocking)
        {
            let (count, first) = rules.entry(breach.rule).or_default();
            *count += 1;
            if first.len() < most {
                first.push(breach.explain(self.loaded.state(queue)));
            }
        }
        let of_file = self
            .of_file
            .iter()
            .filter(|violation| violation.blocking == blocking);
        rules
            .into_values()
            .chain(of_file.map(|violation| (1, vec![violation.clone()])))
            .collect()
    }

    /// The number of blocking violations, or of non-blocking ones if `blocking` is false.
    pub fn count(&self, blocking: bool) -> usize {
        let all = self
            .breaches
            .iter()
            .map(|breach| breach.blocking)
            .chain(self.of_file.iter().map(|violation| violation.blocking));
        all.filter(|blocks| *blocks == blocking).count()
    }

    /// The blocking violations, or the non-blocking ones if `blocking` is false. Messages are formatted lazily.
    pub fn violations<'a>(
        &'a self,
        queue: &'a Queue,
        blocking: bool,
    ) -> impl Iterator<Item = Violation> {
        let breaches = self
            .breaches
            .iter()
            .filter(move |breach| breach.blocking == blocking);
        breaches
            .map(|breach| breach.explain(self.loaded.state(queue)))
            .chain(
                self.of_file
                    .clone()
                    .filter(|violation| violation.blocking == blocking),
            )
    }
}
