//! Only what is meant to go out: statuses that the config does not list, and pictures without a text.

use serde_json::{Value, json};

use crate::queue::keeping::kept;
use crate::support::queue::{lines, text};
use crate::support::{Repo, assert_has, column};

const POSTER: &str = "command = ['sh', '-c', 'cat >> ../posted']";

/// A queue of due rows `p1`, `p2`, …, each with a text and these further fields.
fn queue(settings: &str, extras: &[Value]) -> Repo {
    let row = |(number, extra): (usize, &Value)| {
        let mut row = json!({ "id": format!("p{number}"), "plannedFor": "2026-08-30T11:00Z", "text": text(number) });
        row.as_object_mut()
            .unwrap()
            .extend(extra.as_object().unwrap().clone());
        row
    };
    holding(settings, &Vec::from_iter((1..).zip(extras).map(row)))
}

fn holding(settings: &str, rows: &[Value]) -> Repo {
    kept(
        "q.jsonl",
        &format!("{POSTER}\n{settings}"),
        &[("q.jsonl", &lines(rows))],
    )
}

/// Sends every row that will go, and returns their ids.
fn sent(repo: &Repo) -> Vec<String> {
    std::iter::from_fn(|| repo.json("queue send")["id"].as_str().map(String::from)).collect()
}

#[test]
fn a_blank_or_plainly_pending_status_is_sent() {
    let rows = [
        json!({}),
        json!({ "status": " " }),
        json!({ "Status": "Pending" }),
        json!({ "state": "approved" }),
        json!({ "posted": false }),
    ];
    assert_eq!(sent(&queue("", &rows)), ["p1", "p2", "p3", "p4", "p5"]);
}

#[test]
fn a_row_that_is_plainly_not_pending_is_kept_back_without_a_warning() {
    let rows = [
        json!({ "status": "draft" }),
        json!({ "Status": "Cancelled" }),
        json!({ "status": "published" }),
        json!({ "status": "publishing" }),
        json!({ "posted": true }),
        json!({ "is_draft": "yes" }),
        json!({ "approved": false }),
        json!({ "enabled": false }),
        json!({ "publish_status": "draft" }),
        json!({ "status ": "draft" }),
        json!({ "approved": "pending" }),
        json!({ "Approved": "" }),
        json!({ "approved": "2026-08-01", "posted": "pending", "hold": "" }),
    ];
    let repo = queue("", &rows);
    repo.ok("watchdog check");
    assert_eq!(sent(&repo), ["p13"]);
}

#[test]
fn a_mark_that_is_no_plain_word_holds_its_row_and_the_watchdog_warns() {
    let rows = [
        json!({ "status": ["draft"] }),
        json!({ "status": { "name": "Draft" } }),
        json!({ "Posted": "x" }),
        json!({ "posted": "https://example.com/@owl/1" }),
        json!({ "posted_at": "2026-08-01T09:00:00Z" }),
        json!({ "posted_on": "2026-08-01" }),
        json!({ "hold": "pending" }),
        json!({ "status": [], "posted": "", "posted_at": null, "published": "2026-08-01" }),
    ];
    let repo = queue("", &rows);
    repo.run("watchdog check")
        .exits(1)
        .says("7 rows will not be sent");
    assert_eq!(sent(&repo), ["p8"]);
}

#[test]
fn a_field_that_the_config_has_a_use_for_is_no_mark() {
    let repo = holding(
        "fields = { text = 'status.text', planned_for = 'posted_at' }",
        &[json!({ "id": "a", "posted_at": "2026-08-30", "status": { "text": "Owls nap" } })],
    );
    assert_eq!(sent(&repo), ["a"]);
}

#[test]
fn a_status_that_means_nothing_holds_its_row_and_the_watchdog_warns() {
    for settings in ["", "pending = { status = ['pending'] }"] {
        let repo = queue(
            settings,
            &[
                json!({ "status": "pendng" }),
                json!({ "status": "pending" }),
            ],
        );
        repo.run("watchdog check")
            .exits(1)
            .says("unknown_status")
            .says("q.jsonl:1")
            .says("\"pendng\"");
        assert_eq!(sent(&repo), ["p2"]);
    }
}

#[test]
fn the_config_overrules_the_plain_sense() {
    let repo = queue(
        "pending = { status = ['draft'] }",
        &[json!({ "status": "draft", "state": "Texas", "published": true })],
    );
    assert_eq!(sent(&repo), ["p1"]);
}

#[test]
fn a_listed_status_does_not_overrule_an_unmistakable_flag() {
    let rows = [
        json!({ "status": "go", "draft": true }),
        json!({ "status": "go", "Posted": "yes" }),
        json!({ "status": "go", "approved": false }),
        json!({ "status": "go", "draft": false }),
    ];
    assert_eq!(sent(&queue("pending.status = ['go']", &rows)), ["p4"]);
}

