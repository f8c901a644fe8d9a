//! The cap, the delays, and what resets them.

use serde_json::{Value, json};

use crate::support::{JOURNAL, Repo, assert_has, column, race, wait_until};
use crate::watchdog::checks::reasons;

const FAIL: &str = "-- sh -c 'echo $KITTYCLAW_ATTEMPT >> attempts; exit 7'";

fn minute(n: u32) -> String {
    format!("2026-08-30T{:02}:{:02}:00Z", 12 + n / 60, n % 60)
}

#[track_caller]
pub fn refusal(repo: &Repo, flags: &str) -> Value {
    let before = repo.read(JOURNAL);
    let refused = repo.run(&format!("run --json {flags}")).exits(75).json()["refused"].clone();
    assert_eq!(repo.read(JOURNAL), before);
    refused
}

fn blocked() -> Repo {
    let repo = Repo::configured(
        "[channel.c]\nmax_age = \"1h\"\nretry = { max_runs = 2, backoff = \"0s\" }",
    );
    (0..2).for_each(|_| drop(repo.run(&format!("run {FAIL}")).exits(7)));
    repo
}

#[test]
fn failures_wait_longer_each_time_and_attempt_six_never_starts() {
    let repo = Repo::configured("[channel.c]");
    for (at, next) in [(0, 1), (1, 3), (3, 7), (7, 15)] {
        repo.at(&minute(at)).run(&format!("run {FAIL}")).exits(7);
        let just_before = repo.at(&minute(next - 1).replace(":00Z", ":59.999Z"));
        assert_eq!(refusal(&just_before, FAIL), "backing_off");
        assert_has(
            &just_before.json("retry status")[0],
            json!({ "state": "backing_off", "availableAt": minute(next).replace('Z', ".000Z") }),
        );
        just_before.run("watchdog check").exits(1);
    }
    repo.at(&minute(15))
        .run(&format!("run --retry {FAIL}"))
        .exits(7)
        .says("now blocked");
    repo.commit("A new commit resets nothing");
    for now in [&minute(16), "2026-09-30T00:00:00Z"] {
        assert_eq!(refusal(&repo.at(now), FAIL), "blocked");
        repo.at(now)
            .run("watchdog check")
            .exits(2)
            .says("blocked after 5 attempts");
    }
    assert_eq!(repo.read("attempts"), "1\n2\n3\n4\n5\n");
    assert_eq!(
        column(&json!(repo.records_of("retry")), "event"),
        json!(["blocked"])
    );
    assert_eq!(
        column(&json!(repo.records_of("incident")), "event"),
        json!(["opened", "updated"])
    );
    assert_has(
        &repo.json("retry status")[0],
        json!({ "channel": "c", "subject": null, "state": "blocked", "attempts": 5 }),
    );
}

#[test]
fn the_delay_has_a_ceiling() {
    let repo = Repo::configured("[channel.c]\nretry = { backoff = \"20m\" }");
    repo.run("run -- false").exits(1);
    repo.at(&minute(20)).run("run -- false").exits(1);
    assert_eq!(
        repo.at(&minute(20)).json("retry status")[0]["availableAt"],
        "2026-08-30T12:50:00.000Z"
    );
}

