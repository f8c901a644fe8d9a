use serde_json::{Value, json};

use crate::support::queue::{CONFIG, STOCK, alternating, lines, rows, slots, text};
use crate::support::{Repo, assert_has, column, race};

const BEHIND: &str = "2026-09-03T06";
const COMING: &str = "2026-09-06T23";
const LEDGER: &str = "content/posts-drafts/stock.timely.jsonl";

#[track_caller]
fn refusal(repo: &Repo, command: &str) -> Value {
    let before = repo.sh("cat content/posts-drafts/*").stdout;
    let refusal = repo.run(&format!("queue {command} --json")).exits(2).json();
    assert_eq!(repo.sh("cat content/posts-drafts/*").stdout, before);
    refusal
}

#[test]
fn twenty_eight_rows_realign_to_no_lag_with_the_timely_ones_in_front() {
    let mut stock = alternating(BEHIND, 28);
    for (index, day) in [(20, 4), (9, 5), (14, 6)] {
        stock[index]["sourcePublishedAt"] = format!("2026-09-0{day}T00:00:00Z").into();
    }
    let repo = Repo::stocked(&stock);
    repo.ok("queue realign --dry-run")
        .says("Thu 09-03 06:00")
        .says("Sun 09-06 23:00")
        .says("nothing was written");
    assert_eq!(
        (repo.read(STOCK), repo.has(".git/kittyclaw")),
        (lines(&stock), false)
    );

    let result = repo.json("queue realign");
    assert_has(
        &result,
        json!({ "rows": 28, "timely": 3, "lagHoursBefore": 75.7, "lagHoursAfter": 0.0, "written": true }),
    );
    assert_has(
        &result["changes"][0],
        json!({ "id": "p21", "to": "2026-09-06T23:00:00+09:00" }),
    );
    assert_eq!(
        column(&repo.rows(), "plannedFor"),
        slots(COMING).take(28).collect::<Value>()
    );
    assert_eq!(
        column(&repo.rows(), "id").as_array().unwrap()[..3],
        ["p21", "p10", "p15"]
    );
    repo.ok("queue check").says("0 warnings");
    repo.ok("queue lag");
    assert_has(
        &repo.json("queue realign"),
        json!({ "changes": [], "written": false }),
    );
}

#[test]
fn the_horizon_says_how_many_posts_are_short_and_when_the_queue_runs_out() {
    let repo = Repo::stocked(&alternating(COMING, 28));
    let horizon = repo
        .run("queue horizon --until 2026-09-13 --json")
        .exits(1)
        .json();
    assert_has(
        &horizon,
        json!({ "short": 8, "runsOutAt": "2026-09-12T06:00:00+09:00" }),
    );
    assert_eq!(
        column(&horizon["days"], "projected"),
        json!([5, 5, 5, 5, 5, 2, 0])
    );
    repo.ok("queue horizon --until 2026-09-11");
}

#[test]
fn the_horizon_counts_by_projection_beside_the_labels() {
    let horizon = Repo::stocked(&alternating(BEHIND, 28)).json("queue horizon");
    assert_eq!(
        horizon["days"][2],
        json!({ "date": "2026-09-09", "slots": 5, "projected": 5, "labelled": 0 })
    );
    assert_eq!(horizon["short"], 8);
}

#[test]
fn realign_fills_in_around_embargoes_and_puts_drafts_last() {
    let mut stock = rows(BEHIND, "mmmmt");
    stock[0]["text"] = "TBD".into();
    stock[4]["plannedFor"] = "2026-09-07T00:30".into();
    stock[4]["notBefore"] = "2026-09-07".into();
    let repo = Repo::stocked(&stock);
    repo.write("kittyclaw.toml", format!("{CONFIG}delay = \"2h\""));
    repo.ok("queue realign")
        .says("p1 is skipped")
        .says("may not have fired yet");
    assert_eq!(
        column(&repo.rows(), "id"),
        json!(["p2", "p5", "p3", "p4", "p1"])
    );
    assert_eq!(
        column(&repo.rows(), "plannedFor").as_array().unwrap()[1..3],
        ["2026-09-07T00:30", "2026-09-07T03:00:00+09:00"]
    );
}

