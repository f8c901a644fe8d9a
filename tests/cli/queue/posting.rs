//! `next` and `done`: nothing that happens after a post has gone out makes it go out again.

use serde_json::{Value, json};

use crate::support::queue::{CONFIG, MORNING, STOCK, alternating, lines, text};
use crate::support::{JOURNAL, Repo, assert_has, column};

const BEHIND: &str = "2026-09-03T06";

fn next(repo: &Repo) -> Value {
    repo.json("queue next")["id"].clone()
}

#[test]
fn running_the_job_slot_by_slot_matches_the_projection() {
    let mut stock = alternating("2026-09-06T06", 6);
    stock[1]["text"] = "TODO".into();
    stock[3]["text"] = text(1).into();
    let repo = Repo::stocked(&stock);
    let projection = repo.json("queue project");
    assert_eq!(
        column(&projection, "id"),
        json!(["p1", "p3", "p5", "p6", "p4", "p2"])
    );
    for row in &projection.as_array().unwrap()[..5] {
        let slot = repo.at(row["projectedPostAt"].as_str().unwrap());
        assert_eq!(next(&slot), row["id"]);
        slot.ok(&format!("queue done {}", row["id"].as_str().unwrap()));
        if row["id"] == "p6" {
            assert_eq!(
                repo.at("2026-09-13T22:59:00+09:00")
                    .run("queue next --json")
                    .exits(1)
                    .json(),
                Value::Null
            );
        }
    }
    assert_eq!(column(&repo.rows(), "id"), json!(["p2"]));
}

#[test]
fn done_records_the_text_and_both_clocks_once() {
    let stock = alternating(BEHIND, 3);
    let repo = Repo::stocked(&stock);
    assert_eq!(
        repo.json("queue next"),
        json!({ "id": "p1", "plannedFor": stock[0]["plannedFor"], "text": text(1), "row": stock[0] })
    );
    repo.ok("queue done p1 --dry-run");
    repo.run("queue done @1").exits(3).says("takes an id");
    repo.run("queue done p9").exits(3).says("no pending row");
    assert_eq!(
        (repo.records_of("receipt").len(), repo.read(STOCK)),
        (0, lines(&stock))
    );

    repo.ok("queue done p1");
    assert_eq!(
        repo.at("2026-12-01T00:00:00Z").json("queue done p1")["repeated"],
        true
    );

    assert_has(
        &repo.records_of("receipt")[0],
        json!({ "channel": "posts", "status": "success", "message": text(1), "post": { "id": "p1", "file": STOCK, "label": "2026-09-02T21:00:00.000Z", "match": "changed" } }),
    );
    assert_eq!(repo.records_of("receipt")[0].get("meta"), None);
    assert_eq!(
        (repo.records_of("receipt").len(), repo.read(STOCK)),
        (1, lines(&stock[1..]))
    );
}

#[test]
fn a_crash_between_the_receipt_and_the_rewrite_never_sends_the_row_again() {
    let mut stock = alternating(BEHIND, 3);
    stock[0]["repost"] = true.into();
    let repo = Repo::stocked(&stock);
    repo.ok("queue done p1");
    repo.git("checkout -q .");
    let months_later = repo.at("2026-12-01T00:00:00Z");
    assert_eq!(
        (next(&repo), next(&months_later)),
        (json!("p2"), json!("p2"))
    );
    assert_eq!(months_later.json("queue lag")["pending"], 2);
    for command in ["realign", "done p1"] {
        months_later.ok(&format!("queue {command}"));
        assert_eq!(column(&repo.rows(), "id"), json!(["p2", "p3"]));
        repo.git("checkout -q .");
    }
    assert_eq!(repo.records_of("receipt").len(), 1);
}

#[test]
fn a_broken_neighbour_does_not_fail_done() {
    let stock = alternating(BEHIND, 2);
    for (neighbour, rewritten) in [
        (&b"{\"id\": oops\n"[..], true),
        (b"{\"text\":\"caf\xe9\"}\n", false),
    ] {
        let repo = Repo::stocked(&stock);
        repo.write(STOCK, [neighbour, lines(&stock).as_bytes()].concat());
        assert_eq!(repo.ok("queue done p1 --json").json()["written"], rewritten);
        assert!(
            std::fs::read(repo.dir.join(STOCK))
                .unwrap()
                .starts_with(neighbour)
        );
        assert_eq!(
            repo.run("queue next").never_says("p1").code,
            if rewritten { 0 } else { 2 }
        );
        repo.stock(&stock);
        assert_eq!(next(&repo), "p2");
    }
}

