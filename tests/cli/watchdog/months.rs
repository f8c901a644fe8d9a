//! A seeded month of a deploy and a job, judged only by the notices that arrived.
//!
//! `KITTYCLAW_ALERT_MONTHS=100 cargo test --test cli watchdog::months` plays more of them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;

use super::timetables::on;
use crate::deploy::releases::{change, committed};
use crate::support::Repo;
use crate::support::server::Server;

/// What happens to the site on one day. Its deploy is due at 06:00, and checks run at 08:00, 14:00 and 20:00.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Day {
    Ordinary,
    /// A freeze from 05:00 to 19:50 holds back the deploy, and a commit that is made meanwhile.
    Frozen,
    /// One check's probe fails.
    Blip,
    Skipped,
    Failed,
    /// A second deploy fails, after the first has covered the slot. The site then goes down.
    FailedThenDown,
    Down,
    /// A commit is made after the deploy, and waits all day.
    Behind,
    /// The deploy is skipped, and a commit then waits too long, which is a second cause of the same level.
    SkippedThenBehind,
}

const HARMLESS: [Day; 3] = [Day::Ordinary, Day::Frozen, Day::Blip];
const TROUBLED: [Day; 6] = [
    Day::Skipped,
    Day::Failed,
    Day::FailedThenDown,
    Day::Down,
    Day::Behind,
    Day::SkippedThenBehind,
];

impl Day {
    fn causes(self) -> &'static [&'static str] {
        match self {
            Self::Ordinary | Self::Frozen | Self::Blip => &[],
            Self::Skipped => &["missed"],
            Self::Failed => &["failed", "missed"],
            Self::FailedThenDown => &["down", "failed"],
            Self::Down => &["down"],
            Self::Behind => &["behind"],
            Self::SkippedThenBehind => &["behind", "missed"],
        }
    }
}

struct Month {
    repo: Repo,
    hook: Server,
    is_down: Arc<AtomicBool>,
    _site: Server,
}

impl Month {
    fn new() -> Self {
        let is_down = Arc::new(AtomicBool::new(false));
        let served = is_down.clone();
        let site = Server::new(move |_, _| {
            if served.load(Ordering::SeqCst) {
                404.into()
            } else {
                200.into()
            }
        });
        let hook = Server::scripted(&[200.into()]);
        let repo = committed(&format!(
            "[channel.site]\nschedule = '0 6 * * *'\nmax_behind = '10h'\nfailures = 2\nwatch_probes = true\nprobes = ['{}']\n\
             [channel.feed]\nkind = 'job'\nmax_age = '11h'\nmaintenance = [{{ start = '0 18 * * *', duration = '14h' }}]\n\
             [notify.ops]\ntype = 'webhook'\nurl = '{}'",
            site.url, hook.url
        ));
        repo.at("2026-08-31T17:00:00Z")
            .ok("receipt write --channel feed");
        Self {
            repo,
            hook,
            is_down,
            _site: site,
        }
    }

    /// Plays a day, and returns the reasons in the notices that arrived.
    fn play(&self, number: u32, day: Day) -> BTreeSet<String> {
        let at = |clock| on(&self.repo, number, clock);
        let deploy = |clock| at(clock).ok("receipt write --channel site");
        let fail_twice = |clock| {
            for _ in 0..2 {
                at(clock).ok("receipt write --channel site --exit-code 1");
            }
        };
        let check = |clock, is_down| {
            self.is_down.store(is_down, Ordering::SeqCst);
            at(clock).run("watchdog check");
            self.is_down.store(false, Ordering::SeqCst);
        };
        let earlier = self.hook.seen().len();
        match day {
            Day::Frozen => {
                at("05:00").ok(&format!("freeze --until 2026-09-{number:02}T19:50:00Z"));
                change(&at("05:30"), &format!("held-{number}"));
            }
            Day::Skipped => {}
            Day::SkippedThenBehind => {
                change(&at("07:00"), &format!("waiting-{number}"));
            }
            Day::Failed => fail_twice("06:05"),
            Day::FailedThenDown => {
                deploy("06:05");
                fail_twice("07:00");
            }
            Day::Behind => {
                deploy("06:05");
                change(&at("07:00"), &format!("waiting-{number}"));
            }
            Day::Ordinary | Day::Blip | Day::Down => {
                deploy("06:05");
            }
        }
        let goes_down = matches!(day, Day::Down | Day::FailedThenDown);
        check("08:00", day == Day::Blip);
        check("14:00", goes_down);
        at("17:00").ok("receipt write --channel feed");
        check("20:00", goes_down);
        if day != Day::Ordinary {
            deploy("21:00");
            check("22:00", false);
        }

        let mut reasons = BTreeSet::new();
        for notice in self.hook.seen()[earlier..]
            .iter()
            .map(|request| request.json())
        {
            let listed = notice["incident"]["reasons"].as_array().unwrap();
            reasons.extend(
                listed
                    .iter()
                    .map(|reason| reason.as_str().unwrap().to_owned()),
            );
        }
        reasons
    }
}

/// Plays months of such days, and asserts that each day's notices name its causes and nothing else.
fn play_months(days: &[Day]) {
    let months = std::env::var_os("KITTYCLAW_ALERT_MONTHS")
        .map_or(1, |count| count.to_str().unwrap().parse().unwrap());
    for seed in 0..months {
        let mut rng = Rng::with_seed(seed);
        let month = Month::new();
        month.play(1, Day::Ordinary);
        let mut shuffled = Vec::from_iter(days.iter().copied().cycle().take(29));
        rng.shuffle(&mut shuffled);
        for (number, day) in (2..).zip(shuffled) {
            assert_eq!(
                Vec::from_iter(month.play(number, day)),
                day.causes(),
                "seed {seed}, day {number}: {day:?}"
            );
        }
    }
}

#[test]
fn no_notice_arrives_in_a_month_in_which_nothing_went_wrong() {
    play_months(&HARMLESS);
}

#[test]
fn each_cause_that_outlasts_a_check_reaches_someone() {
    play_months(&[&HARMLESS[..], &TROUBLED].concat());
}
