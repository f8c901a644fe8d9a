//! Many clones, one remote and every kind of fault, played from a seed.
//!
//! `KITTYCLAW_SEEDS=0..1000000 cargo test --release --lib simulation` plays more histories.

mod commands;
mod guards;
mod remote;
mod setup;
mod world;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::panic::catch_unwind;
use std::time::Duration;

use self::commands::{Course, Rest, Scope, Truth, truth};
use self::setup::config;
use self::world::{Machine, On, World, world};
use crate::ledger::Consistency;
use crate::model::{Body, Receipt, Retry, RetryEvent, RunId, SendChange, SendEvent, Status};
use crate::rules::Health;
use crate::rules::recording::Proposal;
use crate::state::SendStage;
use crate::time::{Instant, Span};

/// What one machine is doing.
#[derive(Default)]
enum Activity {
    #[default]
    Idle,
    Running,
    /// The machine's command has had its effect, but has not yet recorded it.
    Midway(Rest),
}

/// Decides which machine runs next.
#[derive(Default)]
struct Schedule {
    activities: Vec<Activity>,
    commands_left: u32,
    /// The numbers of the commands that this history has.
    commands: std::ops::Range<u8>,
    /// The number of the previous command. It is often repeated, since racing clones mostly run the same command.
    last_command: u8,
}

thread_local! {
    static SCHEDULE: RefCell<Schedule> = RefCell::default();
}

/// Gives another machine a chance to run while a command waits for the network.
fn let_others_run() {
    if world(|world| world.rng.u8(..3) == 0) {
        step();
    }
}

/// Lets one machine start a command, or finish the one that it has begun.
fn step() {
    let on = On(world(|world| world.rng.usize(..world.machines.len())));
    let (activity, may_start) = SCHEDULE.with_borrow_mut(|schedule| {
        (
            std::mem::replace(&mut schedule.activities[on.0], Activity::Running),
            schedule.commands_left > 0,
        )
    });
    let rest = match activity {
        Activity::Running => return,
        Activity::Idle => may_start.then(|| start(on)).flatten(),
        Activity::Midway(rest) => {
            rest();
            None
        }
    };
    SCHEDULE.with_borrow_mut(|schedule| {
        schedule.activities[on.0] = rest.map_or(Activity::Idle, Activity::Midway)
    });
}

fn start(on: On) -> Option<Rest> {
    disturb(on);
    let (fresh, run, works) = world(|world| {
        (
            world.rng.bool().then(|| {
                world
                    .rng
                    .u8(SCHEDULE.with_borrow(|schedule| schedule.commands.clone()))
            }),
            world.rng.u8(..2),
            world.rng.u8(..3) > 0,
        )
    });
    let command = SCHEDULE.with_borrow_mut(|schedule| {
        schedule.commands_left -= 1;
        schedule.last_command = fresh.unwrap_or(schedule.last_command);
        schedule.last_command
    });
    let run = RunId::from(format!("ci-{run}"));
    // A clone may sit on a commit that is a little old.
    let commit = 100
        - i64::from(SCHEDULE.with_borrow(|schedule| schedule.commands_left))
        - world(|world| world.rng.i64(0..4));
    let scope = world(|world| Scope {
        course: Course::Plain(commit),
        target: world
            .rng
            .choice([None, None, Some("eu"), Some("us")])
            .unwrap(),
        subject: world
            .rng
            .choice([None, None, Some("a"), Some("b")])
            .unwrap(),
    });
    match command {
        0 => commands::write(on, "ticket".into()),
        1 => commands::consume(on, "ticket".into()),
        2 => commands::deploy(on, Some(run), scope, works),
        3 | 4 | 9 => commands::deploy(on, None, scope, works),
        5 => commands::send(on, works),
        6 => guards::freeze(on),
        7 => guards::seal(on),
        8 => guards::forge(on),
        10 => guards::tamper(on),
        11 => guards::void(on),
        14 | 15 => commands::deploy(on, Some(commands::fresh_name().into()), scope, works),
        16 => {
            let course = if world(|world| world.rng.bool()) {
                Course::Rollback
            } else {
                Course::Overriding(commit - 5)
            };
            commands::deploy(
                on,
                Some(commands::fresh_name().into()),
                Scope {
                    course,
                    subject: None,
                    ..scope
                },
                works,
            )
        }
        17 => guards::pause(on),
        18 => {
            world(|world| world.machines[on.0].is_lenient ^= true);
            commands::check(on, works)
        }
        _ => commands::check(on, works),
    }
}

