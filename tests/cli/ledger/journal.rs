use serde_json::json;

use crate::support::{JOURNAL, Repo, assert_has, column};

const QUARANTINE: &str = ".git/kittyclaw/journal.jsonl.quarantine";

fn with_three() -> (Repo, Vec<String>) {
    let repo = Repo::new();
    for run in ["a", "b", "c"] {
        repo.ok(&format!("receipt write --run {run} --channel {run}"));
    }
    let lines = repo
        .read(JOURNAL)
        .split_inclusive('\n')
        .map(String::from)
        .collect();
    (repo, lines)
}

fn runs(repo: &Repo) -> serde_json::Value {
    column(&repo.json("receipt list"), "run")
}

#[test]
fn an_unfinished_line_is_ignored_and_then_quarantined() {
    let (repo, lines) = with_three();
    repo.write(JOURNAL, [&lines[0], &lines[1], &lines[2][..100]].concat());
    assert_has(
        &repo.ok("journal verify --json").json(),
        json!({ "records": 2, "unfinishedLine": 3 }),
    );
    repo.ok("receipt write --run d");
    assert_eq!(runs(&repo), json!(["a", "b", "d"]));
    assert_eq!(repo.read(QUARANTINE), format!("{}\n", &lines[2][..100]));
    repo.ok("journal verify");
}

#[test]
fn a_whole_record_without_its_newline_is_kept() {
    let (repo, lines) = with_three();
    repo.write(JOURNAL, lines.concat().trim_end());
    repo.ok("receipt write --run d");
    assert_eq!(runs(&repo), json!(["a", "b", "c", "d"]));
    repo.ok("journal verify");
    assert!(!repo.has(QUARANTINE));
}

#[test]
fn damage_is_named_hides_nothing_and_is_repaired() {
    let (repo, lines) = with_three();
    let tampered = lines[1].replace("12:00:00", "12:00:01");
    repo.write(
        JOURNAL,
        [&lines[0], &tampered, &lines[2], "oops\n", &lines[0]].concat(),
    );
    let problems = &repo.run("journal verify --json").exits(2).json()["problems"];
    assert_eq!(column(problems, "line"), json!([2, 3, 4, 5]));
    assert_eq!(
        column(problems, "kind"),
        json!(["bad_line", "missing_prev", "bad_line", "repeated_id"])
    );
    assert_eq!(runs(&repo), json!(["a", "c"]));
    let checks = &repo.run("watchdog check --json").exits(1).json()["checks"];
    assert_has(
        &checks[2],
        json!({ "subject": "journal", "reasons": ["damaged"] }),
    );

    assert_eq!(
        repo.json("journal repair"),
        json!({ "missing": [&lines[1][7..71]], "quarantined": 3 })
    );
    assert_eq!(
        repo.read(QUARANTINE),
        [&tampered, "oops\n", &lines[0]].concat()
    );
    assert!(
        repo.read(JOURNAL)
            .starts_with(&format!("{}{}", lines[0], lines[2]))
    );
    repo.ok("journal verify");
    repo.ok("watchdog check").says("resolved incident");
    let repaired = repo.read(JOURNAL);
    repo.ok("journal repair").says("nothing to repair");
    assert_eq!(repo.read(JOURNAL), repaired);
}

#[test]
fn line_ends_and_blank_lines_change_nothing() {
    let (repo, lines) = with_three();
    repo.write(JOURNAL, lines.concat().replace('\n', "\r\n\r\n"));
    repo.ok("journal verify").says("3 intact records");
}

#[test]
fn unknown_kinds_and_keys_are_ignored_and_kept() {
    let repo = Repo::new();
    let receipt = json!({ "kind": "receipt", "channel": "deploy", "run": "r", "status": "success", "at": "2026-08-30T01:00:00.000Z", "extra": [1] });
    repo.forge([json!({ "kind": "hologram", "channel": 7 }), receipt]);
    repo.ok("journal verify");
    repo.ok("watchdog check");
    assert_eq!(repo.json("receipt show r")["extra"], json!([1]));
}

#[test]
fn a_later_format_stops_verdicts_but_not_receipts() {
    let repo = Repo::new();
    repo.forge([json!({ "v": 2, "kind": { "changed": true } })]);
    assert_eq!(repo.json("receipt write --run r")["seq"], 2);
    for command in [
        "watchdog check",
        "status",
        "receipt consume r",
        "run -- true",
    ] {
        repo.run(command).exits(3).says("upgrade kittyclaw");
    }
}

#[test]
fn the_success_behind_a_checkpoint_is_hashed_again_before_it_makes_a_verdict_green() {
    let repo = Repo::new();
    repo.ok("receipt write --run precious");
    repo.forge(
        (0..400)
            .map(|n| json!({ "kind": "step", "channel": "deploy", "run": format!("filler-{n}"), "status": "success" })),
    );
    repo.ok("watchdog check");
    assert!(repo.has(".git/kittyclaw/journal.jsonl.checkpoint"));
    let intact = repo.read(JOURNAL);

    repo.write(JOURNAL, intact.replace("precious", "precieux"));
    let checks = repo.run("watchdog check --dry-run --json").exits(2).json()["checks"].clone();
    assert_eq!(column(&checks, "reasons"), json!([["missed"], ["damaged"]]));

    repo.write(JOURNAL, &intact);
    repo.ok("watchdog check");

    // No verdict rests on this line, but the file's times tell of the change.
    repo.write(JOURNAL, intact.replace("filler-1\"", "fillet-1\""));
    repo.run("watchdog check").exits(1).says("from line 3");
}

