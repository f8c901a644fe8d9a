//! The end of a history: the faults stop, and the clones must agree and get on with their work.

use std::collections::BTreeSet;
use std::time::Duration;

use super::commands::truth;
use super::deploy::{self, Scope};
use super::setup::config;
use super::world::{Machine, On, world};
use super::{Activity, SCHEDULE, commands, guards, watchdog};
use crate::deploy::rules::recording::Proposal;
use crate::ledger::Consistency;
use crate::ledger::state::SendStage;
use crate::model::{Body, Receipt, Retry, RetryEvent, SendChange, SendEvent, Status};
use crate::time::Span;
use crate::watchdog::rules::Health;

/// Ends the faults, and asserts that every clone comes to hold every acknowledged record exactly once.
pub(super) fn heal(machines: usize) {
    world(|world| {
        world.fault_rate = 0.0;
        world.land_late_pushes();
        world.pass(Duration::from_secs(6 * 3600));
        world.trace.push("the faults end".into());
        for machine in &mut world.machines {
            machine.is_cut_off = false;
            machine.skew = Default::default();
            machine.fuse = None;
            machine.is_tampered = false;
            machine.is_lenient = false;
            machine.full_for = 0..0;
        }
    });
    for on in (0..machines).chain(0..machines - 1).map(On) {
        on.workspace().ledger.sync_with(&on.link()).unwrap();
    }

    // An empty runner must end up with the same records, whichever shortcut its sync takes.
    world(|world| world.machines.push(Machine::default()));
    SCHEDULE.with_borrow_mut(|schedule| schedule.activities.push(Activity::Idle));
    On(machines)
        .workspace()
        .ledger
        .sync_with(&On(machines).link())
        .unwrap();

    let published = world(|world| world.hub.published.clone());
    let everything: BTreeSet<_> = published.lines().collect();
    for journal in world(|world| {
        Vec::from_iter(
            world
                .machines
                .iter()
                .map(|machine| machine.journal.clone().unwrap()),
        )
    }) {
        // A line that a killed writer left unfinished stays until the next append.
        let mut lines: Vec<_> = str::from_utf8(&journal).unwrap().lines().collect();
        lines.pop_if(|last| !journal.ends_with(b"\n") && !everything.contains(last));
        lines.sort_unstable();
        assert!(
            lines.iter().eq(&everything),
            "the clones do not hold the same records, each once"
        );
    }
    for (id, _) in truth(|truth| truth.acknowledged.clone()) {
        assert!(
            published.contains(&format!("{{\"id\":\"{id}\"")),
            "an acknowledged record is lost"
        );
    }
    let [one, other] = [0, machines - 1].map(|index| {
        let snapshot = On(index).workspace().read(Consistency::Local).unwrap();
        let state = snapshot.state().unwrap();
        let site = state.channel(&"site".into());
        (
            state.incidents.clone(),
            state.outboxes.clone(),
            site.open_runs.clone(),
            site.tries(None).clone(),
            state.seals.clone(),
            state.freezes.clone(),
        )
    });
    assert_eq!(one, other, "the same records add up differently");
}

/// Does what the refusals ask of a person: finds out what became of each job that died.
pub(super) fn settle(on: On) {
    let settled =
        on.signing(Some(guards::owner()))
            .transact(Consistency::Shared, |transaction, _| {
                let state = transaction.state()?.clone();
                let runs = state
                    .channel(&"site".into())
                    .open_runs
                    .values()
                    .filter_map(|run| run.claim.as_ref());
                let sends = state
                    .channel(&"posts".into())
                    .sends
                    .iter()
                    .filter(|attempt| attempt.stage != SendStage::Failed);
                for claim in runs.chain(sends.map(|attempt| &attempt.claim)) {
                    let (is_given_up, has_ended) = truth(|truth| {
                        (
                            truth.given_up.iter().any(|(it, _)| it == claim),
                            truth.ended.contains(claim),
                        )
                    });
                    assert!(!is_given_up, "a claim that was given up still stands");
                    assert!(!has_ended, "a result sorts before its start");
                }
                for (run, open) in &state.channel(&"site".into()).open_runs {
                    let has_worked =
                        truth(|truth| truth.effective.contains(open.claim.as_ref().unwrap()));
                    let status = if has_worked {
                        Status::Success
                    } else {
                        Status::Failure
                    };
                    let receipt = Receipt {
                        channel: "site".into(),
                        run: run.clone(),
                        status,
                        ..Receipt::default()
                    };
                    let mut proposal = Proposal {
                        receipt,
                        at: None,
                        names_commit: false,
                    };
                    let earlier = transaction.run(run)?;
                    proposal.reconcile(
                        &Vec::from_iter(earlier.iter().map(|stored| &stored.record)),
                        None,
                        Span::ZERO,
                        transaction.now,
                    )?;
                    transaction.add_dated(Body::Receipt(proposal.receipt), proposal.at)?;
                }
                let unsettled = state.channel(&"posts".into()).sends.iter();
                for attempt in unsettled
                    .filter(|attempt| !truth(|truth| truth.effective.contains(&attempt.claim)))
                {
                    let queue = "posts".into();
                    let claim = attempt.claim.clone();
                    transaction.add(Body::Send(SendChange {
                        queue,
                        claim,
                        event: SendEvent::Released,
                    }))?;
                }
                let reset = Retry {
                    channel: "site".into(),
                    subject: None,
                    targets: Vec::new(),
                    event: RetryEvent::Reset,
                    seen: None,
                    available_at: None,
                    message: None,
                };
                transaction.add(Body::Retry(reset))
            });
    settled.unwrap();
    truth(|truth| truth.failures.clear());
}

/// Asserts that a missed slot is noticed, and that deploys, posts and notices go out again.
pub(super) fn make_progress(on: On) {
    assert_eq!(
        watchdog::judge(on, &on.workspace()),
        Some(Some(Health::Alert))
    );
    deploy::deploy(on, Some("last".into()), Scope::default(), true).expect("no deploy can start")();
    commands::send(on, true).expect("no post can be sent")();
    while let Some(rest) = watchdog::check(on, true) {
        rest();
    }
    let snapshot = on.workspace().read(Consistency::Local).unwrap();
    let state = snapshot.state().unwrap();
    assert_eq!(
        state.incidents.open().count(),
        0,
        "an incident outlives its cause"
    );
    assert!(
        config()
            .notifiers
            .keys()
            .all(|name| state.outboxes.owed(name).is_empty()),
        "a notice is never sent"
    );
    let stories = crate::watchdog::incident::stories(&snapshot).unwrap();
    for story in &stories {
        let opening = story.incident.id.to_string();
        assert!(
            truth(|truth| truth.heard.contains(&*opening)),
            "a stretch of trouble was told to nobody"
        );
    }
    truth(|truth| {
        for (incident, reason) in &truth.found {
            // An offline clone's incident can replace the one that a check saw, and then carries its causes.
            let is_replaced = stories.iter().all(|story| story.incident.id != *incident);
            let is_told = truth
                .told
                .iter()
                .any(|(id, told)| told == reason && (id == incident || is_replaced));
            assert!(is_told, "the cause `{reason}` was told to nobody");
        }
    });
}