#[test]
fn realign_writes_nothing_if_a_row_would_be_stale() {
    let mut stock = alternating(BEHIND, 4);
    stock[2]["sourcePublishedAt"] = "2026-09-02T00:00:00Z".into();
    let repo = Repo::stocked(&stock);
    let stale = refusal(&repo, "realign");
    assert!(
        stale["refused"] == "stale_timely" && stale["hint"].as_str().unwrap().contains("restore")
    );
}

#[test]
fn an_unreadable_row_stops_every_plan_but_its_drop() {
    let stock = alternating(BEHIND, 4);
    let repo = Repo::stocked(&stock);
    repo.write(STOCK, lines(&stock) + "{broken\n");
    for command in [
        "realign",
        "add --text a",
        "restore p1",
        "swap p2 --text a --source-published 2026-09-06",
    ] {
        assert_eq!(refusal(&repo, command)["refused"], "parse");
    }
    repo.ok("queue drop @5").says("the line said: {broken");
    assert_eq!(repo.read(STOCK), lines(&stock));
}

#[test]
fn a_new_label_is_spelled_as_the_old_one_was() {
    for (old, new) in [
        (json!("2026-09-03 06:00"), json!("2026-09-06 23:00")),
        (
            json!("2026-09-02T21:00:00.000Z"),
            json!("2026-09-06T14:00:00.000Z"),
        ),
        (json!(1_788_382_800), json!(1_788_703_200)),
        (json!(1_788_382_800_000_u64), json!(1_788_703_200_000_u64)),
        (json!("3 Sep 2026"), json!("2026-09-06T23:00:00+09:00")),
    ] {
        let repo = Repo::stocked(&[json!({ "plannedFor": old, "text": "a" })]);
        repo.ok("queue realign");
        assert_eq!(repo.rows()[0]["plannedFor"], new);
    }
}

#[test]
fn a_swap_is_judged_by_the_projected_time_and_restore_undoes_it_after_a_realign() {
    let stock = alternating(BEHIND, 28);
    let repo = Repo::stocked(&stock);
    let news = "--text 'Version 2 is out' --source-published '2026-09-06 08:00'";
    // p18 is labelled for tonight, and goes out in four days.
    let stale = refusal(&repo, &format!("swap p18 {news}"));
    assert!(
        stale["refused"] == "stale_timely"
            && stale["message"]
                .as_str()
                .unwrap()
                .contains("would work is p15 (@15)")
    );

    let swapped = repo.json(&format!(
        "queue swap @4 {news} --source-url https://example.com/2"
    ));
    let clocks = json!({ "id": "p4", "plannedFor": "2026-09-04T01:00:00+09:00", "projectedPostAt": "2026-09-07T06:00:00+09:00", "sourceAgeHours": 22.0 });
    assert_has(&swapped, clocks);
    assert!(repo.read(LEDGER).contains(&text(4)));
    repo.ok("queue realign");
    repo.ok("queue swap p4 --text 'Version 2.1 follows' --source-published 2026-09-06T09:00");
    assert!(repo.rows()[0].get("sourceUrl").is_none());
    repo.ok("queue restore p4");
    assert_eq!(
        repo.rows()[0],
        json!({ "id": "p4", "plannedFor": "2026-09-06T23:00:00+09:00", "text": text(4) })
    );
    assert_eq!(
        (
            repo.read(LEDGER).as_str(),
            &refusal(&repo, "restore p4")["refused"]
        ),
        ("", &json!("not_swapped"))
    );
}

