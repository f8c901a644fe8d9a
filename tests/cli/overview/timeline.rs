//! `timeline`, and what was live at a time.

use serde_json::json;

use crate::deploy::releases::{change, committed};
use crate::support::{Repo, assert_has, column};
use crate::watchdog::timetables::on;

/// A night on which a bad commit went past a freeze, and was rolled back.
struct Night {
    repo: Repo,
    good: String,
    bad: String,
}

fn eventful_night() -> Night {
    let repo = committed("[channel.site]\ncommand = ['true']\n[channel.other]");
    let at = |clock| on(&repo, 1, clock).with("KITTYCLAW_ACTOR", "release-bot");
    let good = repo.git("rev-parse HEAD");
    at("01:00").ok("run --channel site");
    let bad = change(&at("01:30"), "<b>checkout");
    at("02:00").ok("freeze --for 1h --message 'the sale'");
    at("02:10").ok("run --channel site --override frozen --message 'cannot wait'");
    at("03:00").ok("receipt write --channel other --exit-code 7");
    at("03:10").run("watchdog check").exits(1);
    at("04:00").ok("rollback --channel site");
    let repo = at("05:00");
    repo.ok("retry reset --channel site");
    Night { repo, good, bad }
}

#[test]
fn the_timeline_lists_each_event_in_order_with_its_commits() {
    let Night { repo, good, bad } = eventful_night();
    let all = repo.json("timeline");
    assert_eq!(
        column(&all, "kind"),
        json!([
            "deploy", "freeze", "override", "deploy", "failure", "incident", "rollback", "reset"
        ])
    );
    let commits = [format!("{bad:.10} Change <b>checkout")];
    assert_has(
        &all[3],
        json!({ "commit": bad, "commits": commits, "actor": "release-bot" }),
    );
    assert_has(&all[6], json!({ "commit": good, "commits": commits }));
}

#[test]
fn the_timeline_is_narrowed_to_a_known_channel_and_a_period() {
    let repo = eventful_night().repo;
    let part =
        repo.json("timeline --channel site --since 2026-09-01T02:00 --until 2026-09-01T03:30");
    assert_eq!(
        column(&part, "kind"),
        json!(["freeze", "override", "deploy"])
    );
    repo.run("timeline --channel nope").exits(3);
}

#[test]
fn the_report_shows_an_override_and_what_is_waiting() {
    let repo = eventful_night().repo;
    repo.run("report -o -")
        .says("let past frozen")
        .says("waiting: ")
        .says("&lt;b&gt;checkout");
}

#[test]
fn live_looks_back_to_a_time() {
    let Night { repo, good, bad } = eventful_night();
    for (time, commit) in [
        ("2026-09-01T00:30", json!(null)),
        ("3h 30m", json!(good)),
        ("2026-09-01T03:00", json!(bad)),
    ] {
        assert_eq!(
            repo.json(&format!("live --channel site --at '{time}'"))[0]["commit"],
            commit
        );
    }
}

#[test]
fn a_fleet_has_a_timeline_and_looks_back_too() {
    let Night { repo, bad, .. } = eventful_night();
    repo.write("../list", "repo");
    repo.ok("timeline --fleet ../list").says("repo: site");
    repo.ok("live --fleet ../list --at 2h").says(&bad[..10]);
}

#[test]
fn a_long_timeline_keeps_its_order_although_a_clock_was_slow() {
    let repo = committed("");
    let minute = |n: i64| {
        chrono::DateTime::from_timestamp(1_788_000_000 + n * 60, 0)
            .unwrap()
            .format("%FT%T.000Z")
            .to_string()
    };
    let receipt = |n: i64| {
        let mut body = json!({ "kind": "receipt", "channel": "deploy", "run": format!("r{n}"), "status": "success", "message": n.to_string(), "at": minute(n) });
        // Every tenth writer's clock is 25 minutes slow, and it knows which deploy it follows.
        if n % 10 == 9 {
            body["at"] = minute(n - 25).into();
            body["follows"] = minute(n - 1).into();
        }
        body
    };
    repo.forge((30..900).map(receipt));
    assert_eq!(
        column(&repo.json("timeline"), "message"),
        json!(Vec::from_iter((30..900).map(|n| n.to_string())))
    );
    assert_eq!(repo.ok("timeline").stdout.lines().count(), 871);
}
