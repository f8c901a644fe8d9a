use std::process::Command;

use serde_json::{Value, json};

use crate::support::queue::{CONFIG, STOCK, alternating};
use crate::support::{BINARY, JOURNAL, Ran, Repo, assert_has, column, race};

const DAILY: &str = "[channel.daily]\nschedule = \"0 0 * * *\"\ngrace = \"8h\"\n";

/// The first subject's reasons, without touching its incident.
pub fn reasons(repo: &Repo, now: &str) -> Value {
    repo.at(now).json("watchdog check --dry-run")["checks"][0]["reasons"].clone()
}

#[test]
fn a_silent_day_is_one_incident_which_a_success_in_another_worktree_resolves() {
    let repo = Repo::new();
    repo.at("2026-08-29T03:00:00Z").ok("receipt write");
    repo.at("2026-08-30T07:59:59Z").ok("watchdog check");

    let eight = repo.at("2026-08-30T08:00:00Z");
    let checks: Vec<_> = race((0..12).map(|_| eight.command("watchdog check --json")))
        .into_iter()
        .map(|ran| ran.exits(2).json())
        .collect();
    let opened: Vec<_> = checks
        .iter()
        .flat_map(|check| check["opened"].as_array().unwrap())
        .collect();
    assert_eq!((opened.len(), repo.records_of("incident").len()), (1, 1));
    let expected = json!({ "subject": "channel/deploy", "status": "alert", "reasons": ["missed"], "incident": opened[0],
        "slot": "2026-08-30T00:00:00.000Z", "lastSuccessAt": "2026-08-29T03:00:00.000Z" });
    checks
        .iter()
        .for_each(|check| assert_has(&check["checks"][0], expected.clone()));

    repo.worktree("other")
        .at("2026-08-30T11:30:34Z")
        .ok("receipt write");
    assert_has(
        &repo.ok("watchdog check --json").json(),
        json!({ "status": "ok", "opened": [], "resolved": opened }),
    );
    let incident = json!({ "id": opened[0], "status": "resolved", "level": "alert", "reasons": ["missed"],
        "openedAt": "2026-08-30T08:00:00.000Z", "resolvedAt": "2026-08-30T12:00:00.000Z" });
    assert_has(&repo.json("incident list")[0], incident);
    assert_eq!(repo.json("incident list --open"), json!([]));
}

#[test]
fn it_works_in_crons_bare_environment_in_any_zone() {
    let repo = Repo::new();
    repo.ok("receipt write --at 2026-08-29T23:59:59");
    for zone in ["UTC", "Pacific/Kiritimati", "America/Los_Angeles"] {
        for (now, code) in [("2026-08-30 07:59", 0), ("2026-08-30 08:00", 2)] {
            let mut cron = Command::new(BINARY);
            cron.env_clear()
                .envs([("TZ", zone), ("KITTYCLAW_NOW", now)])
                .current_dir("/");
            Ran::of(cron.arg("-C").arg(&repo.dir).args(["watchdog", "check"])).exits(code);
        }
    }
}

#[test]
fn quiet_prints_a_change() {
    let repo = Repo::configured(DAILY);
    let first = repo
        .run("watchdog check --quiet")
        .exits(2)
        .says("the work left no trace")
        .says("opened incident");
    assert!(
        first
            .stdout
            .starts_with("KITTYCLAW CRITICAL - channel/daily missed | ok=0 warn=0 alert=1\n")
    );
}

#[test]
fn a_check_that_finds_no_change_prints_and_appends_nothing() {
    let repo = Repo::configured(DAILY);
    repo.run("watchdog check").exits(2);
    let journal = repo.read(JOURNAL);
    repo.at("2026-09-04T12:00:00Z")
        .run("watchdog check --quiet")
        .exits(2)
        .says_nothing();
    assert_eq!(repo.read(JOURNAL), journal);
}

#[test]
fn a_dry_run_writes_nothing() {
    let repo = Repo::new();
    repo.run("watchdog check --dry-run")
        .exits(2)
        .says("would have opened");
    assert!(!repo.has(".git/kittyclaw"));
}

