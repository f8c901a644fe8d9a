//! `timeline`, and what was live at a time.

use serde_json::json;

use crate::deploy::releases::{change, committed};
use crate::support::{assert_has, column};
use crate::watchdog::timetables::on;

#[test]
fn the_timeline_tells_one_story_and_live_looks_back() {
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
    let part =
        repo.json("timeline --channel site --since 2026-09-01T02:00 --until 2026-09-01T03:30");
    assert_eq!(
        column(&part, "kind"),
        json!(["freeze", "override", "deploy"])
    );
    repo.run("timeline --channel nope").exits(3);
    repo.run("report -o -")
        .says("let past frozen")
        .says("waiting: ")
        .says("&lt;b&gt;checkout");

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
