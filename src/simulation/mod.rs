//! Many clones, one remote and every kind of fault, played from a seed.
//!
//! `KITTYCLAW_SEEDS=0..1000000 cargo test --release --lib simulation` plays more histories.

mod commands;
mod deploy;
mod ending;
mod guards;
mod remote;
mod setup;
mod watchdog;
mod world;

use std::cell::RefCell;
use std::panic::catch_unwind;
use std::time::Duration;

use self::commands::{Rest, Truth, truth};
use self::deploy::{Course, Scope};
use self::ending::{heal, make_progress, settle};
use self::world::{Machine, On, World, world};
use crate::model::RunId;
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

/// A command that a machine may start.
#[derive(Clone, Copy, Default)]
enum Command {
    #[default]
    Write,
    Consume,
    Deploy,
    /// A deploy under one of two run ids that the machines share.
    DeployAsSharedRun,
    DeployAsNewRun,
    /// A rollback, or a deploy of an older commit with an override.
    StepBack,
    Send,
    Freeze,
    Pause,
    Seal,
    Forge,
    Tamper,
    Void,
    Check,
    /// A check, after the machine's `is_lenient` has been flipped.
    CheckWithOtherConfig,
}

/// The commands of most histories. One that is listed more often comes more often.
const ANY_COMMAND: &[Command] = &[
    Command::Write,
    Command::Consume,
    Command::DeployAsSharedRun,
    Command::Deploy,
    Command::Deploy,
    Command::Send,
    Command::Freeze,
    Command::Seal,
    Command::Forge,
    Command::Deploy,
    Command::Tamper,
    Command::Void,
    Command::Check,
    Command::Check,
    Command::DeployAsNewRun,
    Command::DeployAsNewRun,
    Command::StepBack,
    Command::Pause,
    Command::CheckWithOtherConfig,
];

/// It takes several deploys to go backwards, so some histories have little else.
const MOSTLY_DEPLOYS: &[Command] = &[
    Command::Check,
    Command::DeployAsNewRun,
    Command::DeployAsNewRun,
    Command::StepBack,
];

/// Decides which machine runs next.
#[derive(Default)]
struct Schedule {
    activities: Vec<Activity>,
    commands_left: u32,
    commands: &'static [Command],
    /// The previous command is often repeated, since racing clones mostly run the same one.
    last_command: Command,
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
    let activity = SCHEDULE.with_borrow_mut(|schedule| {
        std::mem::replace(&mut schedule.activities[on.0], Activity::Running)
    });
    let may_start = SCHEDULE.with_borrow(|schedule| schedule.commands_left > 0);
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
    let command = SCHEDULE.with_borrow_mut(|schedule| {
        schedule.commands_left -= 1;
        if world(|world| world.rng.bool()) {
            let index = world(|world| world.rng.usize(..schedule.commands.len()));
            schedule.last_command = schedule.commands[index];
        }
        schedule.last_command
    });
    let run = RunId::from(format!("ci-{}", world(|world| world.rng.u8(..2))));
    let works = world(|world| world.rng.u8(..3) > 0);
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
        Command::Write => commands::write(on, "ticket".into()),
        Command::Consume => commands::consume(on, "ticket".into()),
        Command::DeployAsSharedRun => deploy::deploy(on, Some(run), scope, works),
        Command::Deploy => deploy::deploy(on, None, scope, works),
        Command::Send => commands::send(on, works),
        Command::Freeze => guards::freeze(on),
        Command::Seal => guards::seal(on),
        Command::Forge => guards::forge(on),
        Command::Tamper => guards::tamper(on),
        Command::Void => guards::void(on),
        Command::DeployAsNewRun => {
            deploy::deploy(on, Some(commands::fresh_name().into()), scope, works)
        }
        Command::StepBack => {
            let course = if world(|world| world.rng.bool()) {
                Course::Rollback
            } else {
                Course::Overriding(commit - 5)
            };
            deploy::deploy(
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
        Command::Pause => guards::pause(on),
        Command::CheckWithOtherConfig => {
            world(|world| world.machines[on.0].is_lenient ^= true);
            watchdog::check(on, works)
        }
        Command::Check => watchdog::check(on, works),
    }
}

/// Decides what goes wrong with a machine before and during its next command.
fn disturb(on: On) {
    let is_replaced = world(|world| {
        let is_replaced = world.goes_wrong();
        let has_lost_power = world.goes_wrong();
        let is_cut_off = world.goes_wrong();
        let is_skewed = world.goes_wrong();
        let is_killed = world.goes_wrong() || world.goes_wrong();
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
        let copy = if is_replaced {
            world.machines.get(copy).cloned()
        } else {
            None
        };
        if world.goes_wrong() && world.goes_wrong() {
            world.hub.spoil_volumes(&mut world.rng);
        }
        let machine = &mut world.machines[on.0];
        if is_replaced {
            *machine = copy.unwrap_or_default();
        } else if has_lost_power {
            machine.cut_power();
        }
        machine.is_cut_off = is_cut_off;
        machine.skew = skew.into();
        machine.fuse = fuse;
        machine.full_for = full_for;
        machine.has_been_full = false;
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
        commands: if rng.u8(..4) == 0 {
            MOSTLY_DEPLOYS
        } else {
            ANY_COMMAND
        },
        last_command: Command::Write,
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

#[test]
fn no_history_breaks_a_promise() {
    let range = crate::sys::env_text("KITTYCLAW_SEEDS").unwrap_or_else(|| "0..500".into());
    let (first, end) = range
        .split_once("..")
        .expect("KITTYCLAW_SEEDS is FIRST..END");
    let mut effects = [0; 6];
    let mut failures = Vec::new();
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
        range != "0..500" || effects.iter().all(|count| *count > 10),
        "too little happened: {effects:?}"
    );
}