#[test]
fn a_swap_must_say_what_becomes_of_media_and_break_no_rule() {
    let repo = Repo::stocked(&rows(COMING, "tmt"));
    let swap = |flags: &str| format!("swap p2 --source-published 2026-09-06 {flags}");
    repo.run(&format!("queue {}", swap("--text news")))
        .exits(3)
        .says("--keep-media");
    for (flags, rule) in [
        ("--no-media --text news".into(), "alternation"),
        (format!("--keep-media --text '{}!'", text(1)), "duplicate"),
        (format!("--keep-media --text {}", "x".repeat(301)), "length"),
        ("--keep-media --text TODO".into(), "placeholder"),
    ] {
        assert_eq!(refusal(&repo, &swap(&flags))["refused"], rule);
    }
    repo.ok(&format!(
        "queue {}",
        swap("--text news --media a.png --media b.png")
    ));
    assert_eq!(repo.rows()[1]["media"], json!(["a.png", "b.png"]));
}

#[test]
fn a_row_without_an_id_can_be_swapped_twice_and_restored() {
    let original = json!({ "plannedFor": "2026-09-07", "text": "evergreen" });
    let repo = Repo::stocked(std::slice::from_ref(&original));
    for news in ["first", "second"] {
        repo.ok(&format!(
            "queue swap @1 --text {news} --source-published 2026-09-06"
        ));
    }
    repo.ok("queue restore @1");
    assert_eq!(repo.rows(), json!([original]));
}

#[test]
fn add_takes_the_first_empty_slots_and_orders_the_batch() {
    let repo = Repo::stocked(&alternating(BEHIND, 4));
    assert_eq!(
        refusal(&repo, "add --text 'one more without a picture'")["refused"],
        "alternation"
    );
    repo.write(
        "batch.json",
        r#"[{"id":"a","text":"first"}, {"id":"b","text":"second","image":"b.png"},
        {"id":"c","text":"third","image":"c.png","notBefore":"2026-09-09"}]"#,
    );
    let added = repo.json("queue add --from batch.json");
    assert_eq!(column(&added, "id"), json!(["b", "a", "c"]));
    let labels = json!([
        "2026-09-07T08:00:00+09:00",
        "2026-09-07T23:00:00+09:00",
        "2026-09-09T01:00:00+09:00"
    ]);
    assert_eq!(
        [
            column(&added, "plannedFor"),
            column(&added, "projectedPostAt")
        ],
        [labels.clone(), labels]
    );
    assert_eq!(
        repo.json("queue add --text gap --media d.png")[0]["plannedFor"],
        "2026-09-08T01:00:00+09:00"
    );
}

#[test]
fn add_names_the_line_of_a_bad_row() {
    let repo = Repo::stocked(&alternating(BEHIND, 4));
    repo.write(
        "batch.jsonl",
        "{\"text\":\"fine\",\"image\":\"e.png\"}\n\n{\"txt\":\"wrong\"}",
    );
    assert!(
        refusal(&repo, "add --from batch.jsonl")["message"]
            .as_str()
            .unwrap()
            .contains("batch.jsonl:3: no text")
    );
}

