//! Reading a queue: its rows, its projection and its verdict.

use serde_json::json;

use crate::support::queue::{CONFIG, MORNING, STOCK, alternating, lines, rows};
use crate::support::{Repo, assert_has, column};

#[test]
fn twenty_eight_rows_are_three_days_behind() {
    let repo = Repo::stocked(&alternating("2026-09-03T06", 28));
    let expected = json!({ "queue": "posts", "status": "alert", "lagHours": 75.7, "driftHours": 89.0, "ready": 17,
        "pending": 28, "oldestPlannedFor": "2026-09-03T06:00:00+09:00" });
    assert_has(&repo.run("queue lag --json").exits(2).json(), expected);
    repo.run("queue lag").says("75.7 h behind: p1 (line 1)");
    let first = json!({ "position": 1, "line": 1, "id": "p1", "plannedFor": "2026-09-03T06:00:00+09:00",
        "projectedPostAt": "2026-09-06T23:00:00+09:00", "driftHours": 89.0, "skip": null });
    assert_eq!(repo.json("queue project")[0], first);
}

#[test]
fn thresholds_are_inclusive() {
    let repo = Repo::new();
    repo.stock(&[json!({ "plannedFor": "2026-08-01", "text": "a" })]);
    for (now, code) in [
        ("01T19:59:59", 0),
        ("01T20:00:00", 1),
        ("02T23:59:59", 1),
        ("03T00:00:00", 2),
    ] {
        repo.at(&format!("2026-08-{now}Z"))
            .run("queue lag")
            .exits(code);
    }
}

#[test]
fn a_projection_needs_slots() {
    let repo = Repo::new();
    repo.stock(&[]);
    repo.run("queue project").exits(3).says("slots");
}

#[test]
fn a_row_takes_the_first_free_slot_strictly_after_now() {
    let repo = Repo::stocked(&rows("2026-09-06T08", "mt"));
    let times = |now| column(&repo.at(now).json("queue project"), "projectedPostAt");
    assert_eq!(
        times("2026-09-06T07:59:59+09:00"),
        json!(["2026-09-06T08:00:00+09:00", "2026-09-06T23:00:00+09:00"])
    );
    assert_eq!(
        times("2026-09-06T08:00:00+09:00"),
        json!(["2026-09-06T23:00:00+09:00", "2026-09-07T01:00:00+09:00"])
    );
}

#[test]
fn drift_shows_at_the_restock_that_causes_it() {
    let mut stock = alternating("2026-09-06T23", 8);
    stock
        .iter_mut()
        .for_each(|row| row["plannedFor"] = "2026-09-06 23:00".into());
    let lag = Repo::stocked(&stock)
        .run("queue lag --json")
        .exits(1)
        .json();
    assert_has(
        &lag,
        json!({ "lagHours": 0.0, "driftHours": 28.0, "reasons": ["drift"] }),
    );
}

#[test]
fn freshness_is_judged_at_the_projected_time_plus_the_delay() {
    let mut stock = rows("2026-09-06T08", "m");
    stock[0]["sourcePublishedAt"] = "2026-09-03T23:00:00+09:00".into();
    let repo = Repo::stocked(&stock);
    repo.ok("queue lag");
    repo.write("kittyclaw.toml", format!("{CONFIG}delay = \"1m\""));
    assert_eq!(
        repo.run("queue lag --json").exits(2).json()["reasons"],
        json!(["stale_timely"])
    );
}

#[test]
fn skipped_rows_take_no_slot_and_lag_says_why() {
    let mut stock = alternating("2026-09-03T06", 7);
    stock[0]["text"] = "TODO: write this".into();
    stock[1]["text"] = "👨‍👩‍👧‍👦".repeat(121).into();
    stock[2]["plannedFor"] = "06/09/2026".into();
    stock[3]["text"] = "Hay de todo en MASTODON, y TBDs".into();
    stock[4]["text"] = "hay  de TODo en mastodon, y tbds!".into();
    stock[5]["text"] = "あ".repeat(300).into();
    let repo = Repo::stocked(&stock);
    let projection = repo.json("queue project");
    assert_eq!(
        column(&projection, "id"),
        json!(["p4", "p6", "p7", "p5", "p1", "p2", "p3"])
    );
    assert_eq!(
        column(&projection, "skip"),
        json!([
            null,
            null,
            null,
            "duplicate",
            "placeholder",
            "too_long",
            "unreadable"
        ])
    );
    assert_eq!(
        projection[3]["projectedPostAt"],
        "2026-09-13T23:00:00+09:00"
    );
    repo.run("queue lag")
        .exits(2)
        .says("skipped because it has a placeholder")
        .says("stock.jsonl:3")
        .says("ambiguous");
}

