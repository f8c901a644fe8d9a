//! Deploys in a simulation, and the promises that each must keep.

use super::commands::{
    CLAIM, Deploy, Rest, fresh_name, gives_up, hour_of, is_alive, is_tampered, record_fact, say,
    truth,
};
use super::setup::MAX_RUNS;
use super::world::{HISTORY, NEWEST_COMMIT, On};
use crate::config::Channel;
use crate::deploy::graph::ChannelGraph;
use crate::deploy::receipt::WorkRequest;
use crate::deploy::rules::{Admission, LocalRuns, releases};
use crate::deploy::run::{Job, RunRequest, record_result, start};
use crate::ledger::Consistency;
use crate::ledger::policy::Purpose;
use crate::model::{ClaimId, Override, Receipt, Rollback, RunId, Status, Target, WorkSubject};
use crate::time::Instant;
use crate::workspace::Workspace;

/// The target, subject and commit of a run.
#[derive(Default)]
pub(super) struct Scope {
    pub target: Option<&'static str>,
    pub subject: Option<&'static str>,
    pub course: Course,
}

/// Which commit a run deploys. The history is one line, in which a commit's number is also its time.
#[derive(Clone, Copy)]
pub(super) enum Course {
    Plain(i64),
    /// A deploy of the given commit with `--override outdated`.
    Overriding(i64),
    Rollback,
}

impl Course {
    /// Fills in the commit, and returns its number; `None` if there is nothing to roll back to.
    fn describe(self, workspace: &Workspace, receipt: &mut Receipt) -> Option<i64> {
        let number = match self {
            Self::Plain(number) => number,
            Self::Overriding(number) => {
                receipt.work.overrides.push(Override::Outdated);
                number
            }
            Self::Rollback => {
                receipt.work.rollback = Some(Rollback::Previous);
                let snapshot = workspace.read(Consistency::Local).ok()?;
                let all = &snapshot.known_state().channel(&receipt.channel).deployments;
                let graph =
                    ChannelGraph::new(workspace.commits().offline(), &Channel::unscheduled());
                let target = receipt.target_names().first().copied();
                let commit = releases::way_back::way_back(all, target, &graph).ok()??;
                let commit: crate::git::ObjectId = commit.parse().ok()?;
                HISTORY.with(|history| history.iter().position(|id| *id == commit))? as i64
            }
        };
        receipt.origin.commit = Some(HISTORY.with(|history| history[number as usize].to_string()));
        receipt.origin.committed_at = Some(Instant::from_unix(number));
        Some(number)
    }
}

impl Default for Course {
    /// A commit that is newer than all others, and mends them.
    fn default() -> Self {
        Self::Plain(NEWEST_COMMIT)
    }
}

/// Simulates `run --run ID`, or without an id `run --if-due`.
pub(super) fn deploy(on: On, run: Option<RunId>, scope: Scope, works: bool) -> Option<Rest> {
    let known_run = run.is_some();
    let claim = ClaimId::from(fresh_name());
    let mut receipt = Receipt {
        channel: "site".into(),
        run: run.unwrap_or_else(|| fresh_name().into()),
        ..Receipt::default()
    };
    receipt.origin.claim = Some(claim.clone());
    receipt.work.targets.extend(scope.target.map(|name| Target {
        name: name.into(),
        url: None,
    }));
    receipt.work.subject = scope.subject.map(WorkSubject::from);
    let workspace = on.workspace();
    let commit = scope.course.describe(&workspace, &mut receipt)?;
    let request = RunRequest {
        work: WorkRequest {
            run: known_run.then(|| receipt.run.clone()),
            targets: receipt.work.targets.clone(),
            subject: receipt.work.subject.clone(),
            ..WorkRequest::default()
        },
        if_due: !known_run,
        ..RunRequest::default()
    };
    let mut job = Job::simulated(
        workspace
            .config(Purpose::Effect)
            .ok()?
            .channel(&receipt.channel),
        receipt,
        request,
    );
    let here = LocalRuns {
        is_shared: true,
        ..LocalRuns::default()
    };
    let (frozen_until, is_sealed) = truth(|truth| (truth.frozen_until, truth.sealed_at.is_some()));
    let started = match workspace.transact(CLAIM, |transaction, policy| {
        start::decide(
            workspace.commits().offline(),
            transaction,
            policy,
            &mut job,
            &here,
        )
    }) {
        Ok((Admission::Start(started), _)) if is_alive(on) => started,
        Ok((Admission::Refused(error, _), _)) | Err(error) => {
            gives_up(on, claim);
            say(on, format!("does not deploy: {error}"));
            return None;
        }
        Ok(_) => return None,
    };

    assert!(started.began >= frozen_until, "a deploy began in a freeze");
    assert!(
        !is_tampered(on),
        "a deploy began under a config that had left its seal"
    );
    let run = job.receipt.run.clone();
    let slot = hour_of(started.began);
    let subject = &job.receipt.work.subject;
    say(
        on,
        format!(
            "deploys {run} to {:?} on {subject:?}; it works: {works}",
            job.targets
        ),
    );
    let index = truth(|truth| {
        assert_eq!(
            truth.is_deploying.replace(on.0),
            None,
            "two deploys ran at once"
        );
        let is_same =
            |it: &Deploy| !it.is_voided && (it.run == run || !known_run && it.slot == slot);
        assert!(
            !truth.has_deployed(&job.targets, is_same),
            "one run or slot was deployed twice"
        );
        // A void or a forgery makes the journal say something else than what is live.
        let is_misled = truth.has_forgery || truth.deploys.iter().any(|deploy| deploy.is_voided);
        for target in &job.targets {
            let is_backward = truth.live.get(target).is_some_and(|live| commit < *live);
            assert!(
                !is_backward || is_misled || !matches!(scope.course, Course::Plain(_)),
                "a target went backwards by accident"
            );
            if works {
                truth.live.insert(target.clone(), commit);
                truth.steps_back += usize::from(is_backward);
            }
            if matches!(scope.course, Course::Rollback) {
                continue;
            }
            let failures = truth.failures.entry(target.clone()).or_default();
            let count = |counts: &dyn Fn(&(_, bool)) -> bool| {
                failures.iter().filter(|it| counts(it)).count() as u32
            };
            assert!(
                count(&|it| it.0 == *subject) < MAX_RUNS && count(&|it| it.1) < MAX_RUNS,
                "a target went past its cap"
            );
            if works {
                failures.clear();
            } else {
                failures.push((subject.clone(), is_sealed));
            }
        }
        if works {
            truth.deploys.push(Deploy {
                run,
                slot,
                targets: job.targets.clone(),
                receipt: None,
                is_voided: false,
            });
            truth.effective.insert(claim);
        }
        works.then(|| truth.deploys.len() - 1)
    });
    Some(Box::new(move || {
        truth(|truth| truth.is_deploying = None);
        let mut result = Receipt {
            status: if works {
                Status::Success
            } else {
                Status::Failure
            },
            ..started.receipt
        };
        result.timing.started_at = Some(started.began);
        let is_published = record_fact(on, &workspace, |transaction| {
            let id = record_result(workspace.commits().offline(), transaction, &job, &result)?
                .0
                .record
                .id;
            if let Some(index) = index {
                truth(|truth| truth.deploys[index].receipt = Some(id));
            }
            Ok(id)
        });
        if is_published {
            truth(|truth| truth.ended.extend(result.origin.claim));
        }
    }))
}
