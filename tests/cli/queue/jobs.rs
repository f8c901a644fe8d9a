//! `queue lag` tells a job that has stopped from labels that have slid under a job that works.

use crate::queue::keeping::kept;
use crate::queue::pushing::{day, stock};
use crate::support::Repo;
use crate::support::queue::{CONFIG, alternating, slots};
use crate::watchdog::paging::{PAGER, told};
use crate::workspace::sealed::sealed;

const BEHIND: &str = "2026-09-01T06";
const AFTER_LAST_SEND: &str = "2026-09-06T08:05:00+09:00";
const NEXT_DAY: &str = "2026-09-07T08:05:00+09:00";

/// A bot of the user's own, which has committed a post at each of four slots.
fn own_bot() -> Repo {
    let rows = alternating(BEHIND, 20);
    let repo = Repo::configured(CONFIG);
    for (sent, slot) in slots("2026-09-05T23").take(5).enumerate() {
        repo.stock(&rows[sent..]);
        repo.at(&slot).commit("Post");
    }
    repo
}

fn sending_with(command: &str) -> Repo {
    let repo = Repo::stocked(&alternating(BEHIND, 20)).at(AFTER_LAST_SEND);
    repo.write(
        "kittyclaw.toml",
        format!("{CONFIG}command = ['sh', '-c', '{command}']"),
    );
    repo.run("queue send");
    repo
}

#[test]
fn a_job_that_sends_at_every_slot_is_not_blamed() {
    for repo in [own_bot(), sending_with("true")] {
        let repo = repo.at(AFTER_LAST_SEND);
        assert_eq!(repo.json("queue lag")["job"], "sending");
        let ran = repo
            .run("queue lag")
            .exits(2)
            .says("labels have slid")
            .never_says("See that the posting job runs");
        repo.sh(ran.stdout.rsplit(": ").next().unwrap()).exits(0);
        repo.ok("queue lag");
    }
}

#[test]
fn a_job_that_has_stopped_is_named_with_its_last_send() {
    for repo in [own_bot(), sending_with("true")] {
        repo.at(NEXT_DAY)
            .run("queue lag")
            .says("nothing has been sent since 2026-09-06 08:0")
            .says("See that the posting job runs");
    }
}

#[test]
fn a_job_whose_service_is_down_is_neither() {
    assert_eq!(sending_with("exit 75").json("queue lag")["job"], "failing");
}

#[test]
fn a_fresh_stock_of_late_rows_is_no_sign_of_a_job() {
    assert_eq!(
        Repo::stocked(&alternating(BEHIND, 20)).json("queue lag")["job"],
        "unknown"
    );
}

/// A queue with a slot each day, which sent on the first.
fn watched(rows: &str) -> Repo {
    let settings = format!("slots = '09:00'\nundated = 'now'\ncommand = ['true']\n{PAGER}");
    let repo = kept("q.jsonl", &settings, &[("q.jsonl", rows)]);
    day(&repo, 1, "09:01").ok("queue send");
    repo
}

#[test]
fn a_freeze_pages_nobody_while_it_lasts_and_is_named_afterwards() {
    let repo = watched(&stock(9));
    day(&repo, 2, "08:59").ok("freeze --for 2d");
    day(&repo, 4, "08:00").ok("freeze --for 26h");
    for number in 2..=4 {
        day(&repo, number, "10:30").ok("watchdog check");
    }
    day(&repo, 4, "10:30").ok("queue lag").says("frozen until");
    assert_eq!(told(&repo), "");

    let thawed = day(&repo, 5, "10:30");
    thawed
        .run("queue lag")
        .says("slid during a freeze")
        .never_says("job");
    thawed.run("watchdog check").exits(2);
    assert!(repo.read("../texts").contains("was frozen until"));
}

#[test]
fn a_freeze_does_not_stall_an_undated_queue() {
    let repo = watched(&stock(9).replace("plannedFor", "note"));
    day(&repo, 1, "12:00").ok("freeze --for 5d");
    day(&repo, 5, "12:00").ok("watchdog check");
    day(&repo, 7, "08:00").ok("watchdog check");
    day(&repo, 8, "12:00").run("watchdog check").says("stalled");
}

#[test]
fn a_freeze_neither_hides_nor_worsens_the_lag_before_it() {
    let repo = watched(&stock(9));
    day(&repo, 3, "08:00").ok("freeze --for 5d");
    let frozen = day(&repo, 7, "12:00");
    frozen
        .run("queue lag")
        .exits(1)
        .says("freeze")
        .never_says("job");
    frozen.run("watchdog check");
    assert_eq!(told(&repo), "WARN");
}

#[test]
fn under_a_seal_only_a_signed_freeze_excuses_lag() {
    for (key, code) in [("", 2), ("--key ../owner", 0)] {
        let repo = sealed(CONFIG);
        repo.ok(&format!("freeze --for 5d {key}"));
        day(&repo, 10, "00:00")
            .run("queue lag")
            .exits(code)
            .says("frozen until");
    }
}
