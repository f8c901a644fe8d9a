//! The settings of the rule that picks the next row.

use serde_json::{Value, json};

use crate::support::queue::{lines, text};
use crate::support::{Repo, assert_has, column};

/// Rows `a`, `b`, … with these further fields.
fn queue(settings: &str, extras: Value) -> Repo {
    let repo = Repo::configured(&format!(
        "[queue.posts]\npath = 'q.jsonl'\nalternation = false\ncommand = ['true']\n{settings}"
    ));
    let row = |(n, extra): (usize, &Value)| {
        let mut row = json!({ "id": &"abcdef"[n..=n], "text": text(n) });
        row.as_object_mut()
            .unwrap()
            .extend(extra.as_object().unwrap().clone());
        row
    };
    repo.write(
        "q.jsonl",
        lines(&Vec::from_iter(
            extras.as_array().unwrap().iter().enumerate().map(row),
        )),
    );
    repo.commit("Stock");
    repo
}

fn sent_in_turn(repo: &Repo) -> String {
    std::iter::from_fn(|| repo.json("queue send")["id"].as_str().map(String::from)).collect()
}

#[test]
fn ready_rows_go_in_the_configured_order() {
    let rows = json!([
        { "plannedFor": "2026-08-29", "rank": 10 }, { "plannedFor": "2026-08-27" }, { "rank": 9 },
        { "plannedFor": "2026-08-28", "rank": "9" }, { "plannedFor": "2026-09-30", "rank": 1 },
    ]);
    for (settings, order) in [
        ("", "bda"),
        ("undated = 'now'", "cbda"),
        ("undated = 'last'", "bdac"),
        ("undated = 'now'\norder = ['file']", "abcd"),
        ("order = ['-label']", "adb"),
        ("order = ['rank', 'label']", "dab"),
        ("undated = 'now'\norder = ['-rank']", "acdb"),
    ] {
        assert_eq!(
            sent_in_turn(&queue(settings, rows.clone())),
            order,
            "{settings}"
        );
    }
}

#[test]
fn only_the_listed_statuses_are_pending() {
    let rows = ["on_hold", "Pending", "posted"]
        .map(|status| json!({ "plannedFor": "2026-08-30", "status": status }));
    let repo = queue(
        "pending = { status = ['pending'] }\nmark = { status = 'posted' }",
        json!(rows),
    );
    assert_eq!(sent_in_turn(&repo), "b");
    assert_eq!(
        column(&repo.rows_of("q.jsonl"), "status"),
        json!(["on_hold", "posted", "posted"])
    );
}

#[test]
fn a_second_file_of_sent_ids_is_read_at_the_same_commit() {
    let repo = queue(
        "sent = { path = 'state.json', key = 'posted' }",
        json!([{ "plannedFor": "2026-08-29" }, { "plannedFor": "2026-08-30" }]),
    );
    repo.run("queue next")
        .exits(3)
        .says("state.json, does not exist");
    let later = repo.at("2026-08-31T12:00:00Z");
    for list in [r#"["a"]"#, r#"{"a":{"at":1}}"#, r#"[{"id":"a"}]"#] {
        repo.write("state.json", format!("{{\"posted\":{list}}}"));
        assert_eq!(repo.json("queue next")["id"], "b");
    }
    later.commit("Post");
    assert_eq!(
        column(&later.json("queue history"), "pending"),
        json!([2, 1])
    );
    assert_eq!(
        later.json("queue replay"),
        json!({ "sends": 1, "agreed": 1, "disagreements": [] })
    );
    assert_eq!(
        (sent_in_turn(&repo), repo.git("status --porcelain")),
        ("b".into(), String::new())
    );
}

fn expiring() -> Value {
    json!([
        { "plannedFor": "2026-08-29T23:00" }, { "plannedFor": "2026-08-30T11:00" }, { "plannedFor": "2026-08-30T11:50" },
        { "plannedFor": "2026-08-01", "until": "2026-08-30" },
    ])
}

#[test]
fn a_row_expires_after_its_label_or_at_its_own_last_moment() {
    let rows = expiring();
    for (settings, order) in [
        ("expire_after = '35m'", "c"),
        ("expire_after = 'day'", "bc"),
        ("expire_after = '35m'\nfields.expires = 'until'", "dc"),
    ] {
        assert_eq!(
            sent_in_turn(&queue(settings, rows.clone())),
            order,
            "{settings}"
        );
    }
}

#[test]
fn the_watchdog_warns_of_an_expired_row_for_a_while() {
    let rows = expiring();
    let repo = queue("expire_after = '35m'", rows.clone());
    assert_has(
        &repo.run("queue lag --json").exits(1).json(),
        json!({ "pending": 1, "expired": 3, "reasons": ["expired"] }),
    );
    repo.ok("queue drop a");
    queue("expire_after = '35m'\nwarn_expired = '20m'", rows.clone()).ok("queue lag");
    queue("expire_after = '35m'\nwarn_expired = false", rows).ok("queue lag");
}

#[test]
fn the_gate_warns_of_a_row_that_will_expire_before_its_turn() {
    let repo = queue(
        "slots = ['13:00']\nexpire_after = 'day'",
        json!([{ "plannedFor": "2026-08-31" }, { "plannedFor": "2026-08-31" }]),
    );
    let found = repo.ok("queue check --json").json();
    assert_eq!(
        (
            column(&found["violations"], "rule"),
            &found["violations"][0]["ids"]
        ),
        (json!(["will_expire"]), &json!(["b"]))
    );
}