#[test]
fn an_override_cannot_split_the_journal_by_worktree() {
    let repo = Repo::new();
    let path = |value| {
        repo.sibling("linked")
            .with("KITTYCLAW_JOURNAL", value)
            .ok("journal path")
            .stdout
    };
    repo.worktree("linked");
    assert_eq!(path(""), format!("{}/{JOURNAL}\n", repo.dir.display()));
    assert_eq!(
        path("logs/../logs/j.jsonl"),
        format!("{}/.git/logs/j.jsonl\n", repo.dir.display())
    );
    repo.with(
        "KITTYCLAW_JOURNAL",
        repo.dir.join("a/b.jsonl").to_str().unwrap(),
    )
    .ok("receipt write");
    assert_eq!(repo.read("a/b.jsonl").lines().count(), 1);
}

#[test]
fn a_full_disk_is_reported_and_leaves_the_journal_as_it_was() {
    let repo = Repo::new();
    repo.ok("receipt write");
    let before = repo.read(JOURNAL);
    repo.sh(&format!(
        "trap '' XFSZ; ulimit -f 2; kittyclaw receipt write --message {}",
        "x".repeat(4000)
    ))
    .exits(3)
    .says("cannot append");
    assert_eq!(repo.read(JOURNAL), before);
}

/// Written by the release that introduced format 2. It must never be edited or made again.
#[test]
fn the_format_2_fixture_opens_whole() {
    let repo = Repo::configured(
        "[channel.site]\nmax_age = \"7d\"\ncommand = [\"true\"]\n[queue.posts]\npath = \"q.jsonl\"\ncommand = [\"sh\", \"-c\", \"kill -9 $$\"]",
    );
    let fixture = include_str!("../../fixtures/journal-format-2.jsonl");
    repo.write(JOURNAL, fixture);
    repo.write(
        "q.jsonl",
        r#"{"id":"p1","plannedFor":"2026-08-29T07:00:00Z","text":"Gravel is loud"}
{"id":"p2","plannedFor":"2026-08-29T08:00:00Z","text":"Owls nap at noon"}"#,
    );
    assert_has(
        &repo.ok("journal verify --json").json(),
        json!({ "records": fixture.lines().count() }),
    );
    repo.run("watchdog check --dry-run --channel posts")
        .says("send_unknown")
        .says("p2");
    repo.run("queue next").exits(1);
    repo.run("run").exits(75).says("frozen").says("the sale");
    repo.run("unfreeze").exits(2).says("sealed");
    assert_eq!(repo.read(JOURNAL), fixture);
}

/// Written by the release that introduced format 1. It must never be edited or made again.
#[test]
fn the_format_1_fixture_opens_whole() {
    let repo = Repo::configured(
        "[channel.daily]\nschedule = \"@daily\"\nretry = { max_runs = 2 }\n[notify.ops]\ntype = \"command\"\ncommand = [\"false\"]",
    );
    let fixture = include_str!("../../fixtures/journal-format-1.jsonl");
    repo.write(JOURNAL, fixture);
    let kinds: std::collections::BTreeSet<_> = repo
        .records()
        .iter()
        .map(|record| record["kind"].as_str().unwrap().to_owned())
        .collect();
    assert_eq!(
        Vec::from_iter(kinds),
        [
            "consumed", "incident", "notice", "pause", "receipt", "repair", "retry", "step",
            "voided"
        ]
    );
    assert_has(
        &repo.ok("journal verify --json").json(),
        json!({ "records": fixture.lines().count() }),
    );

    let receipts = repo.json("receipt list");
    assert_eq!(
        receipts.as_array().unwrap().len(),
        repo.records_of("receipt").len()
    );
    assert_has(
        &receipts[0],
        json!({ "at": "2026-08-01T00:00:00.000Z", "original": r#"{"ts":"2026-08-01","status":"success"}"# }),
    );
    assert_eq!(repo.json("receipt show mistake")["voided"], true);
    repo.ok("receipt audit r-17");
    assert_eq!(
        column(&repo.json("incident list"), "status"),
        json!(["resolved", "open"])
    );
    // This repository lacks the commit that the fixture has as live, which is the first thing that `run` would say.
    assert_has(
        &repo.json("retry status")[0],
        json!({ "refused": "outdated", "attempts": 2, "maxRuns": 2 }),
    );
    assert_eq!(
        column(&repo.json("watchdog history --since 2026-08-27"), "outcome"),
        json!(["late", "paused", "missed", "missed"])
    );
    repo.write(
        "content/posts-drafts/stock.jsonl",
        r#"{"id":"p1","plannedFor":"2026-08-27","text":"edited"}"#,
    );
    repo.run("queue next").exits(1);
    // Nothing is owed, and nothing has changed.
    repo.run("watchdog check --quiet").exits(2).says_nothing();
    assert!(repo.read(JOURNAL).starts_with(fixture));
    assert_eq!(
        repo.records()[fixture.lines().count()..],
        repo.records_of("timetable")
    );
}
