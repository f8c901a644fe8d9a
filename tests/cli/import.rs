use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{JOURNAL, Repo, assert_has, column};

fn line(hour: usize) -> String {
    format!(
        r#"{{"deployedAt":"2026-08-{:02}T{:02}:00:00.000Z","status":"success"}}"#,
        1 + hour / 24,
        hour % 24
    )
}

#[test]
fn forty_one_overlapping_logs_become_one_journal_with_their_own_times() {
    let repo = Repo::new();
    for n in 0..41 {
        let worktree = if n == 0 {
            repo.clone()
        } else {
            repo.worktree(&format!("w{n}"))
        };
        let (bom, end) = [("", "\n"), ("\u{feff}", "\r\n\r\n")][n % 2];
        worktree.write(
            "logs/deploy.jsonl",
            format!("{bom}{}", [line(n), line(n + 1), line(n + 2)].join(end)),
        );
    }
    let import = "receipt import --worktrees logs/deploy.jsonl";
    let first = json!({ "files": 41, "imported": 43, "duplicates": 80, "unreadable": [] });
    assert_eq!(
        (repo.json(&format!("{import} --dry-run")), repo.has(JOURNAL)),
        (first.clone(), false)
    );
    assert_eq!(repo.json(import), first);
    let journal = repo.read(JOURNAL);
    assert_has(
        &repo.sibling("w7").json(import),
        json!({ "imported": 0, "duplicates": 123 }),
    );
    assert_eq!(repo.read(JOURNAL), journal);

    assert_eq!(
        column(&json!(repo.records()), "original"),
        (0..43).map(line).collect::<Value>()
    );
    let run = format!("import-{}", hex::encode(Sha256::digest(line(0))));
    assert_has(
        &repo.records()[0],
        json!({ "at": "2026-08-01T00:00:00.000Z", "recordedAt": "2026-08-30T12:00:00.000Z", "run": run }),
    );
    repo.ok("journal verify");
    repo.run("watchdog check")
        .exits(2)
        .says("last success 2026-08-02 18:00");
}

#[test]
fn ok_is_never_guessed_to_be_success_and_the_flags_can_say_so_later() {
    let repo = Repo::new();
    repo.write("log", "{\"finished\":1788089400,\"result\":\"OK\"}\n{\"finished\":1788089000,\"result\":\"aborted\"}");
    let fields = "receipt import log --time-field finished --status-field result";
    repo.run("receipt import log")
        .exits(1)
        .says("log:1: ")
        .says("--time-field");
    repo.run(fields).exits(1).says("pass --success ok");
    repo.run(&format!("{fields} --success okay")).exits(1);
    assert!(repo.records().is_empty());
    repo.ok(&format!("{fields} --success ok"));
    assert_eq!(
        column(&repo.json("receipt list"), "status"),
        json!(["failure", "success"])
    );
    repo.ok(&format!("receipt void {}", repo.records()[0]["id"]));
    assert_eq!(repo.json(&format!("{fields} --success ok"))["imported"], 0);
    repo.run(&format!("{fields} --assume-success"))
        .exits(1)
        .says("aborted");
    assert_eq!(
        repo.json(&format!("{fields} --success aborted"))["imported"],
        1
    );
}

#[test]
fn unreadable_lines_are_listed_and_the_rest_imported() {
    let repo = Repo::new();
    let long = format!(
        r#"{{"ts":"2026-08-02","output":"{}"}}"#,
        "\\\"".repeat(100_000)
    );
    let lines = [
        "Deploy log",
        r#"{"at":"2026-08-01","ts":1}"#,
        r#"{"ts":"2030-01-01"}"#,
        r#"{"ts":"01/02/2026"}"#,
        r#"{"TS":"2026-08-01","status":"Failed"}"#,
        &long,
    ];
    repo.write(
        ".git/kittyclaw/daily-deploy-success.jsonl",
        lines.join("\n"),
    );
    let result = repo
        .run("receipt import --assume-success --json")
        .exits(1)
        .says("at or ts")
        .says("future")
        .says("ambiguous")
        .json();
    assert_eq!(column(&result["unreadable"], "line"), json!([1, 2, 3, 4]));
    assert_eq!(
        column(&repo.json("receipt list"), "status"),
        json!(["failure", "success"])
    );
    repo.run("receipt import absent")
        .exits(3)
        .says("cannot read absent");
    repo.run(&format!("receipt import {JOURNAL}"))
        .exits(3)
        .says("the journal itself");
}
