//! What counts towards `max_age` and `max_behind`.

use serde_json::json;

use super::checks::reasons;
use super::timetables::on;
use crate::deploy::releases::{change, committed};
use crate::support::queue::{CONFIG, MORNING, alternating};
use crate::support::{DEPLOY, Repo};
use crate::workspace::sealed::sealed;

/// Each way to stop the clock for the whole of 2 September: a setting, or a command to run as that day begins.
const STOPS: [(&str, &str); 4] = [
    ("", "freeze --for 1d"),
    ("", "watchdog pause site --for 1d"),
    (
        "maintenance = [{ start = '0 0 2 * *', duration = '1d' }]",
        "status",
    ),
    ("skip_dates = ['2026-09-02']", "status"),
];

#[test]
fn a_stop_does_not_count_towards_max_age() {
    for (setting, command) in STOPS {
        let repo = Repo::configured(&format!("[channel.site]\nmax_age = '10h'\n{setting}"));
        on(&repo, 1, "18:00").ok("receipt write");
        on(&repo, 2, "00:00").ok(command);
        assert_eq!(
            on(&repo, 2, "12:00").json("status")["channels"][0]["nextDeadline"],
            "2026-09-03T04:00:00.000Z"
        );
        assert_eq!(
            reasons(&repo, "2026-09-03T04:00:00Z"),
            json!([]),
            "{setting}{command}"
        );
        assert_eq!(
            reasons(&repo, "2026-09-03T04:01:00Z"),
            json!(["missed"]),
            "{setting}{command}"
        );
    }
}

#[test]
fn a_stop_does_not_count_towards_max_behind() {
    for (setting, command) in STOPS {
        let repo = committed(&format!("[channel.site]\nmax_behind = '10h'\n{setting}"));
        repo.ok("receipt write");
        change(&on(&repo, 1, "18:00"), "waits");
        on(&repo, 2, "00:00").ok(command);
        assert_eq!(
            reasons(&repo, "2026-09-03T03:59:00Z"),
            json!([]),
            "{setting}{command}"
        );
        assert_eq!(
            reasons(&repo, "2026-09-03T04:00:00Z"),
            json!(["behind"]),
            "{setting}{command}"
        );
    }
}

#[test]
fn stops_that_overlap_count_once() {
    let repo = Repo::configured("[channel.site]\nmax_age = '10h'\nskip_dates = ['2026-09-02']");
    on(&repo, 1, "18:00").ok("receipt write");
    on(&repo, 2, "01:00").ok("freeze --for 1d");
    assert_eq!(reasons(&repo, "2026-09-03T05:00:00Z"), json!([]));
    assert_eq!(reasons(&repo, "2026-09-03T05:01:00Z"), json!(["missed"]));
}

#[test]
fn a_freeze_hides_no_wait_that_was_too_long_before_it() {
    let repo = committed("[channel.site]\nmax_behind = '1h'");
    repo.ok("receipt write");
    change(&on(&repo, 1, "18:00"), "waits");
    on(&repo, 2, "00:00").ok("freeze --for 1d");
    assert_eq!(reasons(&repo, "2026-09-02T12:00:00Z"), json!(["behind"]));
}

#[test]
fn work_is_due_as_soon_as_a_stop_ends() {
    let repo = Repo::configured(&format!(
        "[channel.site]\nmax_age = '10h'\nskip_dates = ['2026-09-02']\n{DEPLOY}"
    ));
    on(&repo, 1, "18:00").ok("receipt write");
    on(&repo, 2, "23:59").ok("run --if-due").says("not due");
    on(&repo, 3, "00:00").ok("run --if-due");
    assert_eq!(repo.read("../deploys"), "x\n");
}

#[test]
fn under_a_seal_only_a_signed_freeze_stops_the_clock() {
    for (key, expected) in [("", json!(["missed"])), ("--key ../owner", json!([]))] {
        let repo = sealed(&format!("[channel.site]\nmax_age = '10h'\n{DEPLOY}"));
        on(&repo, 7, "18:00").ok("run");
        on(&repo, 8, "00:00").ok(&format!("freeze --for 1d {key}"));
        assert_eq!(reasons(&repo, "2026-09-08T04:01:00Z"), expected, "{key}");
    }
}

#[test]
fn a_seal_covers_the_skipped_dates_of_max_age() {
    let repo = sealed(&format!("[channel.site]\nmax_age = '10h'\n{DEPLOY}"));
    repo.write(
        "kittyclaw.toml",
        repo.read("kittyclaw.toml")
            .replace("max_age", "skip_dates = ['2026-09-02']\nmax_age"),
    );
    repo.run("watchdog check").exits(2).says("unsealed");
}

#[test]
fn max_behind_names_a_branch_that_has_gone_from_the_remote() {
    let hub = Repo::hub("sync = 'origin'\n[channel.site]\nbranches = ['main']\nmax_behind = '1h'");
    let server = hub.clone_to("server", "");
    server.ok("receipt write");
    server.ok("watchdog check");
    hub.git("branch -m main trunk");
    let check = &server.json("watchdog check")["checks"][0];
    assert_eq!(check["reasons"], json!(["behind"]));
    assert!(
        check["message"].as_str().unwrap().contains("main"),
        "{check}"
    );
}

