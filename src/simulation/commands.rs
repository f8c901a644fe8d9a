//! The commands of a simulation. Each makes the real decisions through a real workspace; only its
//! effect is a note in the [`Truth`], which is where the promises are checked.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::setup::{self, config};
use super::world::{On, world};
use crate::deploy::receipt::consume::{self, ConsumeRequest, RunRef};
use crate::error::Result;
use crate::ledger::{Consistency, Fallback, Transaction};
use crate::model::{
    Body, ClaimId, NoticeId, Reason, Receipt, RecordId, RunId, SendEvent, Status, WorkSubject,
};
use crate::queue::posts;
use crate::queue::rules::admission::Allowance;
use crate::queue::send::Sender;
use crate::time::{Clock, Instant};
use crate::workspace::Workspace;

pub(super) const CLAIM: Consistency = Consistency::Exclusive(Fallback::Stop);
/// A deploy that worked.
pub(super) struct Deploy {
    pub run: RunId,
    /// The slot in which the deploy began, by its machine's clock.
    pub slot: i64,
    pub targets: Vec<String>,
    pub receipt: Option<RecordId>,
    pub is_voided: bool,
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
    pub live: BTreeMap<String, i64>,
    /// How many times a target has gone back to an older commit.
    pub steps_back: usize,
    /// The claims of the deploys whose results the remote has.
    pub ended: BTreeSet<ClaimId>,
    pub posts: BTreeSet<String>,
    /// The key of each consumed run's consumer, if it gave one.
    pub consumed: BTreeMap<RunId, Option<String>>,
    /// When each notice was last claimed with the remote's consent, by the claimants' own clocks.
    pub claimed: BTreeMap<NoticeId, Instant>,
    /// The notices that the remote knows to be delivered.
    pub delivered: BTreeSet<NoticeId>,
    /// The notices that have reached the notifier.
    pub heard: BTreeSet<NoticeId>,
    /// The causes of trouble that checks have found, each with its incident.
    pub found: Vec<(RecordId, Reason)>,
    /// The causes that the notices have carried.
    pub told: Vec<(RecordId, Reason)>,
    /// The records whose writers were told that they are safe, with the machine that alone holds each.
    pub acknowledged: Vec<(RecordId, Option<usize>)>,
    /// Whether any check has run under a wrong clock.
    pub has_had_skew: bool,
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

pub(super) fn hour_of(instant: Instant) -> i64 {
    instant.unix() / 3600
}

pub(super) fn is_alive(on: On) -> bool {
    world(|world| world.machines[on.0].survives())
}

/// What a command achieved, if it did not fail and has not been killed since.
pub(super) fn if_alive<T>(on: On, result: Result<T>) -> Option<T> {
    let achieved = result.ok()?;
    is_alive(on).then_some(achieved)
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
    let Some(id) = if_alive(on, written) else {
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
        by: world(|world| world.rng.choice([None, Some("a"), Some("a"), Some("b")]))
            .unwrap()
            .map(String::from),
    };
    if_alive(on, consume::consume(&on.workspace(), &request))?;
    say(on, format!("consumes {run}"));
    let earlier = truth(|truth| truth.consumed.insert(run, request.by.clone()));
    assert!(
        earlier.is_none_or(|by| by.is_some() && by == request.by),
        "a run was consumed twice"
    );
    None
}

impl Truth {
    /// Whether each of `targets` has had a deploy that `counts`.
    pub(super) fn has_deployed(
        &self,
        targets: &[String],
        counts: impl Fn(&Deploy) -> bool,
    ) -> bool {
        targets.iter().all(|target| {
            self.deploys
                .iter()
                .any(|deploy| deploy.targets.contains(target) && counts(deploy))
        })
    }
}

/// Records that a claim was given up, if its command survived and could write the withdrawal.
pub(super) fn gives_up(on: On, claim: ClaimId) {
    if is_alive(on) && !world(|world| world.machines[on.0].has_been_full) {
        truth(|truth| truth.given_up.push((claim, on.0)));
    }
}

pub(super) fn is_tampered(on: On) -> bool {
    world(|world| world.machines[on.0].is_tampered)
}

/// Simulates `queue send`.
pub(super) fn send(on: On, works: bool) -> Option<Rest> {
    let workspace = on.workspace();
    let claim = ClaimId::from(fresh_name());
    fn sender<'a>(workspace: &'a Workspace, claim: &ClaimId) -> Option<Sender<'a>> {
        let (name, queue) = config().queues.first_key_value()?;
        Some(Sender {
            workspace,
            name,
            queue,
            document: setup::queue(),
            claim: claim.clone(),
            allowance: Allowance::Slot,
            target: None,
        })
    }
    let job = sender(&workspace, &claim)?;
    let frozen_until = truth(|truth| truth.frozen_until);
    let claimed = workspace.transact(CLAIM, |transaction, policy| job.claim(transaction, policy));
    if claimed.is_err() {
        gives_up(on, claim.clone());
    }
    let post = if_alive(on, claimed)?.ok()?.post;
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
