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
        .says("log:1")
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
}

#[test]
fn a_log_that_does_not_exist_is_named() {
    let repo = Repo::new();
    repo.run("receipt import absent")
        .exits(3)
        .says("cannot read absent");
}

#[test]
fn the_journal_is_not_imported_into_itself() {
    let repo = Repo::new();
    repo.ok("receipt write");
    repo.run(&format!("receipt import {JOURNAL}"))
        .exits(3)
        .says("the journal itself");
}

/// The statuses that a log comes in with.
fn statuses(log: &str, flags: &str) -> Value {
    let repo = Repo::new();
    repo.write("log", log);
    repo.sh(&format!("kittyclaw receipt import - {flags} < log"));
    column(&repo.json("receipt list"), "status")
}

/// A log with one dated line for each of `fields`.
fn log_with(fields: &[&str]) -> String {
    fields
        .iter()
        .map(|field| format!("{{\"ts\":\"2026-08-01\",{field}}}\n"))
        .collect::<String>()
}

#[test]
fn success_is_not_assumed_against_any_field() {
    let bad = [
        r#""ok":false"#,
        r#""Result":"FAILED""#,
        r#""exit_code":1"#,
        r#""error":"disk full""#,
        r#""errors":[{"a":1}]"#,
        r#""level":"error""#,
        r#""msg":"the deploy failed""#,
        r#""event":"deploy_failed""#,
        r#""deploy":{"success":0}"#,
        r#""httpStatus":502"#,
        r#""steps":[{"state":"timed_out"}]"#,
        r#""rolledBack":true"#,
        r#""commit_status":"failed""#,
        r#""refresh_error":"denied""#,
        r#""deploy_ok":false"#,
        r#""buildSuccess":false"#,
        r#""ok":"failed""#,
        r#""deployed":"failed at step 3""#,
        r#""ok":"error 500""#,
        r#""timeout":true"#,
        r#""skipped":true"#,
        r#""deploy_exit_code":1"#,
        r#""exit_code":"SIGKILL""#,
        r#""status":"in_progress""#,
        r#""status":"unhealthy""#,
        r#""result":"NOT_BUILT""#,
        r#""msg":"Deploy error: no space""#,
        r#""msg":"exited with code 2""#,
    ];
    assert_eq!(statuses(&log_with(&bad), "--assume-success"), json!([]));
}

#[test]
fn success_is_assumed_beside_a_harmless_field() {
    let good = [
        r#""ok":true"#,
        r#""result":"ok""#,
        r#""exit_code":0"#,
        r#""error":null"#,
        r#""errors":[]"#,
        r#""failed":0"#,
        r#""level":"info""#,
        r#""msg":"Fix the error page""#,
        r#""branch":"failed-logins""#,
        r#""httpStatus":200"#,
        r#""tests":"9 passed, 0 failed""#,
        r#""dryRun":false"#,
        r#""timeout":600"#,
        r#""completed":"2026-08-01T06:00:00Z""#,
        r#""deployed":"3f9a1c2""#,
        r#""webhook":false"#,
        r#""src":"site""#,
        r#""status":"Deployed""#,
        r#""msg":"finished, exit=0""#,
    ];
    assert_eq!(
        statuses(&log_with(&good), "--assume-success"),
        json!(vec!["success"; good.len()])
    );
}

#[test]
fn arrays_and_tables_are_read_as_lines_are() {
    let entries = json!([{ "date": "2026-08-01", "status": "success" }, { "date": "2026-08-02", "status": "failed" }]);
    let wrapped = json!({ "deploys": entries });
    for log in [
        entries.to_string(),
        format!("{entries:#}"),
        wrapped.to_string(),
        format!("\u{feff}{wrapped:#}\r\n"),
        "Timestamp,Status\n2026-08-01 06:00,SUCCESS\n2026-08-02 06:00,FAILED\n".into(),
        "Our deploys\r\n\r\nDeployed at;Status\r\n1 Aug 2026;Success\r\n;\r\n2 Aug 2026;Failed"
            .into(),
        "Date\tTime\tStatus\n2026-08-01\t06:00\tsuccess\n2026-08-02\t06:00\terror\n".into(),
    ] {
        assert_eq!(statuses(&log, ""), json!(["success", "failure"]), "{log}");
    }
}

