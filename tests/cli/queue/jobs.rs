//! `queue lag` tells a job that has stopped from labels that have slid under a job that works.

use crate::support::Repo;
use crate::support::queue::{CONFIG, alternating, slots};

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
