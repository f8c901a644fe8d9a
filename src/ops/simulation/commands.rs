//! The commands of a simulation. Each makes the real decisions through the real ledger; only its
//! effect is a note in the [`Truth`], which is where the promises are checked.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::world::{On, world};
use crate::config::Config;
use crate::error::Result;
use crate::ledger::{Consistency, Fallback, Ledger, Transaction};
use crate::model::{Body, ClaimId, NoticeId, Receipt, RecordId, RunId, SendEvent, Status};
use crate::ops::FOR_A_VERDICT;
use crate::ops::queue::posts::{self, Jobs};
use crate::ops::queue::send::Sender;
use crate::ops::receipt::consume::{self, ConsumeRequest, RunRef};
use crate::ops::run::start::{self, Begun};
use crate::ops::run::{Job, record_result};
use crate::ops::watchdog::{check, deliver};
use crate::queue::Document;
use crate::rules::{Health, Here, channel_verdict};
use crate::time::{Clock, Instant, Span};

const CLAIM: Consistency = Consistency::Exclusive(Fallback::Stop);
const GRACE: Span = Span::minutes(20);

thread_local! {
    static SETUP: &'static (Config, Document) = Box::leak(Box::new(set_up()));
}

/// No clone ever gets another's change to the queue, so only the journal keeps a row from going twice.
fn set_up() -> (Config, Document) {
    let text = r#"
        channel.site = { schedule = "@hourly", grace = "20m", timeout = "10m", command = ["true"] }
        queue.posts = { slots = "@hourly", similarity = false }
        notify.ops = { type = "command", command = ["true"] }
    "#;
    let config = Config::parse(text.as_bytes(), "").unwrap();
    let row =
        |n| format!("{{\"id\":\"p{n}\",\"plannedFor\":\"2026-08-28\",\"text\":\"post {n}\"}}\n");
    let rows: String = (0..24).map(row).collect();
    let queue = Document::parse(rows.as_bytes(), &config.queues["posts"]).unwrap();
    (config, queue)
}

pub(super) fn config() -> &'static Config {
    SETUP.with(|setup| &setup.0)
}

/// What has really happened, whatever any journal says.
#[derive(Default)]
pub(super) struct Truth {
    /// Each deploy that worked, with the slot that it began in by its own clock.
    pub deploys: Vec<(RunId, i64)>,
    /// The claims of the deploys and posts that took effect.
    pub effective: BTreeSet<ClaimId>,
    pub is_deploying: Option<usize>,
    pub posts: BTreeSet<String>,
    pub consumed: BTreeSet<RunId>,
    /// When each notice was last claimed with the remote's consent, by the claimants' own clocks.
    claimed: BTreeMap<NoticeId, Instant>,
    /// The notices that the remote knows to be delivered.
    pub delivered: BTreeSet<NoticeId>,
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

fn fresh_name() -> String {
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
    ledger: &Ledger,
    add: impl FnMut(&mut Transaction) -> Result<RecordId>,
) -> bool {
    let written = ledger.transact(Consistency::Shared, add);
    let Some(id) = written.ok().filter(|_| is_alive(on)) else {
        return false;
    };
    let is_published = ledger.doubts().is_empty();
    assert!(
        !is_published || world(|world| world.published()).contains(&id.to_string()),
        "a record is missing from the remote, with no warning"
    );
    truth(|truth| {
        truth
            .acknowledged
            .push((id, (!is_published).then_some(on.0)))
    });
    is_published
}

/// `receipt write`, for one of a few runs that consumers want.
pub(super) fn write(on: On, run: RunId) -> Option<Rest> {
    let receipt = Receipt {
        channel: "tickets".into(),
        run,
        status: Status::Success,
        ..Receipt::default()
    };
    record_fact(on, &on.ledger(), |transaction| {
        Ok(transaction.add(Body::Receipt(receipt.clone()))?.record.id)
    });
    None
}

/// `receipt consume`.
pub(super) fn consume(on: On, run: RunId) -> Option<Rest> {
    let request = ConsumeRequest {
        which: RunRef {
            run: run.clone(),
            channel: None,
        },
        version: None,
        by: None,
    };
    on.ledger()
        .transact(CLAIM, |transaction| consume::claim(transaction, &request))
        .ok()
        .filter(|_| is_alive(on))?;
    say(on, format!("consumes {run}"));
    assert!(
        truth(|truth| truth.consumed.insert(run)),
        "a run was consumed twice"
    );
    None
}

/// `run --run ID`, or without an id `run --if-due`.
pub(super) fn deploy(on: On, run: Option<RunId>, works: bool) -> Option<Rest> {
    let (known_run, claim) = (run.is_some(), ClaimId::from(fresh_name()));
    let mut receipt = Receipt {
        channel: "site".into(),
        run: run.unwrap_or_else(|| fresh_name().into()),
        ..Receipt::default()
    };
    receipt.origin.claim = Some(claim.clone());
    let job = Job::simulated(config().channel(&receipt.channel), receipt, known_run);
    let (ledger, here) = (
        on.ledger(),
        Here {
            is_shared: true,
            ..Here::default()
        },
    );
    let frozen_until = truth(|truth| truth.frozen_until);
    let started = match ledger.transact(CLAIM, |transaction| {
        start::decide(transaction, &job, &here, None)
    }) {
        Ok(Begun::Started(started)) if is_alive(on) => started,
        Ok(Begun::Refused(error)) | Err(error) => {
            say(on, format!("does not deploy: {error}"));
            return None;
        }
        Ok(_) => return None,
    };

    assert!(started.began >= frozen_until, "a deploy began in a freeze");
    let (run, slot) = (job.receipt.run.clone(), hour_of(started.began));
    say(on, format!("deploys {run}; it works: {works}"));
    truth(|truth| {
        assert_eq!(
            truth.is_deploying.replace(on.0),
            None,
            "two deploys ran at once"
        );
        let repeats =
            |(other, its_slot): &(RunId, i64)| *other == run || !known_run && *its_slot == slot;
        assert!(
            !truth.deploys.iter().any(repeats),
            "one run or slot was deployed twice"
        );
        if works {
            truth.deploys.push((run, slot));
            truth.effective.insert(claim);
        }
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
        record_fact(on, &ledger, |transaction| {
            Ok(record_result(transaction, &job, &result)?.0.record.id)
        });
    }))
}

