//! `queue send` and `queue release`.

use serde_json::{Value, json};

use crate::support::queue::{CONFIG, STOCK, alternating};
use crate::support::{Repo, assert_has, column};

const NEXT_SLOT: &str = "2026-09-06T23:00:00+09:00";

/// Four rows that are ready, and a `./post` with this body.
fn posting(settings: &str, body: &str) -> Repo {
    let repo = Repo::stocked(&alternating("2026-09-06T01", 4));
    repo.write("kittyclaw.toml", format!("{settings}\n{CONFIG}command = ['./post']\nmax_failures = 2\ntimeout = '2s'\nwarn_lag = '9d'\nalert_lag = '9d'\nsimilarity = false"));
    repo.script("post", body);
    repo.commit("Post with a command");
    repo
}

fn posted(repo: &Repo) -> Vec<String> {
    let posts = repo.read("../posted");
    let id = |post: serde_json::Result<Value>| post.unwrap()["id"].as_str().unwrap().into();
    serde_json::Deserializer::from_str(&posts)
        .into_iter()
        .map(id)
        .collect()
}

#[test]
fn a_slot_has_one_post_unless_it_is_forced() {
    let repo = posting("", "cat >> ../posted; echo chatter");
    let offered = repo.json("queue next");
    assert_has(
        &repo.ok("queue send --json").json(),
        json!({ "outcome": "sent", "id": "p1", "written": true }),
    );
    assert_eq!(
        serde_json::from_str::<Value>(&repo.read("../posted")).unwrap(),
        offered
    );
    repo.run("queue send").exits(1).says("has had its post");
    repo.ok("queue send --force").says("sent p2");
    repo.at(NEXT_SLOT).ok("queue send");
    assert_eq!(
        (posted(&repo).len(), column(&repo.rows(), "id")),
        (3, json!(["p4"]))
    );
}

#[test]
fn without_slots_each_call_sends_one_row() {
    let repo = posting("", "cat >> ../posted");
    repo.write("kittyclaw.toml", "[queue.posts]\ncommand = ['./post']");
    (0..4).for_each(|_| drop(repo.ok("queue send")));
    repo.run("queue send").exits(1).says("no row is ready");
    assert_eq!(posted(&repo), ["p1", "p2", "p3", "p4"]);
}

#[test]
fn a_row_that_keeps_failing_is_set_aside_until_it_is_released() {
    let repo = posting("", "tee -a ../posted | grep -qv '\"p1\"' || [ -e mended ]");
    repo.run("queue send").exits(2).says("failure 1 of 2");
    repo.ok("watchdog check");
    repo.run("queue send").exits(2).says("queue release p1");
    repo.ok("queue send").says("sent p2");
    repo.run("watchdog check").exits(1).says("failing");
    repo.write("mended", "");
    assert_eq!(repo.json("queue release p1")["released"], true);
    repo.at(NEXT_SLOT).ok("queue send").says("sent p1");
    repo.ok("watchdog check");
}

#[test]
fn a_job_that_dies_or_times_out_may_have_posted() {
    for (death, settle, next) in [
        ("kill -9 $PPID", "done", "p3"),
        ("exec sleep 60", "release", "p1"),
    ] {
        let repo = posting(
            "",
            &format!("cat >> ../posted; [ -e died ] || {{ touch died; {death}; }}"),
        );
        assert_ne!(repo.run("queue send").code, 0);
        repo.run("queue send").exits(1);
        let later = repo.at(NEXT_SLOT);
        later.ok("queue send").says("sent p2");
        later
            .run("watchdog check")
            .exits(1)
            .says("send_unknown")
            .says("p1");
        later.ok(&format!("queue {settle} p1"));
        later.ok("watchdog check");
        later.ok("queue send --force");
        assert_eq!(posted(&repo), ["p1", "p2", next]);
    }
}

#[test]
fn a_receipt_follows_its_row_through_a_lost_push_and_a_relabel() {
    let hub = posting("sync = 'origin'", "cat >> ../posted")
        .clone_to("hub.git", "--bare")
        .with_journal();
    let [runner, planner] = ["runner", "planner"].map(|name| hub.clone_to(name, ""));
    runner.ok("queue send");
    planner.write(
        STOCK,
        planner
            .read(STOCK)
            .replace("2026-09-06T01", "2026-09-05T23"),
    );
    planner.at(NEXT_SLOT).ok("queue send");
    assert_eq!(
        (posted(&hub), column(&planner.rows(), "id")),
        (vec!["p1".into(), "p2".into()], json!(["p3", "p4"]))
    );
}

#[test]
fn nothing_is_sent_without_the_remote() {
    let hub = posting("sync = 'origin'", "cat >> ../posted")
        .clone_to("hub.git", "--bare")
        .with_journal();
    let runner = hub.clone_to("runner", "");
    runner.git("remote set-url origin ../gone");
    runner.run("queue send").exits(3).says("nothing was sent");
    assert!(posted(&hub).is_empty());
}

#[test]
fn only_a_journal_that_holds_a_claim_on_a_post_is_of_format_2() {
    let repo = posting("", "true");
    repo.ok("queue done p1");
    repo.ok("run -- true");
    assert!(repo.records().iter().all(|record| record["v"] == 1));
    repo.ok("queue send --force");
    assert_eq!(column(&repo.records_of("send").into(), "v"), json!([2]));
}

#[test]
fn a_row_keeps_its_key_through_an_outage_a_timeout_at_the_gateway_and_a_new_label() {
    let repo = posting(
        "",
        "echo $KITTYCLAW_POST_KEY >> ../keys; exit $(cat ../answer)",
    );
    let send = |answer: &str| {
        repo.write("../answer", answer);
        repo.run("queue send --force")
    };
    send("75").exits(1);
    send("74").exits(2).says("may or may not");
    assert_eq!(repo.json("queue lag")["reasons"], json!(["send_unknown"]));
    repo.ok("queue release p1");
    repo.write(
        STOCK,
        repo.read(STOCK).replace("2026-09-06T01", "2026-09-05T23"),
    );
    send("0").says("sent p1");
    send("0").says("sent p2");

    let keys = repo.read("../keys");
    let keys = Vec::from_iter(keys.lines());
    assert_eq!(keys[..3], [keys[0]; 3]);
    assert_ne!(keys[3], keys[0]);
}

#[test]
fn a_replaced_clock_that_takes_a_post_through_a_freeze_is_remarked_on() {
    let row = "{\"id\":\"a\",\"plannedFor\":\"2020-01-01\",\"text\":\"Owls nap\"}\n";
    for command in ["queue send", "queue next"] {
        for is_frozen in [false, true] {
            let repo =
                crate::queue::keeping::kept("q.jsonl", "command = ['cat']", &[("q.jsonl", row)]);
            if is_frozen {
                repo.without("KITTYCLAW_NOW").ok("freeze --for 1d");
            }
            let ran = repo.at("2099-01-01T00:00:00Z").ok(command).says("Owls nap");
            assert_eq!(ran.stderr.contains("KITTYCLAW_NOW is set"), is_frozen);
        }
    }
}
