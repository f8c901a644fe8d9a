//! The commands of a simulation. Each makes the real decisions through a real workspace; only its
//! effect is a note in the [`Truth`], which is where the promises are checked.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::setup::{self, GRACE, MAX_RUNS, config};
use super::world::{On, world};
use crate::error::Result;
use crate::ledger::{Consistency, Fallback, Transaction};
use crate::model::{
    Body, ClaimId, NoticeId, Override, Reason, Receipt, RecordId, Rollback, RunId, SendEvent,
    Status, Subject, Target, WorkSubject,
};
use crate::ops::queue::posts;
use crate::ops::queue::send::Sender;
use crate::ops::receipt::consume::{self, ConsumeRequest, RunRef};
use crate::ops::run::start;
use crate::ops::run::{Job, record_result};
use crate::ops::watchdog::{check, deliver};
use crate::ops::{FOR_A_VERDICT, Workspace};
use crate::policy::{Effective, Purpose};

use crate::rules::{Admission, Health, Here, channel_verdict, releases, watching};
use crate::time::{Clock, Instant, Span};

const CLAIM: Consistency = Consistency::Exclusive(Fallback::Stop);
/// A deploy that worked.
pub(super) struct Deploy {
    run: RunId,
    /// The slot in which the deploy began, by its machine's clock.
    slot: i64,
    targets: Vec<String>,
    pub receipt: Option<RecordId>,
    pub is_voided: bool,
}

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

impl Default for Course {
    /// A commit that is newer than all others.
    fn default() -> Self {
        Self::Plain(i64::from(u16::MAX))
    }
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
                let deployed = snapshot
                    .known_state()
                    .channel(&receipt.channel)
                    .deployments
                    .of(receipt.target_names().first().copied());
                releases::way_back(deployed)?.parse().ok()?
            }
        };
        (receipt.origin.commit, receipt.origin.committed_at) = (
            Some(format!("{number:040}")),
            Some(Instant::from_unix(number)),
        );
        Some(number)
    }
}

/// What has really happened, whatever any journal says.
#[derive(Default)]
pub(super) struct Truth {
    pub deploys: Vec<Deploy>,
    /// For each target, the subjects of the deploys that have failed in a row, and whether each was under the seal.
    pub failures: BTreeMap<String, Vec<(Option<WorkSubject>, bool)>>,
    /// The claims of the deploys and posts that took effect.
    pub effective: BTreeSet<ClaimId>,
    /// The claims whose makers said that nothing was done, with the machine of each.
    pub given_up: Vec<(ClaimId, usize)>,
    pub is_deploying: Option<usize>,
    /// The number of the commit that each target has.
    live: BTreeMap<String, i64>,
    /// How many times a target has gone back to an older commit.
    pub steps_back: usize,
    /// The claims of the deploys whose results the remote has.
    pub ended: BTreeSet<ClaimId>,
    pub posts: BTreeSet<String>,
    pub consumed: BTreeSet<RunId>,
    /// When each notice was last claimed with the remote's consent, by the claimants' own clocks.
    claimed: BTreeMap<NoticeId, Instant>,
    /// The notices that the remote knows to be delivered.
    pub delivered: BTreeSet<NoticeId>,
    /// The notices that have reached the notifier.
    pub heard: BTreeSet<NoticeId>,
    /// The records whose writers were told that they are safe, with the machine that alone holds each.
    pub acknowledged: Vec<(RecordId, Option<usize>)>,
    /// Whether any check has run under a wrong clock.
    has_had_skew: bool,
    /// The end of the latest freeze that the remote is known to have.
    pub frozen_until: Instant,
    pub has_tried_to_seal: bool,
    /// The horizon of the seal, once the remote has it.
    pub sealed_at: Option<Instant>,
    pub has_forgery: bool,
    names: u32,
}

thread_local! {
    static TRUTH: RefCell<Truth> = RefCell::default();
}

pub(super) fn truth<T>(change: impl FnOnce(&mut Truth) -> T) -> T {
    TRUTH.with_borrow_mut(change)
}

/// The rest of a command, which runs at some later time.
pub(super) type Rest = Box<dyn FnOnce()>;

pub(super) fn fresh_name() -> String {
    truth(|truth| {
        truth.names += 1;
        format!("n{}", truth.names)
    })
}

fn hour_of(instant: Instant) -> i64 {
    instant.unix() / 3600
}

pub(super) fn is_alive(on: On) -> bool {
    world(|world| world.machines[on.0].survives())
}

pub(super) fn say(on: On, what: String) {
    let now = on.now();
    world(|world| world.trace.push(format!("{} at {now}: {what}", on.0)));
}

/// Records a fact, and notes that it must never be lost. Returns whether the remote has it.
pub(super) fn record_fact(
    on: On,
    workspace: &Workspace,
    mut add: impl FnMut(&mut Transaction) -> Result<RecordId>,
) -> bool {
    let written = workspace.transact(Consistency::Shared, |transaction, _| add(transaction));
    let Some(id) = written.ok().filter(|_| is_alive(on)) else {
        return false;
    };
    let is_published = workspace.doubts().is_empty();
    assert!(
        !is_published || world(|world| world.hub.published.contains(&id.to_string())),
        "a record is missing from the remote, with no warning"
    );
    truth(|truth| {
        truth
            .acknowledged
            .push((id, (!is_published).then_some(on.0)))
    });
    is_published
}