#[test]
fn an_array_that_breaks_after_the_post_still_gets_its_receipt() {
    let repo = Repo::configured(&CONFIG.replace(STOCK, "q.json")).at(MORNING);
    let whole = json!(alternating(BEHIND, 2)).to_string();
    repo.write("q.json", &whole[..whole.len() - 9]);
    repo.ok("queue done p1").says("stays in the file");
    repo.write("q.json", whole);
    assert_eq!(next(&repo), "p2");
}

#[test]
fn either_write_alone_keeps_the_row_from_being_offered() {
    let repo = Repo::stocked(&alternating(BEHIND, 28));
    repo.sh("trap '' XFSZ; ulimit -f 2; kittyclaw queue done p1")
        .exits(1)
        .says("stays in the file");
    assert_eq!(next(&repo), "p2");
    repo.sh(&format!("rm {JOURNAL}.lock && mkdir {JOURNAL}.lock"))
        .exits(0);
    repo.run("queue done p2").exits(1).says("has no receipt");
    assert_eq!(
        (next(&repo), &repo.rows()[0]["id"]),
        (json!("p3"), &json!("p3"))
    );
}

#[test]
fn a_failed_sync_does_not_fail_done() {
    let repo = Repo::stocked(&alternating(BEHIND, 2));
    repo.write("kittyclaw.toml", format!("sync = \"../gone\"\n{CONFIG}"));
    repo.ok("queue done p1").says("cannot sync");
    repo.write("kittyclaw.toml", CONFIG);
    assert_eq!(next(&repo), "p2");
}

#[test]
fn a_repeated_done_does_not_swallow_a_repost_with_the_same_id() {
    let row = |day| json!({ "plannedFor": format!("2026-09-0{day}"), "text": "Weekly reminder", "repost": true });
    let repo = Repo::stocked(&[row(1), row(2), row(9)]);
    let done = format!("queue done {}", next(&repo).as_str().unwrap());
    for (now, left) in [
        (MORNING, 2),
        ("2026-09-06T23:00:00+09:00", 1),
        ("2026-09-07T23:00:00+09:00", 1),
    ] {
        repo.at(now).ok(&done);
        repo.at(now).ok(&done);
        assert_eq!(repo.rows().as_array().unwrap().len(), left);
    }
}

#[test]
fn done_records_what_next_offered_whatever_happened_to_the_row_since() {
    let swap = "kittyclaw queue swap p1 --text news --source-published 2026-09-06 --keep-media";
    let typo = format!(
        "sed 's/{}/mended/' {STOCK} > new && mv new {STOCK}",
        text(1)
    );
    for (meanwhile, left) in [
        ("kittyclaw queue realign", 1),
        ("kittyclaw queue drop p1", 1),
        (&typo, 1),
        (swap, 2),
    ] {
        // The id has been used before.
        let repo =
            Repo::stocked(&[json!({ "id": "p1", "plannedFor": "2026-08-01", "text": "long ago" })]);
        repo.at("2026-08-01T00:00:00Z").ok("queue done p1");
        repo.stock(&alternating(BEHIND, 2));
        assert_eq!(next(&repo), "p1");
        repo.sh(meanwhile).exits(0);
        assert_eq!(repo.json("queue done p1")["repeated"], false, "{meanwhile}");
        assert_eq!(repo.json("queue done p1")["repeated"], true, "{meanwhile}");
        assert_eq!(
            (
                &repo.records_of("receipt")[1]["message"],
                &repo.json("queue lag")["pending"]
            ),
            (&json!(text(1)), &json!(left)),
            "{meanwhile}"
        );
    }
}

#[test]
fn one_receipt_retires_one_of_two_posts_that_share_an_id_and_a_label() {
    let row = |text| json!({ "id": "-Nabc", "plannedFor": "2026-09-01", "text": text });
    let repo = Repo::stocked(&[row("the first"), row("another")]);
    repo.ok("queue done -Nabc --json");
    assert_eq!(
        repo.at("2026-09-06T23:00:00+09:00").json("queue next")["text"],
        "another"
    );
}