#[test]
fn an_incident_worsens_in_place_and_keeps_a_timeline() {
    let repo = Repo::configured(DAILY);
    repo.at("2026-08-29T01:00:00Z").ok("receipt write");
    repo.at("2026-08-30T01:00:00Z")
        .ok("receipt write --exit-code 9");
    let id = repo
        .at("2026-08-30T02:00:00Z")
        .run("watchdog check --json")
        .exits(1)
        .json()["opened"][0]
        .as_str()
        .unwrap()
        .to_owned();
    repo.run("watchdog check -q")
        .exits(2)
        .says("the work failed")
        .says("exit code 9")
        .says("updated incident");
    repo.ok(&format!("incident ack {} --message 'on it'", &id[..6]));
    repo.ok("receipt write");
    repo.ok("watchdog check");
    let shown = repo.json(&format!("incident show {id}"));
    assert_eq!(
        column(&shown["timeline"], "event"),
        json!(["opened", "updated", "acknowledged", "resolved"])
    );
    assert_has(
        &shown,
        json!({ "level": "alert", "reasons": ["missed", "failed"] }),
    );
    repo.run(&format!("incident ack {id}"))
        .exits(2)
        .says("resolved already");
}

#[test]
fn slots_follow_the_channels_zone_weekdays_and_early() {
    let repo = Repo::configured(
        "[channel.c]\nschedule = \"0 9 * * 1-5\"\ntimezone = \"Europe/Paris\"\nearly = \"2m\"",
    );
    repo.at("2026-10-23T08:58:00+02:00").ok("receipt write");
    assert_eq!(reasons(&repo, "2026-10-26T09:59:00+01:00"), json!([]));
    repo.at("2026-10-26T08:57:59+01:00").ok("receipt write");
    repo.at("2026-10-26T10:00:00+01:00")
        .run("watchdog check")
        .exits(2)
        .says("slot at 2026-10-26 09:00 CET");
}

#[test]
fn max_age_is_inclusive() {
    let repo = Repo::configured("[channel.c]\nmax_age = \"26h\"\n[channel.unscheduled]");
    repo.ok("receipt write --channel c");
    assert_eq!(reasons(&repo, "2026-08-31T14:00:00Z"), json!([]));
    assert_eq!(reasons(&repo, "2026-08-31T14:00:01Z"), json!(["missed"]));
}

#[test]
fn the_max_age_flag_overrides_the_config() {
    let repo = Repo::configured("[channel.c]\nmax_age = \"26h\"");
    repo.ok("receipt write");
    repo.ok("watchdog check");
    repo.at("2026-08-30T12:02:00Z")
        .run("watchdog check --channel c --max-age 90s")
        .exits(2);
}

#[test]
fn a_check_of_an_unknown_name_is_unknown() {
    let repo = Repo::configured(DAILY);
    repo.run("watchdog check --channel typo")
        .exits(3)
        .says("KITTYCLAW UNKNOWN");
}

#[test]
fn each_target_needs_a_success() {
    let repo = Repo::configured(&format!("{DAILY}targets = [\"fr\", \"en\"]"));
    repo.ok("receipt write --target fr");
    repo.run("watchdog check")
        .exits(2)
        .says("no success of en for the slot");
    repo.ok("receipt write --target en");
    repo.ok("watchdog check");
}

#[test]
fn a_success_without_targets_counts_for_all() {
    let repo = Repo::configured(&format!("{DAILY}targets = [\"fr\", \"en\"]"));
    repo.at("2026-08-31T01:00:00Z").ok("receipt write");
    assert_eq!(reasons(&repo, "2026-08-31T12:00:00Z"), json!([]));
}

#[test]
fn failures_count_in_a_row_and_a_back_dated_success_does_not_clear_them() {
    let repo = Repo::configured("[channel.c]\nfailures = 2");
    repo.ok("receipt write --status failure");
    repo.ok("watchdog check");
    repo.ok("receipt write --status failure");
    repo.ok("receipt write --at 2026-08-01");
    repo.run("watchdog check")
        .exits(1)
        .says("failed 2 times in a row");
    repo.ok("receipt write");
    repo.ok("watchdog check");
}

#[test]
fn a_run_is_stuck_until_it_ends_or_a_later_one_succeeds_or_a_reset() {
    for (cure, cured) in [
        ("receipt write --run r --status cancelled", true),
        ("receipt write", true),
        ("retry reset", true),
        ("receipt write --run overlapping", false),
    ] {
        let repo = Repo::configured("[channel.c]");
        repo.ok("receipt write --run r --status started");
        repo.at("2026-08-30T12:50:00Z")
            .ok("receipt write --run overlapping --status started");
        assert_eq!(reasons(&repo, "2026-08-30T13:00:00Z"), json!([]));
        assert_eq!(reasons(&repo, "2026-08-30T13:00:01Z"), json!(["stuck"]));
        repo.at("2026-08-30T13:10:00Z").ok(cure);
        assert_eq!(
            reasons(&repo, "2026-08-30T13:20:00Z") == json!([]),
            cured,
            "{cure}"
        );
    }
}