/// Simulates `receipt write`, for one of a few runs that consumers want.
pub(super) fn write(on: On, run: RunId) -> Option<Rest> {
    let receipt = Receipt {
        channel: "tickets".into(),
        run,
        status: Status::Success,
        ..Receipt::default()
    };
    record_fact(on, &on.workspace(), |transaction| {
        Ok(transaction.add(Body::Receipt(receipt.clone()))?.record.id)
    });
    None
}

/// Simulates `receipt consume`.
pub(super) fn consume(on: On, run: RunId) -> Option<Rest> {
    let request = ConsumeRequest {
        which: RunRef {
            run: run.clone(),
            channel: None,
        },
        version: None,
        by: None,
    };
    consume::consume(&on.workspace(), &request)
        .ok()
        .filter(|_| is_alive(on))?;
    say(on, format!("consumes {run}"));
    assert!(
        truth(|truth| truth.consumed.insert(run)),
        "a run was consumed twice"
    );
    None
}

/// Simulates `run --run ID`, or without an id `run --if-due`.
pub(super) fn deploy(on: On, run: Option<RunId>, scope: Scope, works: bool) -> Option<Rest> {
    let (known_run, claim) = (run.is_some(), ClaimId::from(fresh_name()));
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
    let job = Job::simulated(
        workspace
            .config(Purpose::Effect)
            .ok()?
            .channel(&receipt.channel),
        receipt,
        known_run,
    );
    let here = Here {
        is_shared: true,
        ..Here::default()
    };
    let (frozen_until, is_sealed) = truth(|truth| (truth.frozen_until, truth.sealed_at.is_some()));
    let started = match workspace.transact(CLAIM, |transaction, policy| {
        start::decide(&workspace, transaction, policy, &job, &here)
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
    let (run, slot, subject) = (
        job.receipt.run.clone(),
        hour_of(started.began),
        &job.receipt.work.subject,
    );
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
            match works {
                true => failures.clear(),
                false => failures.push((subject.clone(), is_sealed)),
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
            let id = record_result(&workspace, transaction, &job, &result)?
                .0
                .record
                .id;
            index
                .into_iter()
                .for_each(|index| truth(|truth| truth.deploys[index].receipt = Some(id)));
            Ok(id)
        });
        truth(|truth| {
            truth
                .ended
                .extend(result.origin.claim.filter(|_| is_published))
        });
    }))
}

impl Truth {
    /// Whether each of `targets` has had a deploy that `counts`.
    fn has_deployed(&self, targets: &[String], counts: impl Fn(&Deploy) -> bool) -> bool {
        targets.iter().all(|target| {
            self.deploys
                .iter()
                .any(|deploy| deploy.targets.contains(target) && counts(deploy))
        })
    }
}

/// Records that a claim was given up, if its command survived and could write the withdrawal.
fn gives_up(on: On, claim: ClaimId) {
    if is_alive(on) && !world(|world| world.machines[on.0].has_been_full) {
        truth(|truth| truth.given_up.push((claim, on.0)));
    }
}

fn is_tampered(on: On) -> bool {
    world(|world| world.machines[on.0].is_tampered)
}

/// Simulates `queue send`.
pub(super) fn send(on: On, works: bool) -> Option<Rest> {
    let (workspace, claim) = (on.workspace(), ClaimId::from(fresh_name()));
    fn sender<'a>(workspace: &'a Workspace, claim: &ClaimId) -> Option<Sender<'a>> {
        let (name, queue) = config().queues.first_key_value()?;
        Some(Sender {
            workspace,
            name,
            queue,
            document: setup::queue(),
            claim: claim.clone(),
            force: false,
            target: None,
        })
    }
    let (job, frozen_until) = (
        sender(&workspace, &claim)?,
        truth(|truth| truth.frozen_until),
    );
    let claimed = workspace.transact(CLAIM, |transaction, policy| job.claim(transaction, policy));
    if claimed.is_err() {
        gives_up(on, claim.clone());
    }
    let post = claimed.ok().filter(|_| is_alive(on))?.ok()?.post;
    assert!(post.at >= frozen_until, "a post went out in a freeze");
    assert!(
        !is_tampered(on),
        "a post went out under a config that had left its seal"
    );
    say(on, format!("posts {}; it works: {works}", post.key.id));
    if works {
        assert!(
            truth(|truth| truth.posts.insert(post.key.id.clone())),
            "a row was posted twice"
        );
        truth(|truth| truth.effective.insert(claim.clone()));
    }
    Some(Box::new(move || {
        let blank = Receipt {
            channel: "posts".into(),
            run: fresh_name().into(),
            ..Receipt::default()
        };
        if works {
            record_fact(on, &workspace, |transaction| {
                posts::record(transaction, &blank, &post)
            });
        } else {
            let failed = SendEvent::Failed {
                message: String::new(),
                deferred: false,
            };
            let _ = workspace.transact(Consistency::Shared, |transaction, _| {
                sender(&workspace, &claim)
                    .unwrap()
                    .add(transaction, failed.clone())
            });
        }
    }))
}

