//! The default rule, and advice for a rule that does not fit.

use serde_json::json;

use super::paging::{PAGER, told};
use super::timetables::on;
use crate::support::{DEPLOY, Repo, column};

/// A repository without a config, whose one deploy the default rule has judged.
fn judged() -> Repo {
    let repo = Repo::new();
    on(&repo, 1, "00:05").ok("receipt write");
    on(&repo, 1, "12:00").ok("watchdog check");
    repo
}

#[test]
fn a_config_that_gives_no_rule_keeps_the_default_watch() {
    for (config, subject) in [
        (format!("[channel.deploy]\n{DEPLOY}"), "channel/deploy"),
        ("[channel.other]\nwatch = false".into(), "channel/deploy"),
        ("[channel.site]\nwas = ['deploy']".into(), "channel/site"),
    ] {
        let repo = judged();
        repo.write("kittyclaw.toml", &config);
        on(&repo, 2, "12:00")
            .run("watchdog check")
            .exits(2)
            .says(&format!("{subject} missed"));
        on(&repo, 2, "12:00")
            .run("doctor")
            .says("stays under the default rule");
        assert_eq!(
            column(&on(&repo, 2, "12:00").json("watchdog history"), "outcome"),
            json!(["on_time", "missed"])
        );
    }
}

#[test]
fn giving_a_channel_a_command_announces_no_recovery() {
    let repo = Repo::configured(PAGER);
    on(&repo, 1, "12:00").run("watchdog check").exits(2);
    repo.write(
        "kittyclaw.toml",
        format!("[channel.deploy]\n{DEPLOY}{PAGER}"),
    );
    on(&repo, 2, "12:00").run("watchdog check").exits(2);
    assert_eq!(told(&repo), "ALERT");
}

#[test]
fn another_rule_or_watch_false_ends_the_default_watch_for_good() {
    for rule in ["max_age = '30d'", "max_behind = '30d'", "watch = false"] {
        let repo = judged();
        repo.write("kittyclaw.toml", format!("[channel.deploy]\n{rule}"));
        on(&repo, 3, "12:00").ok("watchdog check");
        on(&repo, 3, "12:00")
            .run("doctor")
            .never_says("nothing says when");
        repo.write("kittyclaw.toml", "[channel.other]");
        on(&repo, 4, "12:00").ok("watchdog check");
    }
}

#[test]
fn a_channel_that_was_never_used_does_not_outlive_the_first_config() {
    let repo = Repo::new();
    repo.run("watchdog check").exits(2);
    repo.write("kittyclaw.toml", "[channel.site]");
    repo.ok("watchdog check");
}

#[test]
fn a_fresh_clone_keeps_the_default_watch_too() {
    let hub = Repo::hub("sync = 'origin'");
    let first = hub.clone_to("first", "");
    on(&first, 1, "00:05").ok("receipt write");
    on(&first, 1, "12:00").ok("watchdog check");
    first.write("kittyclaw.toml", "sync = 'origin'\n[channel.deploy]");
    first.commit("Configure");
    first.git("push -q");
    on(&hub.clone_to("second", ""), 2, "12:00")
        .run("watchdog check")
        .exits(2);
}

#[test]
fn only_an_alert_under_the_default_rule_points_to_init() {
    let repo = judged();
    on(&repo, 5, "12:00")
        .run("watchdog check")
        .says("default rule")
        .says("kittyclaw init");
    on(&repo, 5, "12:00").ok("init");
    on(&repo, 5, "12:00")
        .run("watchdog check")
        .exits(2)
        .never_says("default rule");
}

#[test]
fn successes_at_a_steady_offset_from_their_slots_point_to_the_timezone() {
    for (clocks, is_blamed) in [
        (["10:01", "10:03"], true),
        (["19:01", "19:02"], true),
        (["12:01", "12:02"], false),
        (["15:00", "19:00"], false),
    ] {
        let repo = Repo::configured(&format!("[channel.site]\nschedule = '0 12 * * *'\n{PAGER}"));
        for (day, clock) in (1..).zip(clocks) {
            on(&repo, day, clock).ok("receipt write");
        }
        on(&repo, 3, "13:30").run("watchdog check").exits(2);
        assert_eq!(
            repo.read("../texts").contains("`timezone`"),
            is_blamed,
            "{clocks:?}"
        );
    }
}