#[test]
fn a_slot_may_take_every_row_that_is_due() {
    let rows = json!(vec![json!({ "plannedFor": "2026-08-30T09:00" }); 3]);
    assert_eq!(
        sent_in_turn(&queue("slots = ['09:00']\nper_slot = 'all'", rows)),
        "abc"
    );
}

#[test]
fn a_slot_takes_as_many_rows_as_per_slot_says() {
    let rows = json!(vec![json!({ "plannedFor": "2026-08-30T09:00" }); 3]);
    let repo = queue("slots = ['09:00']\nper_slot = 2", rows);
    repo.ok("queue realign");
    repo.ok("queue add --text Owls");
    let days = [
        "2026-08-31T09:00",
        "2026-08-31T09:00",
        "2026-09-01T09:00",
        "2026-09-01T09:00",
    ];
    assert_eq!(column(&repo.rows_of("q.jsonl"), "plannedFor"), json!(days));
    assert_eq!(sent_in_turn(&repo.at("2026-09-01T09:00:00Z")), "ab");
}

#[test]
fn undated_rows_have_a_count_and_a_runway_but_no_lag() {
    let repo = queue(
        "undated = 'now'\ntimezone = 'Asia/Tokyo'\nslots = ['0 13 * * 0', '0 6 * * 1-5']\nslots_timezone = 'UTC'\nmin_runway = '1d'",
        json!([{}, {}]),
    );
    assert_has(
        &repo.json("queue lag"),
        json!({ "lagHours": 0.0, "pending": 2, "runwayHours": 18.0, "reasons": ["runway"] }),
    );
    repo.ok("queue add --text Owls");
    repo.ok("queue lag");
    assert!(!repo.read("q.jsonl").contains("plannedFor"));
}

#[test]
fn each_part_of_a_thread_is_counted_as_its_service_counts() {
    let link = format!("{} https://example.com/{}", "a".repeat(256), "b".repeat(99));
    for (count, part, code) in [
        ("x", link.clone(), 0),
        ("x", format!("a{link}"), 2),
        ("x", "あ".repeat(141), 2),
        ("mastodon", "あ".repeat(500), 0),
        ("bytes", "あ".repeat(101), 2),
    ] {
        let repo = queue(
            &format!("count = '{count}'\nfields.thread = 'more'"),
            json!([{ "plannedFor": "2026-08-31", "more": ["Owls", { "text": part }] }]),
        );
        assert_eq!(
            repo.run("queue check")
                .exits(code)
                .stdout
                .contains("part 3 has"),
            code == 2
        );
    }
}

#[test]
fn replay_counts_sends_and_neither_restocks_nor_edits() {
    let days =
        ["26", "27", "28", "29"].map(|day| json!({ "plannedFor": format!("2026-08-{day}") }));
    let repo = queue("", json!(days));
    let change = |script: &str| {
        repo.sh(script).exits(0);
        repo.commit("Change")
    };
    change("sed -i 1d q.jsonl");
    change("sed -i 's/\"b\"/\"renamed\"/' q.jsonl");
    let skipped = change("sed -i 2d q.jsonl");
    change(r#"echo '{"id":"z","plannedFor":"2026-09-09","text":"Owls"}' > q.jsonl"#);
    let found = repo.json("queue replay");
    assert_has(&found, json!({ "sends": 2, "agreed": 1 }));
    assert_has(
        &found["disagreements"][0],
        json!({ "commit": skipped, "sent": "c", "expected": "renamed" }),
    );
    repo.ok("queue replay")
        .says("agrees with 1 of 2 sends")
        .says("another row came first");
}

#[test]
fn a_list_of_sent_ids_is_read_rightly_or_refused() {
    for (path, list, refusal) in [
        ("s.csv", "id,posted_at\na,2026-08-29 09:01\n", None),
        (
            "s.csv",
            "\u{feff}Sent\r\n\r\nAt;ID\r\n29 Aug; a\r\n;\r\n",
            None,
        ),
        ("s.csv", "\"a\"\n", None),
        ("s.json", r#"{"a":["https://example.com/1"]}"#, None),
        ("s.csv", "a,2026-08-29\n", Some("none is headed `id`")),
        (
            "s.json",
            r#"{"last":1,"posted":["a"]}"#,
            Some("key = \"posted\""),
        ),
        ("s.yaml", "sentIds:\n  - a\n", Some("key = \"sentIds\"")),
        ("s.json", "\n", Some("is blank")),
        ("s.csv", "", Some("is blank")),
        ("s.csv", "\u{feff}\r\n", Some("is blank")),
    ] {
        let repo = queue(
            &format!("sent = {{ path = '{path}' }}"),
            json!([{ "plannedFor": "2026-08-29" }, { "plannedFor": "2026-08-30" }]),
        );
        repo.write(path, list);
        match refusal {
            None => assert_eq!(repo.json("queue next")["id"], "b", "{list}"),
            Some(cause) => drop(repo.run("queue next").exits(3).says(cause)),
        }
    }
}

#[test]
fn a_sent_id_that_a_spreadsheet_gave_a_decimal_point_still_counts() {
    let repo = Repo::configured("[queue.posts]\npath = 'q.csv'\nsent = { path = 's.csv' }");
    repo.write(
        "q.csv",
        "id,plannedFor,text\n1,2026-08-29,Gravel\n2,2026-08-30,Owls nap\n",
    );
    repo.write("s.csv", "id\n1.0\n2.5\n");
    assert_eq!(repo.json("queue next")["id"], "2");
}

#[test]
fn a_setting_of_the_wrong_shape_is_explained_without_the_programs_own_names() {
    for setting in ["targets = [1]", "fields = 3", "sent = 'x'"] {
        queue(setting, json!([]))
            .run("queue send")
            .exits(3)
            .says("a table")
            .never_says("struct");
    }
}