#[test]
fn a_receipt_from_the_future_is_not_fresh_and_hides_no_other() {
    let repo = Repo::new();
    repo.at("2027-01-01T00:00:00Z").ok("receipt write");
    assert_eq!(
        reasons(&repo, "2026-08-30T12:00:00Z"),
        json!(["missed", "clock_skew"])
    );
    repo.at("2026-08-30T12:05:00Z").ok("receipt write");
    assert_eq!(
        reasons(&repo, "2026-08-30T12:00:00Z"),
        json!(["clock_skew"])
    );
}

#[test]
fn only_a_full_check_resolves_what_is_no_longer_configured() {
    let repo = Repo::configured("[channel.a]\nmax_age = \"1h\"\n[channel.b]\nmax_age = \"1h\"");
    repo.run("watchdog check").exits(2);
    repo.write("kittyclaw.toml", "[channel.a]");
    repo.ok("watchdog check --channel a");
    assert_eq!(
        column(&repo.json("incident list --open"), "subject"),
        json!(["channel/b"])
    );
    repo.ok("watchdog check");
    assert_eq!(repo.json("incident list --open"), json!([]));
}

#[test]
fn a_pause_excuses_its_own_slots_and_no_others() {
    let repo = Repo::configured(DAILY);
    repo.ok("receipt write");
    repo.ok("watchdog pause daily --for 2d");
    assert_eq!(
        repo.at("2026-08-31T12:00:00Z")
            .ok("watchdog check --json")
            .json()["checks"][0]["status"],
        "paused"
    );
    assert_eq!(reasons(&repo, "2026-09-01T13:00:00Z"), json!([]));
    assert_eq!(reasons(&repo, "2026-09-02T12:00:00Z"), json!(["missed"]));
}

#[test]
fn a_pause_hides_an_earlier_miss_only_until_it_is_resumed() {
    let repo = Repo::configured(DAILY);
    repo.ok("receipt write");
    let later = repo.at("2026-09-02T12:00:00Z");
    later.run("watchdog check").exits(2);
    later.ok("watchdog pause daily --until 2026-10-01");
    later.ok("watchdog check");
    assert_eq!(repo.records_of("incident").len(), 1);
    let resumed = repo.at("2026-09-04T12:00:00Z");
    resumed.ok("watchdog resume daily");
    resumed
        .run("watchdog check")
        .exits(2)
        .says("slot at 2026-09-02 00:00");
    assert_eq!(
        column(&json!(repo.records_of("pause")), "until")[1],
        Value::Null
    );
}

#[test]
fn a_pause_of_an_unknown_name_lists_the_known_ones() {
    let repo = Repo::configured(DAILY);
    repo.run("watchdog pause typo --for 1h")
        .exits(3)
        .says("channel/daily");
}

#[test]
fn history_says_how_each_slot_went() {
    let repo = Repo::configured(DAILY);
    repo.at("2026-08-26T08:00:00Z").ok("receipt write");
    repo.at("2026-08-27T08:00:01Z").ok("receipt write");
    repo.at("2026-08-29T07:00:00Z")
        .ok("watchdog pause daily --for 2h");
    let history = repo.at("2026-08-30T07:00:00Z").json("watchdog history");
    assert_eq!(
        column(&history, "outcome"),
        json!(["on_time", "late", "missed", "paused", "pending"])
    );
    assert_has(
        &history[0],
        json!({ "channel": "daily", "slot": "2026-08-26T00:00:00.000Z" }),
    );
    assert_eq!(
        repo.json("watchdog history --since 2026-08-25")[0]["outcome"],
        "missed"
    );
}

#[test]
fn a_queue_is_judged_in_the_main_worktree() {
    let repo = Repo::stocked(&alternating("2026-09-03T06", 28));
    let linked = repo.worktree("linked");
    linked.stock(&alternating("2026-09-06T23", 28));
    linked.commit("Realign");
    let check = linked.run("watchdog check --json").exits(2).json();
    assert_has(
        &check["checks"][0],
        json!({ "subject": "queue/posts", "reasons": ["lag", "drift"] }),
    );
}

#[test]
fn a_queue_that_is_missing_here_can_be_judged_at_its_watch_rev() {
    let repo = Repo::stocked(&alternating("2026-09-06T23", 28));
    repo.git("branch linked");
    std::fs::remove_file(repo.dir.join(STOCK)).unwrap();
    assert_eq!(
        repo.run("watchdog check --json").exits(2).json()["checks"][0]["reasons"],
        json!(["unreadable"])
    );
    repo.write("kittyclaw.toml", format!("{CONFIG}watch_rev = \"linked\""));
    repo.ok("watchdog check").says("resolved incident");
}
