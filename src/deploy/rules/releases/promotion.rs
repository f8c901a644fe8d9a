//! Whether a commit has passed the channel that `requires` names. It must have been released there from a clean
//! worktree, and been healthy for as long as `soak` says.

use super::CommitGraph;
use crate::error::{Error, Refusal};
use crate::ledger::state::{Deployed, Deployment, Outages, PerTarget};
use crate::model::ChannelName;
use crate::time::{Instant, Span};

/// A channel that commits are promoted from.
pub struct Upstream<'a> {
    pub name: &'a ChannelName,
    pub targets: &'a [String],
    /// The channel's deployments, back to the time when the candidate's commit was made.
    pub deployments: PerTarget<Deployed>,
    pub outages: &'a Outages,
}

/// The last word on a commit on one upstream target.
enum Trial {
    Untried,
    OnlyDirty,
    Failed,
    /// The latest attempt is still going, or has left no result.
    Unfinished,
    Down,
    RolledBack,
    /// The commit has been live and healthy for `time`.
    Healthy {
        time: Span,
        is_live: bool,
    },
}

impl Upstream<'_> {
    /// The refusal to promote `commit` to `channel`, unless it has passed on every target.
    pub fn refusal(
        &self,
        channel: &str,
        commit: &str,
        soak: Span,
        graph: &dyn CommitGraph,
        now: Instant,
    ) -> Option<Error> {
        let objection = |(target, deployed): (Option<&str>, &Deployed)| {
            let place = target.map_or(self.name.to_string(), |target| {
                format!("{}/{target}", self.name)
            });
            let refused = |why| {
                Error::refused(
                    Refusal::NotPromoted,
                    format!("{channel} cannot take {commit:.10}: it {why}"),
                )
            };
            let why = match self.trial(deployed, commit, graph, now) {
                Trial::Healthy { time, .. } if time >= soak => return None,
                Trial::Healthy {
                    time,
                    is_live: true,
                } => {
                    let waiting = refused(format!(
                        "has been live on {place} for {time}, and needs {soak}"
                    ));
                    let passes_at = now + soak - time;
                    return Some(
                        Error {
                            is_wait: true,
                            ..waiting
                        }
                        .until(passes_at)
                        .hint("wait; if it cannot wait, ask a person"),
                    );
                }
                Trial::Healthy { time, .. } => {
                    format!("was live on {place} for only {time}, and needs {soak}")
                }
                Trial::Untried => format!("has not succeeded on {place}"),
                Trial::OnlyDirty => format!("has succeeded on {place} only with uncommitted edits"),
                Trial::Failed => format!("failed when it was last tried on {place}"),
                Trial::Unfinished => {
                    let waiting =
                        refused(format!("has an attempt on {place} that has no result yet"));
                    return Some(
                        Error {
                            is_wait: true,
                            ..waiting
                        }
                        .hint(format!(
                            "wait for that attempt; if it has died, deploy to {} again",
                            self.name
                        )),
                    );
                }
                Trial::Down => format!("was down on {place}"),
                Trial::RolledBack => format!("was rolled back on {place}"),
            };
            Some(refused(why).hint(format!(
                "it must pass {} first; if it cannot, ask a person",
                self.name
            )))
        };
        self.deployments
            .each(self.targets)
            .into_iter()
            .find_map(objection)
    }

    /// The releases of the first target, newest first. One that has passed is among those of every target.
    pub fn releases(&self) -> impl Iterator<Item = &Deployment> {
        self.deployments.each(self.targets)[0].1.releases().rev()
    }

    /// The newest commit that has passed on every target.
    pub fn newest_passed(&self, soak: Span, graph: &dyn CommitGraph, now: Instant) -> Option<&str> {
        let clean = self.releases().filter(|it| !it.dirty);
        clean
            .filter_map(Deployment::stands_for)
            .find(|commit| self.refusal("", commit, soak, graph, now).is_none())
    }

    fn trial(
        &self,
        deployed: &Deployed,
        commit: &str,
        graph: &dyn CommitGraph,
        now: Instant,
    ) -> Trial {
        let history = Vec::from_iter(deployed.attempts().rev());
        let mut trial = Trial::Untried;
        for (index, attempt) in history.iter().enumerate() {
            // The upstream channel need not deploy a commit that changes no file, so one with the same files stands in.
            let is_it = |other: &str| other == commit || graph.same(other, commit) == Ok(true);
            if !(attempt.commit.as_deref() == Some(commit)
                || attempt.stands_for().is_some_and(is_it))
            {
                continue;
            }
            trial = match trial {
                Trial::Untried if attempt.dirty && attempt.is_success => Trial::OnlyDirty,
                _ if attempt.dirty => trial,
                Trial::Untried if !attempt.is_success => trial,
                _ if index == deployed.history().len() => Trial::Unfinished,
                _ if !attempt.is_success => Trial::Failed,
                _ if self.deployments.is_bad(attempt) => Trial::RolledBack,
                _ => {
                    // Any later attempt, even one that failed, may have overwritten it.
                    let next = history.get(index + 1).map(|next| next.first);
                    self.after_being_live(&trial, attempt.first, next, now)
                }
            };
        }
        trial
    }

    /// The last word on a commit once it has been live `from` one time `until` another, or else until now.
    fn after_being_live(
        &self,
        before: &Trial,
        mut from: Instant,
        until: Option<Instant>,
        now: Instant,
    ) -> Trial {
        let end = until.unwrap_or(now);
        let mut earlier = match before {
            Trial::Healthy { time, .. } => *time,
            _ => Span::ZERO,
        };
        for outage in self
            .outages
            .iter()
            .filter(|it| until.is_none_or(|until| it.from < until))
        {
            match outage.until {
                Some(over) if over <= from => {}
                Some(over) if over < end || until.is_none() => {
                    earlier = Span::ZERO;
                    from = over;
                }
                _ => return Trial::Down,
            }
        }
        Trial::Healthy {
            time: earlier + (end - from),
            is_live: until.is_none(),
        }
    }
}