#[test]
fn a_queue_with_a_flag_of_its_own_ignores_anothers_mark_but_not_a_draft() {
    let rows = [json!({ "posted": true }), json!({ "draft": true })];
    let repo = queue("pending.toot = ['']\nmark.toot = true", &rows);
    assert_eq!(sent(&repo), ["p1"]);
}

#[test]
fn a_text_that_is_called_status_is_no_status() {
    let repo = holding(
        "fields.text = 'status'",
        &[json!({ "id": "a", "plannedFor": "2026-08-30", "status": "Owls nap" })],
    );
    assert_eq!(sent(&repo), ["a"]);
}

#[test]
fn one_queues_mark_cannot_hide_a_row_from_another_in_plain_words() {
    let second = "[queue.toots]\npath = 'q.jsonl'\nposted.toot = [true]\nmark.toot = true";
    let repo = queue(
        &format!("posted.status = ['posted']\nmark.status = 'posted'\n{second}"),
        &[json!({})],
    );
    repo.run("queue send --queue posts")
        .exits(3)
        .says("would take the rows of [queue.toots]");
}

#[test]
fn a_thousand_rows_with_one_fault_are_one_warning() {
    let repo = queue(
        "similarity = false",
        &vec![json!({ "status": "pendng" }); 1000],
    );
    let ran = repo.ok("queue check").says("and 995 more");
    assert_eq!(ran.all().matches("pendng").count(), 1);
    repo.run("queue lag").says("1000 rows will not be sent");
}

fn picture(name: &str) -> Value {
    json!({ "plannedFor": "2026-08-30T11:00Z", "image": name, "alt": "A heap of grey gravel" })
}

#[test]
fn pictures_without_texts_or_ids_are_different_posts() {
    let repo = holding("", &[picture("1.png"), picture("2.png")]);
    repo.ok("queue check");
    assert_eq!(sent(&repo).len(), 2);
    assert!(repo.read("../posted").contains("\"text\":\"\""));
}

#[test]
fn a_pictures_receipt_follows_it_to_a_new_label_and_not_to_another_picture() {
    let row = |name, label| json!({ "id": "a", "plannedFor": label, "text": "", "image": name });
    let repo = holding("", &[row("1.png", "2026-08-29")]);
    repo.ok("queue send");
    let later = repo.at("2026-08-31T00:00:00Z");
    repo.write("q.jsonl", lines(&[row("1.png", "2026-08-30")]));
    later.run("queue send").exits(1);
    repo.write("q.jsonl", lines(&[row("2.png", "2026-08-30")]));
    later.ok("queue send");
}

#[test]
fn a_picture_does_not_go_out_without_a_text_that_is_under_another_name() {
    let repo = holding(
        "",
        &[json!({ "plannedFor": "2026-08-30", "caption": "Owls", "image": "1.png" })],
    );
    assert_has(
        &repo.json("queue lag"),
        json!({ "pending": 0, "badRows": 1 }),
    );
}

#[test]
fn add_takes_a_picture_alone() {
    let repo = holding("slots = '09:00'", &[]);
    repo.ok("queue add --media 1.png");
    assert_eq!(
        column(&repo.rows_of("q.jsonl"), "media"),
        json!([["1.png"]])
    );
}

#[test]
fn only_a_yes_or_a_date_approves() {
    let values = json!([
        null,
        [],
        "denied",
        "not yet",
        "pending review by the legal team",
        "❌",
        -1,
        "Yes",
        "✅",
        "2026-08-01T09:00:00Z"
    ]);
    let row = |value| json!({ "status": "ready", "approved": value });
    let rows = Vec::from_iter(values.as_array().unwrap().iter().map(row));
    for settings in ["", "pending.status = ['ready']"] {
        let repo = queue(settings, &rows);
        repo.run("watchdog check").exits(1).says("\"denied\"");
        assert_eq!(sent(&repo), ["p8", "p9", "p10"], "{settings}");
    }
}

#[test]
fn a_blank_approval_holds_its_row_in_every_format() {
    let sheet = "id,plannedFor,text,note,approved\na,2026-08-30,Owls nap,,\nb,2026-08-30,Maps lie\nc,2026-08-30,Kettles sing,,yes\n";
    let tree = "- id: a\n  plannedFor: 2026-08-30\n  text: Owls nap\n  approved:\n- id: c\n  plannedFor: 2026-08-30\n  text: Kettles sing\n";
    for (path, content) in [("q.csv", sheet), ("q.yml", tree)] {
        let repo = kept(path, POSTER, &[(path, content)]);
        assert_eq!(sent(&repo), ["c"], "{path}");
        assert!(!repo.read("../posted").contains("note"));
    }
}

#[test]
fn news_keeps_the_approval_of_the_row_that_it_displaces() {
    let sheet = "id,plannedFor,text,approved\na,2026-08-30,Owls nap,2026-08-01 09:00\n";
    let settings = format!("{POSTER}\nslots = '09:00'");
    let repo = kept("q.csv", &settings, &[("q.csv", sheet)]);
    repo.ok("queue swap a --text News --source-published 2026-08-30");
    assert_eq!(sent(&repo), ["a"]);
}