#[test]
fn conditions_pick_lines_from_a_log_of_mixed_events() {
    let repo = Repo::new();
    repo.write("log.csv", "at,event,env\n2026-08-01,deploy,prod\n2026-08-02,Deploy,live\n2026-08-03,deploy,test\nnever,login,prod\n");
    let import = "receipt import log.csv --assume-success --where event=deploy --where env=prod --where env=live";
    assert_has(
        &repo.json(import),
        json!({ "imported": 2, "skipped": 2, "unreadable": [] }),
    );
    repo.run("receipt import log.csv --where evnet=deploy")
        .exits(1)
        .says("no line matches");
}

fn with_capistrano_log() -> Repo {
    let repo = Repo::new();
    repo.write("revisions.log", "Branch main (at 3f9a1c2) deployed as release 20260830113034 by ci\nci rolled back to release 20260829080000\n");
    repo
}

#[test]
fn a_pattern_reads_plain_text() {
    let repo = with_capistrano_log();
    let pattern = r"--pattern '\(at (?P<commit>\w+)\) deployed as release (?<time>\d+)'";
    repo.run(&format!("receipt import revisions.log {pattern}"))
        .exits(1)
        .says("--assume-success");
    repo.ok(&format!(
        "receipt import revisions.log {pattern} --assume-success"
    ))
    .says("1 skipped");
    assert_has(
        &repo.records()[0],
        json!({ "at": "2026-08-30T11:30:34.000Z", "commit": "3f9a1c2", "status": "success" }),
    );
}

#[test]
fn success_is_not_assumed_for_a_matched_line_that_tells_of_a_rollback() {
    let repo = with_capistrano_log();
    repo.run(r"receipt import revisions.log --pattern '(?<time>\d{14})' --assume-success")
        .exits(1)
        .says("rolled back");
}

#[test]
fn a_pattern_needs_a_group_for_the_time() {
    let repo = with_capistrano_log();
    repo.run("receipt import revisions.log --pattern release")
        .exits(3)
        .says("a group named time");
}

#[test]
fn a_pattern_that_names_the_run_imports_each_attempt_once() {
    let repo = Repo::new();
    repo.ok("receipt write --run 8");
    repo.write(
        "ci.log",
        "2026-08-01 #7 failed\n2026-08-02 #7 success\n2026-08-03 #8 success\n",
    );
    let import = r"receipt import ci.log --pattern '(?<time>\S+) #(?<run>\d+) (?<status>\w+)'";
    assert_has(
        &repo.json(import),
        json!({ "imported": 2, "duplicates": 1 }),
    );
    assert_has(
        &repo.json(import),
        json!({ "imported": 0, "duplicates": 3 }),
    );
    assert_eq!(repo.json("receipt show 7")["status"], "success");
}

#[test]
fn racing_imports_of_a_log_that_takes_several_transactions_add_each_line_once() {
    let repo = Repo::new();
    let line = |n| {
        format!(
            "{}\n",
            json!({ "ts": 1_780_000_000 + n, "status": "success", "pad": "x".repeat(50_000) })
        )
    };
    repo.write("log", (0..200).map(line).collect::<String>());
    let imports = crate::support::race([0; 2].map(|_| repo.command("receipt import log --json")));
    assert_eq!(
        imports
            .iter()
            .map(|ran| ran.json()["imported"].as_u64().unwrap())
            .sum::<u64>(),
        200
    );
    assert_eq!(repo.read(JOURNAL).lines().count(), 200);
}
