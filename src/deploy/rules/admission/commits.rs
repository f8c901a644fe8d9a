//! The rows of the admission rule that are about which commit is deployed.

use super::Case;
use crate::deploy::rules::releases::{self, Movement};
use crate::error::{Error, Refusal};
use crate::ledger::state::{Deployed, PerTarget};
use crate::model::{ChannelName, Rollback};
use crate::sys::text::{count, join};
use crate::time::{Instant, Span};

/// The most changed files that a refusal names.
const MOST_FILES: usize = 20;

/// The facts about the worktree or the commit that the channel's guards check.
#[derive(Debug, Default)]
pub struct Checkout {
    /// How the commit falls outside the channel's `branches`, if it does.
    pub off_branch: Option<String>,
    /// The tracked files that differ from HEAD.
    pub changed: Vec<String>,
}

/// The channel that `requires` names.
pub struct Upstream<'a> {
    pub name: &'a ChannelName,
    pub targets: &'a [String],
    /// The upstream channel's deployments, back to the time when the candidate's commit was made.
    pub deployments: PerTarget<Deployed>,
}

impl Case<'_> {
    fn commit(&self) -> Option<&str> {
        self.candidate
            .receipt
            .origin
            .commit
            .as_deref()
            .filter(|_| !self.channel.is_job())
    }

    fn deployed(&self) -> impl Iterator<Item = &Deployed> {
        self.state
            .deployments
            .each(self.candidate.targets)
            .into_iter()
            .map(|(_, deployed)| deployed)
    }

    fn movements(&self) -> &[(String, Movement)] {
        self.movements.get_or_init(|| {
            let (candidate, origin) = (self.candidate, &self.candidate.receipt.origin);
            if self.commit().is_none() || self.is_rollback() {
                return Vec::new();
            }
            let all = releases::movements(origin, candidate.targets, self.state, candidate.graph);
            all.into_iter()
                .map(|(live, movement)| (live.into(), movement))
                .collect()
        })
    }

    /// The warnings for an attempt that starts although it is not clearly a step forward.
    pub(super) fn warnings(&self) -> Vec<Error> {
        let commit = self.commit().unwrap_or_default();
        let of_paths = self.paths_doubt.take().map(|why| {
            Error::new(format!(
                "{} is taken to have changed, since {why}",
                self.name()
            ))
        });
        let hold = self
            .deployed()
            .find_map(|deployed| deployed.hold())
            .map(|(_, bad)| bad)
            .filter(|bad| !self.is_rollback() && *bad != commit);
        let of_hold = hold.map(|hold| {
            Error::new(format!(
                "{:.10} was rolled back, and this deploy of {commit:.10} is taken to be its fix",
                hold
            ))
        });
        self.movements()
            .iter()
            .filter_map(|(live, movement)| movement.warning(commit, live))
            .chain(of_hold)
            .chain(of_paths)
            .collect()
    }

    /// The reason why `--if-changed` has nothing to deploy, if so. A target whose last attempt failed has unknown
    /// contents, and so counts as changed.
    pub(super) fn is_unchanged(&self) -> Option<String> {
        let commit = self.commit().filter(|_| self.candidate.if_changed)?;
        let is_same = |live: &str| {
            let differs = || {
                self.candidate
                    .graph
                    .differ(live, commit, &self.channel.paths)
            };
            live == commit || differs().map_err(|why| self.paths_doubt.set(Some(why))) == Ok(false)
        };
        let mut deployed = self.deployed();
        deployed
            .all(|it| !it.is_uncertain() && it.commit().is_some_and(is_same))
            .then(|| format!("{} has no change to deploy", self.name()))
    }

    pub(super) fn wrong_branch(&self) -> Option<Error> {
        let why = self.candidate.checkout.off_branch.as_ref()?;
        let message = format!(
            "{} deploys only from {}, and {why}",
            self.name(),
            join(&self.channel.branches, ", ")
        );
        Some(
            Error::refused(Refusal::WrongBranch, message)
                .hint("get the change reviewed and merged; if it cannot wait, ask a person"),
        )
    }

    pub(super) fn dirty(&self) -> Option<Error> {
        let changed = &self.candidate.checkout.changed;
        let more = (changed.len() > MOST_FILES)
            .then(|| format!("and {} more", changed.len() - MOST_FILES));
        (self.channel.require_clean && !changed.is_empty()).then(|| {
            Error::refused(
                Refusal::Dirty,
                format!(
                    "{} deploys only what is committed, and these files differ",
                    self.name()
                ),
            )
            .details(changed.iter().take(MOST_FILES).cloned().chain(more))
            .hint("commit them if they are yours; otherwise ask a person")
        })
    }

    /// Refuses a rollback whose commit is no longer the right one. A rollback picks its commit before it claims the
    /// channel, and another run may have deployed in between.
    pub(super) fn overtaken(&self) -> Option<Error> {
        let is_planned = matches!(
            self.candidate.receipt.work.rollback,
            Some(Rollback::Previous | Rollback::Auto)
        );
        (is_planned
            && self
                .deployed()
                .any(|deployed| releases::way_back(deployed) != self.commit()))
        .then(|| {
            Error::refused(
                Refusal::Running,
                format!(
                    "another run has just changed what is live on {}",
                    self.name()
                ),
            )
            .hint("look at `kittyclaw live` before you roll back")
        })
    }

    pub(super) fn rolled_back(&self) -> Option<Error> {
        let (commit, candidate) = (self.commit()?, self.candidate);
        if self.deployed().any(|deployed| deployed.is_bad(commit)) {
            let message = format!(
                "{commit:.10} was rolled back on {}, so it is not deployed again",
                self.name()
            );
            return Some(
                Error::refused(Refusal::RolledBack, message)
                    .hint("it needs a commit that fixes it; if it was sound, ask a person"),
            );
        }
        let message = releases::rollback_news(self.channel, candidate.targets, self.state)
            .filter(|_| candidate.if_due || candidate.if_changed)?;
        let message = format!("on {}, {message}", self.name());
        Some(
            Error::refused(Refusal::RolledBack, message)
                .hint("ask a person to deploy the fix by hand"),
        )
    }

    pub(super) fn outdated(&self) -> Option<Error> {
        let (live, movement) = self
            .movements()
            .iter()
            .find(|(_, movement)| movement.is_backward)?;
        let undone = if movement.leaving.is_empty() {
            String::new()
        } else {
            format!(
                ", and would undo {}",
                count(movement.leaving.len(), "commit")
            )
        };
        let message = format!(
            "{:.10} is older than {live:.10}, which is live on {}{undone}",
            self.commit()?,
            self.name()
        );
        Some(
            Error::refused(Refusal::Outdated, message)
                .details(movement.details())
                .hint("deploy a commit that has those changes, as after `git pull`; to go back on purpose, ask a person"),
        )
    }

    pub(super) fn not_promoted(&self) -> Option<Error> {
        let Upstream {
            name,
            targets,
            deployments,
        } = self.candidate.upstream.as_ref()?;
        let (commit, soak) = (
            self.commit().unwrap_or_default(),
            self.channel.soak.unwrap_or_default(),
        );
        let objection = |(target, deployed): (Option<&str>, &Deployed)| {
            let place = target.map_or(name.to_string(), |target| format!("{name}/{target}"));
            // The upstream channel does not deploy a commit that leaves `paths` unchanged, so an earlier commit with
            // the same contents in those paths counts instead.
            let has_same_paths = |other: &str| {
                !self.channel.paths.is_empty()
                    && self
                        .candidate
                        .graph
                        .differ(other, commit, &self.channel.paths)
                        == Ok(false)
            };
            let is_same =
                |other: &str| other == commit || !deployed.is_bad(other) && has_same_paths(other);
            let (why, is_waiting) = match time_live(deployed, &is_same, self.now) {
                _ if deployed.is_bad(commit) => (format!("was rolled back on {place}"), false),
                None => (format!("has not succeeded on {place}"), false),
                Some(span) if span >= soak => return None,
                Some(span)
                    if deployed.commit().is_some_and(is_same) && deployed.failure().is_none() =>
                {
                    (
                        format!("has been live on {place} for {span}, and needs {soak}"),
                        true,
                    )
                }
                Some(span) => (
                    format!("was live on {place} for only {span}, and needs {soak}"),
                    false,
                ),
            };
            let error = Error::refused(
                Refusal::NotPromoted,
                format!("{} cannot take {commit:.10}: it {why}", self.name()),
            );
            Some(match is_waiting {
                true => Error {
                    is_wait: true,
                    ..error
                }
                .hint("wait; if it cannot wait, ask a person"),
                false => error.hint(format!(
                    "it must pass {name} first; if it cannot, ask a person"
                )),
            })
        };
        deployments.each(targets).into_iter().find_map(objection)
    }
}

/// The total time for which the commits that `counts` accepts have been live on a target; `None` if none ever was. A
/// failed deploy of another commit ends the live time.
fn time_live(deployed: &Deployed, counts: &dyn Fn(&str) -> bool, now: Instant) -> Option<Span> {
    let periods = Vec::from_iter(deployed.releases());
    let overwritten = deployed.failure().filter(|failure| {
        failure
            .commit
            .as_deref()
            .is_some_and(|commit| !counts(commit))
    });
    let ends = periods
        .iter()
        .skip(1)
        .map(|next| next.first)
        .chain([overwritten.map_or(now, |failure| failure.last)]);
    let own = periods
        .iter()
        .zip(ends)
        .filter(|(period, _)| period.commit.as_deref().is_some_and(counts));
    own.map(|(period, end)| end - period.first)
        .reduce(|sum, span| sum + span)
}