#[test]
fn a_row_that_is_added_to_a_sheet_waits_for_its_approval() {
    let settings = format!("{POSTER}\nslots = '09:00'");
    let repo = kept(
        "q.csv",
        &settings,
        &[("q.csv", "id,plannedFor,text,approved\n")],
    );
    repo.ok("queue add --text 'Owls nap'").says("approval");
    let later = repo.at("2026-09-01T09:01:00Z");
    assert!(sent(&later).is_empty());
    repo.write("q.csv", repo.read("q.csv").replace("nap,", "nap,yes"));
    assert_eq!(sent(&later).len(), 1);
}

#[test]
fn a_field_that_posted_or_mark_names_is_read_in_its_plain_sense() {
    let marks = |field, value| format!("posted.{field} = [{value}]\nmark.{field} = {value}");
    #[rustfmt::skip]
    let table = [
        // Settings                            Held                                       Sent
        (marks("status.name", "'Posted'"),     json!({ "status": { "name": "Draft" } }),  json!({ "status": { "name": "Queued" } })),
        (marks("fields.Status", "'Posted'"),   json!({ "fields": { "Status": "Hm" } }),   json!({ "fields": {} })),
        (marks("stage", "'live'"),             json!({ "Stage": "cancelled" }),           json!({ "stage": "ready" })),
        (marks("posted", "true"),              json!({ "posted": 1 }),                    json!({ "posted": 0 })),
        (marks("toot", "true"),                json!({ "toot": "x" }),                    json!({ "toot": "N" })),
        (marks("posted", "'x'"),               json!({ "posted": true }),                 json!({ "posted": false })),
        (marks("draft", "false"),              json!({ "draft": 0 }),                     json!({ "draft": true })),
        ("posted.category = ['ads']".into(),   json!({ "category": "ads" }),              json!({ "category": "news" })),
        (marks("done", "1") + "\nmark.by = 'bot'", json!({ "done": "Y" }),                json!({ "by": "ann" })),
        ("new_row.status = 'needs_approval'".into(), json!({ "status": "needs_approval" }), json!({ "status": "approved" })),
    ];
    for (settings, held, pending) in table {
        assert_eq!(
            sent(&queue(&settings, &[held, pending])),
            ["p2"],
            "{settings}"
        );
    }
}

#[test]
fn a_status_or_a_mark_is_known_however_its_name_is_spelled() {
    let rows = [
        json!({ "post-status": "draft" }),
        json!({ "review_status": "draft" }),
        json!({ "tweetStatus": "posted" }),
        json!({ "Posted?": "yes" }),
        json!({ "already_posted": true }),
        json!({ "is_draft": "x" }),
        json!({ "Approved?": "" }),
        json!({ "http_status": 200, "stage": "Main stage", "issue": true, "posted_by": "ann" }),
    ];
    assert_eq!(sent(&queue("", &rows)), ["p8"]);
}

#[test]
fn the_mark_of_another_network_does_not_hold_a_row() {
    let marks = |field| format!("posted.{field} = ['posted']\nmark.{field} = 'posted'");
    let rows = [
        json!({ "tweet_status": "posted" }),
        json!({ "tweeted": true }),
        json!({ "tooted": true }),
        json!({ "review_status": "draft" }),
    ];
    assert_eq!(sent(&queue(&marks("toot_status"), &rows)), ["p1", "p2"]);
    assert_eq!(sent(&queue(&marks("twitter_status"), &rows)), ["p3"]);
    assert_eq!(sent(&queue(&marks("bluesky"), &rows)), ["p1", "p2", "p3"]);
    // A general mark does not say which network the queue is for.
    for field in ["status", "posted_to_x", "published"] {
        assert!(sent(&queue(&marks(field), &rows)).is_empty(), "{field}");
    }

    let other = format!("[queue.x]\npath = 'q.jsonl'\n{}", marks("tweet_status"));
    queue(&format!("{}\n{other}", marks("toot_status")), &rows)
        .ok("queue send --queue posts")
        .says("p1");
}

#[test]
fn a_filter_holds_no_other_value_without_a_warning() {
    let categories = ["book review", "success", "preview", "draft"];
    let rows = categories.map(|it| json!({ "category": it }));
    let repo = queue("posted.category = ['ads']", &rows);
    let checked = repo.run("queue check").says("book review").says("success");
    checked.never_says("draft");
    assert_eq!(sent(&repo), ["p3"]);
}

#[test]
fn a_row_that_waits_for_its_approval_keeps_its_slot() {
    let sheet = "id,plannedFor,text,ready,approved,status\nx,2026-08-31T09:00Z,Maps,,,cancelled\n";
    let repo = kept("q.csv", "slots = '09:00'", &[("q.csv", sheet)]);
    for (text, day) in [("Owls", "2026-08-31"), ("Kettles", "2026-09-01")] {
        repo.ok(&format!("queue add --text {text}"))
            .says(day)
            .never_says("GOES OUT");
        assert!(repo.read("q.csv").lines().last().unwrap().contains(day));
    }
}