#[test]
fn only_the_listed_events_reset_the_count() {
    for (event, resets) in [
        ("retry reset", true),
        ("receipt write", true),
        ("receipt write --subject s --version 1", false),
        ("receipt write --at 2026-08-01", false),
        ("receipt write --channel other", false),
        ("receipt write --status cancelled", false),
        ("receipt import log", false),
        ("retry reset --subject s", false),
        ("retry stop", false),
    ] {
        let repo = blocked();
        repo.write("log", r#"{"at":"2026-08-30T12:00:00Z","status":"success"}"#);
        repo.ok(event);
        assert_eq!(
            repo.run("run -- true").code,
            if resets { 0 } else { 75 },
            "{event}"
        );
    }
}

#[test]
fn becoming_blocked_updates_an_incident_that_is_an_alert_already() {
    let repo = Repo::configured("[channel.c]\nmax_age = \"1h\"\nretry = { max_runs = 1 }");
    repo.run("watchdog check").exits(2);
    repo.run("run -- sh -c 'kittyclaw watchdog check | grep -v blocked | grep running; exit 1'")
        .says("still running");
    repo.run("watchdog check -q")
        .exits(2)
        .says("updated incident");
    repo.run("watchdog check -q").exits(2).says_nothing();
}

#[test]
fn succeeding_on_an_unchanged_version_stops_at_the_cap() {
    let repo = Repo::configured("[channel.c]");
    let on = |subject, version: &str| format!("--subject {subject} --version '{version}' -- true");
    for version in ["2026-08-29T09:15:02.1Z", "2026-08-29 09:15:02.100"]
        .iter()
        .cycle()
        .take(5)
    {
        repo.ok(&format!("run {}", on("t-1", version)));
    }
    repo.run(&format!("run {}", on("t-1", "2026-08-29T09:15:02.1Z")))
        .exits(75);
    assert_eq!(
        refusal(&repo, &on("t-1", "2026-08-29T11:15:02.1+02:00")),
        "blocked"
    );
    repo.ok(&format!("run {}", on("t-2", "1")));
    repo.ok("run -- true");
    assert_eq!(
        (reasons(&repo, &minute(0)), repo.records_of("retry").len()),
        (json!(["blocked"]), 1)
    );
    repo.ok(&format!("run {}", on("t-1", "2026-08-29T09:15:02.2Z")));
    assert_eq!(reasons(&repo, &minute(0)), json!([]));
}

#[test]
fn a_run_id_succeeds_once() {
    let repo = blocked();
    repo.ok("retry reset");
    repo.run(&format!("run --run r {FAIL}")).exits(7);
    repo.ok("retry reset");
    assert_eq!(repo.json("run --run r -- true")["attempt"], 2);
    assert_eq!(repo.json(&format!("run --run r {FAIL}"))["ran"], false);
}

#[test]
fn a_dozen_racing_runs_from_different_worktrees_deploy_once() {
    let repo = Repo::configured(
        "[channel.c]\nschedule = \"@daily\"\ngrace = \"20h\"\ncommand = [\"sh\", \"-c\", \"echo x >> ../deploys\"]",
    );
    let worktrees: Vec<_> = (0..12).map(|n| repo.worktree(&format!("w{n}"))).collect();
    assert!(
        race(
            worktrees
                .iter()
                .map(|worktree| worktree.command("run --if-due"))
        )
        .iter()
        .all(|ran| [0, 75].contains(&ran.code))
    );
    repo.at("2026-08-30T23:59:59Z")
        .ok("run --if-due --quiet")
        .says_nothing();
    assert_eq!(repo.read("../deploys"), "x\n");
    repo.at("2026-08-31T00:00:00Z").ok("run --if-due");
    assert_eq!(repo.read("../deploys"), "x\nx\n");
}

#[test]
fn if_due_needs_a_schedule_and_judges_only_the_targets_asked_for() {
    Repo::configured("[channel.c]")
        .run("run --if-due -- true")
        .exits(3)
        .says("`schedule` or `max_age`");
    let repo = Repo::configured("[channel.c]\nmax_age = \"1h\"\ntargets = [\"fr\", \"en\"]");
    let ran = |target| {
        repo.json(&format!("run --if-due --target {target} -- true"))["status"] == "success"
    };
    assert_eq!([ran("fr"), ran("fr"), ran("en")], [true, false, true]);
}

fn retry_log(repo: &Repo) -> String {
    repo.read(&format!("{JOURNAL}.retry.log"))
}

#[test]
fn a_detached_retry_goes_on_to_the_cap_and_no_further() {
    let repo =
        Repo::configured("[channel.c]\nretry = { backoff = \"20ms\" }").without("KITTYCLAW_NOW");
    repo.run(&format!("run --retry {FAIL}"))
        .exits(7)
        .says("retrying in 20ms");
    wait_until("it is blocked", || retry_log(&repo).contains("now blocked"));
    assert_eq!(repo.read("attempts"), "1\n2\n3\n4\n5\n");
    assert_eq!(
        column(&json!(repo.records_of("retry")), "event"),
        json!(["armed", "armed", "armed", "armed", "blocked"])
    );
}

#[test]
fn a_detached_retry_does_nothing_if_anything_came_first() {
    let repos = ["retry stop", "retry reset", "receipt write", "run -- false"].map(|event| {
        let repo =
            Repo::configured("[channel.c]\nretry = { backoff = \"1h\", max_backoff = \"1h\" }");
        repo.run(&format!("run --retry {FAIL}")).exits(7);
        assert_eq!(reasons(&repo, &minute(70)), json!(["failed"]));
        assert_eq!(
            reasons(&repo, &minute(71)),
            json!(["failed", "retry_overdue"])
        );
        repo.at(&minute(61)).run(event);
        repo
    });
    for repo in repos {
        wait_until("the retry has given up", || {
            retry_log(&repo).contains("no longer needed")
        });
        assert_eq!(repo.read("attempts"), "1\n");
        assert!(
            !reasons(&repo, &minute(90))
                .to_string()
                .contains("retry_overdue")
        );
    }
}

#[test]
fn a_manual_stop_holds_if_due_for_the_slot_and_arms_no_retry() {
    let repo = Repo::configured("[channel.c]\nschedule = \"@daily\"");
    repo.run("run --retry -- sh -c 'kittyclaw retry stop; exit 1'")
        .exits(1)
        .never_says("retrying");
    assert_eq!(refusal(&repo.at(&minute(5)), "--if-due -- true"), "stopped");
    assert_eq!(repo.json("retry status")[0]["state"], "stopped");
    repo.at("2026-08-31T00:00:00Z")
        .ok("run --if-due -- true")
        .says("attempt 2");
    repo.run("retry stop --channel typo").exits(3);
}