/// Decides what goes wrong with a machine before and during its next command.
fn disturb(on: On) {
    let is_replaced = world(|world| {
        let (is_replaced, has_lost_power) = (world.goes_wrong(), world.goes_wrong());
        let (is_cut_off, is_skewed, is_killed) = (
            world.goes_wrong(),
            world.goes_wrong(),
            world.goes_wrong() || world.goes_wrong(),
        );
        let skew =
            [(); 2].map(|()| Span::minutes(if is_skewed { world.rng.u32(..150) } else { 0 }));
        let fuse = is_killed.then(|| world.rng.u32(1..120));
        let full_for = world
            .goes_wrong()
            .then(|| world.rng.u32(..6))
            .map_or(0..0, |first| first..first + 2);
        let loses_objects = world.goes_wrong();
        // A fresh runner is either empty, or a copy of another clone as that is now.
        let copy = world.rng.usize(..2 * world.machines.len());
        let copy = world.machines.get(copy).filter(|_| is_replaced).cloned();
        if world.goes_wrong() && world.goes_wrong() {
            world.hub.spoil_volumes(&mut world.rng);
        }
        let machine = &mut world.machines[on.0];
        if is_replaced {
            *machine = copy.unwrap_or_default();
        } else if has_lost_power {
            machine.cut_power();
        }
        (machine.is_cut_off, machine.skew, machine.fuse) = (is_cut_off, skew.into(), fuse);
        (machine.full_for, machine.has_been_full) = (full_for, false);
        if loses_objects {
            machine.objects = Default::default();
        }
        world.trace.push(format!(
            "{} starts; fresh: {is_replaced}, cut off: {is_cut_off}, killed at call {fuse:?}",
            on.0
        ));
        is_replaced
    });
    if is_replaced {
        // Records and withdrawals held only by the replaced machine may be lost: its user was warned that they had not
        // been pushed.
        truth(|truth| {
            truth
                .acknowledged
                .retain(|(_, only_on)| *only_on != Some(on.0));
            truth.given_up.retain(|(_, machine)| *machine != on.0);
        });
    }
}

/// Plays one history, and panics if a promise is broken.
fn play(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let machines = if rng.u8(..4) == 0 {
        rng.usize(2..=16)
    } else {
        rng.usize(2..=4)
    };
    let activities = std::iter::repeat_with(Activity::default)
        .take(machines)
        .collect();
    SCHEDULE.set(Schedule {
        activities,
        commands_left: rng.u32(4..24),
        // It takes several deploys to go backwards, so some histories have little else.
        commands: if rng.u8(..4) == 0 { 13..17 } else { 0..19 },
        last_command: 0,
    });
    truth(|truth| *truth = Truth::default());
    world(|world| {
        *world = World::default();
        world.fault_rate = rng.choice([0.0, 0.03, 0.1, 0.25]).unwrap();
        world.time = Instant::from_unix(1_788_000_000);
        world.machines.resize_with(machines, Machine::default);
        world.rng = rng;
    });

    let is_over = |schedule: &Schedule| {
        schedule.commands_left == 0
            && schedule
                .activities
                .iter()
                .all(|it| matches!(it, Activity::Idle))
    };
    while !SCHEDULE.with_borrow(is_over) {
        step();
        world(|world| {
            let seconds = world.rng.choice([0, 0, 0, 1, 30, 1200]).unwrap();
            world.pass(Duration::from_secs(seconds));
        });
    }
    heal(machines);
    settle(On(0));
    make_progress(On(machines - 1));
}

/// Ends the faults, and asserts that every clone comes to hold every acknowledged record exactly once.
fn heal(machines: usize) {
    world(|world| {
        world.fault_rate = 0.0;
        world.land_late_pushes();
        world.pass(Duration::from_secs(6 * 3600));
        world.trace.push("the faults end".into());
        for machine in &mut world.machines {
            (
                machine.is_cut_off,
                machine.skew,
                machine.fuse,
                machine.is_tampered,
                machine.is_lenient,
                machine.full_for,
            ) = Default::default();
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
fn settle(on: On) {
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
                        Span::ZERO,
                        transaction.now,
                    )?;
                    transaction.add_dated(Body::Receipt(proposal.receipt), proposal.at)?;
                }
                let unsettled = state.channel(&"posts".into()).sends.iter();
                for attempt in unsettled
                    .filter(|attempt| !truth(|truth| truth.effective.contains(&attempt.claim)))
                {
                    let (queue, claim) = ("posts".into(), attempt.claim.clone());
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
fn make_progress(on: On) {
    assert_eq!(
        commands::judge(on, &on.workspace()),
        Some(Some(Health::Alert))
    );
    commands::deploy(on, Some("last".into()), Scope::default(), true).expect("no deploy can start")(
    );
    commands::send(on, true).expect("no post can be sent")();
    while let Some(rest) = commands::check(on, true) {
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
    for story in crate::ops::incident::stories(&snapshot).unwrap() {
        let opening = story.incident.id.to_string();
        assert!(
            truth(|truth| truth.heard.contains(&*opening)),
            "a stretch of trouble was told to nobody"
        );
    }
}

#[test]
fn no_history_breaks_a_promise() {
    let range = crate::sys::env_text("KITTYCLAW_SEEDS").unwrap_or_else(|| "0..500".into());
    let (first, end) = range
        .split_once("..")
        .expect("KITTYCLAW_SEEDS is FIRST..END");
    let (mut effects, mut failures) = ([0; 6], Vec::new());
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        if catch_unwind(|| play(seed)).is_err() {
            let trace =
                world(|world| world.trace[world.trace.len().saturating_sub(40)..].join("\n"));
            failures.push(format!(
                "KITTYCLAW_SEEDS={seed}..{} fails, after:\n{trace}",
                seed + 1
            ));
            continue;
        }
        // One deploy and one post come after the faults have ended.
        let seen = truth(|truth| {
            [
                truth.deploys.len() - 1,
                truth.posts.len() - 1,
                truth.consumed.len(),
                truth.steps_back,
                truth.delivered.len(),
                world(|world| world.hub.volumes_read),
            ]
        });
        effects = std::array::from_fn(|kind| effects[kind] + seen[kind]);
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(
        range != "0..500" || effects.iter().all(|count| *count > 15),
        "too little happened: {effects:?}"
    );
}