#[test]
fn the_commit_of_a_sent_post_is_not_waiting() {
    let source = Repo::configured(&format!(
        "sync = 'origin'\n[channel.site]\nmax_behind = '1h'\n{CONFIG}command = ['true']"
    ))
    .at(MORNING);
    source.stock(&alternating("2026-09-06T08", 8));
    source.commit("Stock");
    let server = source
        .clone_to("hub.git", "--bare")
        .with_journal()
        .clone_to("server", "");
    server.ok("receipt write --channel site");
    server.ok("queue send --push");
    on(&server, 6, "05:00").ok("watchdog check --channel site");
}

/// A repository on `main`, whose branch `trial` went to staging on 1 September.
fn tried_on_staging(max_behind: &str) -> Repo {
    let repo = committed(&format!(
        "[channel.staging]\n[channel.prod]\nrequires = 'staging'\nbranches = ['main']\nmax_behind = '{max_behind}'"
    ));
    repo.ok("receipt write --channel staging");
    repo.ok("receipt write --channel prod");
    repo.git("switch -qc trial");
    change(&on(&repo, 1, "00:00"), "trial");
    on(&repo, 1, "00:00").ok("receipt write --channel staging");
    repo.git("switch -q main");
    repo
}

#[test]
fn a_branch_that_was_only_tried_on_staging_is_not_waiting() {
    let repo = tried_on_staging("1h");
    on(&repo, 1, "12:00").ok("watchdog check --channel prod");

    repo.git("merge -q trial");
    on(&repo, 1, "14:00")
        .run("watchdog check --channel prod")
        .exits(2);
}

#[test]
fn neither_a_moved_post_nor_a_displaced_one_is_waiting() {
    let repo = Repo::stocked(&alternating("2026-09-07T01", 8));
    let notes = "[queue.notes]\npath = 'notes'\nmove_to = 'done'\ncommand = ['true']";
    repo.write(
        "kittyclaw.toml",
        format!("[channel.site]\nmax_behind = '1h'\n{CONFIG}{notes}"),
    );
    repo.write("notes/a.md", "---\nplannedFor: 2026-09-01\n---\nOwls nap\n");
    repo.commit("Configure");
    repo.ok("receipt write --channel site");
    repo.ok("queue send --queue notes");
    repo.ok("queue swap --queue posts p2 --text News --source-published 2026-09-06");
    repo.commit("Post and swap");
    assert!(repo.has("done/a.md"));
    on(&repo, 6, "05:00").ok("watchdog check --channel site");
}

#[test]
fn a_branch_that_was_tried_on_staging_waits_from_its_merge() {
    for merge in [
        "merge -q --no-ff --no-commit trial",
        "merge -q --squash trial",
    ] {
        let repo = tried_on_staging("1d");
        change(&on(&repo, 2, "00:00"), "before");
        repo.git(merge);
        on(&repo, 5, "10:00").commit("Merge");
        change(&on(&repo, 6, "00:00"), "after");
        on(&repo, 6, "09:59").ok("watchdog check --channel prod");
        on(&repo, 6, "10:00")
            .run("watchdog check --channel prod")
            .exits(2);
    }
}

#[test]
fn a_merge_by_git_pull_does_not_end_a_wait() {
    for requires in ["", "requires = 'staging'"] {
        let repo = committed(&format!(
            "[channel.staging]\n[channel.prod]\n{requires}\nbranches = ['main']\nmax_behind = '1d'"
        ));
        repo.ok("receipt write --channel staging");
        repo.ok("receipt write --channel prod");
        let colleague = repo.clone_to("colleague", "");
        change(&on(&repo, 1, "00:00"), "waits");
        on(&repo, 1, "00:00").ok("receipt write --channel staging");

        let colleague = on(&colleague, 3, "00:00");
        change(&colleague, "later");
        colleague.git("pull -q --no-rebase --no-edit");
        repo.git("pull -q --ff-only ../colleague main");
        on(&repo, 3, "01:00")
            .run("watchdog check --channel prod")
            .exits(2)
            .says("has waited 2d");
    }
}

#[test]
fn the_main_branch_of_another_repository_waits_from_its_merge() {
    let repo = committed("[channel.site]\nbranches = ['main']\nmax_behind = '1d'");
    change(&on(&repo.clone_to("upstream", ""), 1, "00:00"), "theirs");
    change(&on(&repo, 2, "00:00"), "ours");
    on(&repo, 2, "00:00").ok("receipt write");
    on(&repo, 5, "00:00").git("pull -q --no-rebase --no-edit ../upstream main");
    on(&repo, 5, "23:59").ok("watchdog check");
    on(&repo, 6, "00:00").run("watchdog check").exits(2);
}