#[test]
fn an_empty_queue_warns() {
    let repo = Repo::stocked(&[]);
    assert_has(
        &repo.run("queue lag --json").exits(1).json(),
        json!({ "reasons": ["empty"], "oldestPlannedFor": null }),
    );
}

#[test]
fn a_missing_queue_is_an_error() {
    let repo = Repo::stocked(&[]);
    repo.run("queue lag --file absent.jsonl")
        .exits(3)
        .says("does not exist");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let stock = alternating("2026-09-03T06", 4);
    let repo = Repo::stocked(&stock);
    let clean = lines(&stock);
    let expected = repo.json("queue lag");
    let utf16 = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_be_bytes)
        .collect();
    let variants = [
        clean.replace('\n', " \r\n\r\n"),
        clean.trim_end().into(),
        format!("\u{feff}{clean}"),
        clean.replace("plannedFor", "PlannedFor"),
        clean
            .replace(":00+09:00", "")
            .replace("2026-09-", "2026/9/")
            .replace('T', " "),
        clean.replace("\"2026-09-03T06:00:00+09:00\"", "1788382800"),
    ];
    for bytes in variants.map(String::into_bytes).into_iter().chain([utf16]) {
        repo.write(STOCK, bytes);
        assert_eq!(repo.json("queue lag"), expected);
    }
}

#[test]
fn a_line_that_is_not_json_or_not_utf8_is_named() {
    let repo = Repo::stocked(&alternating("2026-09-03T06", 4));
    let clean = repo.read(STOCK);
    repo.write(
        STOCK,
        [
            b"Week 36\n{\"plannedFor\":\"2026-09-07\",\"text\":\"caf\xe9\"}\n",
            clean.as_bytes(),
        ]
        .concat(),
    );
    repo.run("queue check")
        .exits(2)
        .says("not a JSON object")
        .says("not UTF-8")
        .says("stock.jsonl:2");
}

#[test]
fn other_shapes_are_a_matter_of_settings() {
    let repo = Repo::configured(
        r#"[queue.a]
        path = "a.json"
        rows = "data.posts"
        timezone = "Asia/Tokyo"
        fields = { planned_for = ["when.date", "when.time"], text = ["final", "draft"] }
        posted = { status = ["posted", "failed"], used = [true] }
        [queue.b]
        path = "b.jsonl""#,
    )
    .at(MORNING);
    let when = |date| json!({ "date": date, "time": "9:00" });
    let posts = json!([{ "status": "Posted" }, { "used": true, "when": 7 }, { "when": when("2026-09-05"), "draft": "a", "used": false }]);
    repo.write(
        "a.json",
        format!("{:#}", json!({ "data": { "posts": posts } })),
    );
    repo.run("queue lag").exits(3).says("several queues: a, b");
    assert_has(
        &repo.json("queue lag --queue a"),
        json!({ "lagHours": 24.7, "pending": 1, "badRows": 0 }),
    );
    assert_eq!(repo.json("queue --file a.json lag")["queue"], "a");
    repo.ok("queue next --queue a");
    repo.run("queue drop @1 --queue a")
        .exits(2)
        .says("read_only");
}

#[test]
fn a_queue_of_drafts_is_empty() {
    let repo = Repo::stocked(&[json!({ "plannedFor": "2026-09-07", "text": "TODO" })]);
    repo.run("queue lag")
        .exits(1)
        .says("nothing that is pending can be sent");
}

#[test]
fn an_embargo_outlasts_an_earlier_label() {
    let repo = Repo::stocked(&[]);
    repo.stock(&[
        json!({ "plannedFor": "2026-09-05", "notBefore": "2026-09-10", "text": "secret" }),
    ]);
    repo.run("queue lag")
        .exits(1)
        .says("under embargo until 2026-09-10")
        .never_says("realign");
    repo.run("queue next").exits(1);
}
