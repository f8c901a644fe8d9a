//! A team's month of merges, hotfixes and bad releases, played through the real binary.
//!
//! Everything is judged by the files that the deploy script has copied to a folder, and never by the journal. Each
//! change is a file under `web`, and a file that begins with `broken` is a bug. `KITTYCLAW_MONTHS=0..500` plays more months.

mod site;
mod team;

use self::site::Setup;
use self::team::Team;

const WORKING_DAYS: usize = 20;

/// Plays those of the seeds that fall to `setup`.
fn play(setup: Setup) {
    let range = std::env::var_os("KITTYCLAW_MONTHS")
        .map_or("0..6".into(), |range| range.into_string().unwrap());
    let (first, end) = range.split_once("..").unwrap();
    for seed in (first.parse::<u64>().unwrap()..end.parse().unwrap())
        .filter(|seed| seed % 3 == setup as u64)
    {
        let mut team = Team::new(seed, setup);
        for _ in 0..WORKING_DAYS {
            team.work_a_day();
        }
        team.settle();
    }
}

#[test]
fn fresh_runners_deploy_two_targets() {
    play(Setup::Runners);
}

#[test]
fn fresh_runners_promote_from_staging() {
    play(Setup::Staged);
}

#[test]
fn a_server_is_served_from_its_checkout() {
    play(Setup::Server);
}