/// The first half of `watchdog check`: the verdict, if there is one that is free of doubt.
pub(super) fn judge(on: On, workspace: &Workspace) -> Option<Option<Health>> {
    let (name, sealed) = config().channels.first_key_value()?;
    let (mut has_excuse, mut earlier) = (false, None);
    let is_lenient = world(|world| world.machines[on.0].is_lenient);
    let checked = workspace.transact(FOR_A_VERDICT, |transaction, policy| {
        let channel = &policy.rules().channels[name];
        // A freeze excuses slots, and a clone that has not fetched the seal believes a forgery and its own config.
        let (state, slot) = (
            transaction.state()?,
            Instant::from_unix(hour_of(transaction.now - GRACE) * 3600),
        );
        let is_frozen = [slot, slot + GRACE]
            .into_iter()
            .any(|at| state.freezes.excusing(name, channel.kind, at).is_some());
        let subject = Subject::Channel(name.clone());
        earlier = state.incidents.get(&subject).cloned();
        has_excuse = is_frozen
            || state.pause_at(&subject, slot + GRACE).is_some()
            || state.pause_at(&subject, transaction.now).is_some()
            || is_lenient && !policy.is_sealed
            || !policy.is_sealed && (is_tampered(on) || truth(|truth| truth.has_forgery));
        let verdict = channel_verdict::judge(
            name,
            channel,
            transaction.state()?,
            &channel_verdict::Observations::default(),
            transaction.now,
        );
        let verdict = watching::conclude(
            verdict,
            policy.rules(),
            transaction.state()?,
            transaction.now,
        );
        check::apply(transaction, policy.rules(), vec![verdict], true)
    });
    let checked = checked.ok().filter(|_| is_alive(on))?;
    say(on, format!("judges {}", checked.status));
    assert!(
        checked.status == Health::Ok || checked.checks[0].incident.is_some(),
        "trouble has no incident"
    );
    if let Some(missed) = earlier
        .filter(|it| checked.resolved.contains(&it.id) && it.reasons.contains(&Reason::Missed))
    {
        let has_evidence =
            truth(|truth| truth.has_forgery || Some(truth.deploys.len() as u64) > missed.successes);
        assert!(has_evidence, "a recovery was announced with no deploy");
    }
    let due = hour_of(checked.checked_at - GRACE);
    let is_covered =
        truth(|truth| truth.has_deployed(&sealed.targets, |deploy| deploy.slot >= due));
    assert!(
        checked.status != Health::Ok || is_covered || has_excuse,
        "a verdict was ok although the slot had no deploy"
    );
    Some(workspace.doubts().is_empty().then_some(checked.status))
}

/// Simulates `watchdog check` with one notice, which arrives only if the notifier `works`.
pub(super) fn check(on: On, works: bool) -> Option<Rest> {
    let (workspace, recipient) = (on.workspace(), deliver::recipients(config()).next()?);
    let is_skewed = world(|world| world.machines[on.0].skew != Default::default());
    truth(|truth| truth.has_had_skew |= is_skewed);
    judge(on, &workspace)?;
    let claim = |transaction: &mut Transaction, _: &Effective| {
        let notice = deliver::claim(transaction, &recipient)?.pop();
        Ok(notice.map(|notice| (notice, transaction.now, transaction.is_offline())))
    };
    let delivered_before = truth(|truth| truth.delivered.clone());
    let claimed = workspace.transact(Consistency::Exclusive(Fallback::Always), claim);
    let (notice, now, is_offline) = claimed.ok().filter(|_| is_alive(on))??;
    say(
        on,
        format!("sends notice {:.8}; offline: {is_offline}", &*notice.id),
    );
    // A notice may repeat without the remote, after its sender has had its time, or if clocks disagree.
    if !is_offline {
        assert!(
            !delivered_before.contains(&notice.id),
            "a delivered notice was sent again"
        );
        let earlier = truth(|truth| truth.claimed.insert(notice.id.clone(), now));
        let is_apart = |at: &Instant| (now - *at).max(*at - now) >= Span::minutes(1);
        assert!(
            earlier.iter().all(is_apart) || truth(|truth| truth.has_had_skew),
            "two clones sent one notice at once"
        );
    }
    truth(|truth| truth.heard.extend(works.then(|| notice.id.clone())));
    Some(Box::new(move || {
        let result = works.then_some(None).ok_or("it is dead".to_owned().into());
        let recorded = workspace.transact(Consistency::Shared, |transaction, _| {
            deliver::record(
                transaction,
                recipient.name,
                std::slice::from_ref(&notice),
                &result,
            )
        });
        if works && recorded.is_ok() && workspace.doubts().is_empty() {
            truth(|truth| truth.delivered.insert(notice.id));
        }
    }))
}