impl Jobs for On {
    fn is_alive(&self, _: &ClaimId) -> Option<bool> {
        None
    }
}

/// `queue send`.
pub(super) fn send(on: On, works: bool) -> Option<Rest> {
    let (name, queue) = config().queues.first_key_value()?;
    let sender = Sender {
        name,
        queue,
        document: SETUP.with(|setup| &setup.1),
        claim: fresh_name().into(),
        force: false,
    };
    let ledger = on.ledger();
    let claimed = ledger.transact(CLAIM, |transaction| sender.claim(transaction, &on));
    let post = claimed.ok().filter(|_| is_alive(on))?.ok()?.post;
    say(on, format!("posts {}; it works: {works}", post.key.id));
    if works {
        assert!(
            truth(|truth| truth.posts.insert(post.key.id.clone())),
            "a row was posted twice"
        );
        truth(|truth| truth.effective.insert(sender.claim.clone()));
    }
    Some(Box::new(move || {
        let blank = Receipt {
            channel: name.channel(),
            run: fresh_name().into(),
            ..Receipt::default()
        };
        if works {
            record_fact(on, &ledger, |transaction| {
                posts::record(transaction, &blank, &post)
            });
        } else {
            let failed = SendEvent::Failed {
                message: String::new(),
            };
            let _ = ledger.transact(Consistency::Shared, |transaction| {
                sender.add(transaction, failed.clone())
            });
        }
    }))
}

/// The first half of `watchdog check`: the verdict, if there is one that is free of doubt.
pub(super) fn judge(on: On, ledger: &Ledger) -> Option<Option<Health>> {
    let (name, channel) = config().channels.first_key_value()?;
    let mut has_excuse = false;
    let checked = ledger.transact(FOR_A_VERDICT, |transaction| {
        // A freeze excuses slots, and a clone that has not fetched the seal believes a forgery.
        let (state, slot) = (
            transaction.state()?,
            Instant::from_unix(hour_of(transaction.now - GRACE) * 3600),
        );
        let is_frozen = [slot, slot + GRACE]
            .into_iter()
            .any(|at| state.freezes.excusing(name, at).is_some());
        has_excuse = is_frozen || state.seals.current.is_none() && truth(|truth| truth.has_forgery);
        let verdict = channel_verdict::judge(name, channel, transaction.state()?, transaction.now);
        check::apply(transaction, config(), vec![verdict], true)
    });
    let checked = checked.ok().filter(|_| is_alive(on))?;
    say(on, format!("judges {}", checked.status));
    let due = hour_of(checked.checked_at - GRACE);
    let is_covered = truth(|truth| truth.deploys.iter().any(|(_, slot)| *slot >= due));
    assert!(
        checked.status != Health::Ok || is_covered || has_excuse,
        "a verdict was ok although the slot had no deploy"
    );
    Some(ledger.doubts().is_empty().then_some(checked.status))
}

/// `watchdog check`, with one notice.
pub(super) fn check(on: On) -> Option<Rest> {
    let (ledger, (name, notifier)) = (on.ledger(), config().notifiers.first_key_value()?);
    let is_skewed = world(|world| world.machines[on.0].skew != Default::default());
    truth(|truth| truth.has_had_skew |= is_skewed);
    judge(on, &ledger)?;
    let claim = |transaction: &mut Transaction| {
        let notice = deliver::claim(transaction, name, notifier, &[])?;
        Ok(notice.map(|notice| (notice, transaction.now, transaction.is_offline())))
    };
    let delivered_before = truth(|truth| truth.delivered.clone());
    let claimed = ledger.transact(Consistency::Exclusive(Fallback::Always), claim);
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
    Some(Box::new(move || {
        let recorded = ledger.transact(Consistency::Shared, |transaction| {
            deliver::record(transaction, name, &notice, &Ok(None))
        });
        if recorded.is_ok() && ledger.doubts().is_empty() {
            truth(|truth| truth.delivered.insert(notice.id));
        }
    }))
}