#[test]
fn a_batch_cannot_be_added_twice() {
    let repo = Repo::stocked(&alternating(BEHIND, 4));
    repo.write("batch.json", r#"[{"text":"second","image":"b.png"}]"#);
    repo.ok("queue add --from batch.json");
    assert_eq!(
        refusal(&repo, "add --from batch.json")["refused"],
        "duplicate"
    );
}

#[test]
fn add_warns_when_it_replaces_a_rows_own_label() {
    let repo = Repo::stocked(&alternating(BEHIND, 4));
    repo.sh(r#"echo '{"text":"launch","plannedFor":"2026-10-01","image":"f"}' | kittyclaw queue add --from -"#)
        .exits(0)
        .says("notBefore");
}

#[test]
fn add_creates_the_file() {
    let repo = Repo::configured(CONFIG);
    for flags in ["one", "two --media a.png", "three"] {
        repo.ok(&format!("queue add --text {flags}"));
    }
    assert_eq!(column(&repo.rows(), "text"), json!(["one", "two", "three"]));
}

#[test]
fn drop_warns_of_what_it_breaks() {
    let repo = Repo::stocked(&rows(COMING, "tmt"));
    repo.ok("queue drop @2")
        .says("warning: now two text-only posts");
    assert_eq!(column(&repo.rows(), "id"), json!(["p1", "p3"]));
    repo.run("queue drop @3").exits(3).says("no pending row");
}

#[test]
fn a_flagged_array_keeps_its_layout() {
    let settings = "path = \"q.json\"\nrows = \"posts\"\nslots = \"0 9 * * *\"\nposted = { status = [\"posted\"] }\n\
        mark = { status = \"posted\" }\nnew_row = { status = \"pending\" }";
    let repo = Repo::configured(&format!("[queue.q]\n{settings}"));
    let row = |id, day, status| {
        format!(
            "    {{\n      \"id\": \"{id}\",\n      \"plannedFor\": \"2026-08-{day}T09:00:00Z\",\n      \"text\": \"{id}\",\n      \"status\": \"{status}\"\n    }}"
        )
    };
    let file = |rows: &[String]| format!("{{\n  \"posts\": [\n{}\n  ]\n}}\n", rows.join(",\n"));
    repo.write("q.json", file(&[row("a", 29, "pending")]));
    repo.ok("queue done a");
    repo.write("new", r#"{"id":"b","plannedFor":"","text":"b"}"#);
    repo.ok("queue add --from new");
    assert_eq!(
        repo.read("q.json"),
        file(&[row("a", 29, "posted"), row("b", 31, "pending")])
    );
}

#[test]
fn a_write_warns_of_upstream_changes() {
    let origin = Repo::stocked(&alternating(BEHIND, 4));
    let repo = origin.clone_to("clone", "");
    origin.ok("queue done p1");
    origin.commit("Post");
    repo.git("fetch -q");
    repo.ok("queue realign").says("upstream branch has changed");
}

#[test]
fn a_write_keeps_the_mode_and_the_link() {
    let repo = Repo::stocked(&alternating(BEHIND, 4));
    repo.sh(&format!(
        "mv {STOCK} real && chmod 640 real && ln -s ../../real {STOCK}"
    ))
    .exits(0);
    repo.ok("queue realign");
    assert!(
        repo.dir.join(STOCK).is_symlink()
            && repo.mode("real") == 0o640
            && repo.read("real").contains(COMING)
    );
}

#[test]
fn a_full_disk_leaves_the_old_file_whole() {
    let stock = alternating(BEHIND, 28);
    let repo = Repo::stocked(&stock);
    repo.sh("trap '' XFSZ; ulimit -f 1; kittyclaw queue realign")
        .exits(3)
        .says("cannot write");
    assert_eq!(repo.git("status --porcelain"), "");
}

#[test]
fn a_kill_leaves_the_old_file_whole() {
    let stock = alternating(BEHIND, 28);
    let repo = Repo::stocked(&stock);
    // The limit's signal kills the program in the middle of the write.
    assert_ne!(
        repo.sh("ulimit -c 0; ulimit -f 1; kittyclaw queue realign")
            .code,
        0
    );
    assert_eq!(repo.read(STOCK), lines(&stock));
    repo.ok("queue realign");
    assert_eq!(repo.git("status --porcelain"), format!(" M {STOCK}"));
}

#[test]
fn concurrent_writers_lose_no_row() {
    let repo = Repo::stocked(&rows(BEHIND, "mmmm"));
    let adds = (10..22).map(|n| format!("queue add --text '{}' --media a.png", text(n)));
    let commands =
        adds.chain(["queue done p1", "queue realign", "queue drop p2"].map(String::from));
    race(commands.map(|command| repo.command(&command)))
        .into_iter()
        .for_each(|ran| drop(ran.exits(0)));
    let texts = column(&repo.rows(), "text");
    assert_eq!(texts.as_array().unwrap().len(), 14);
    assert!(
        [3, 4]
            .into_iter()
            .chain(10..22)
            .all(|n| texts.as_array().unwrap().contains(&text(n).into()))
    );
}
