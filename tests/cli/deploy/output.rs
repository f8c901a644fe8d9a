//! What a deploy printed: passed through, kept, and shared only on request.

use std::io::Read;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{DAILY, JOURNAL, Repo, assert_has, wait_until};

const PAGER: &str = "[notify.pager]\ntype = 'command'\ncommand = ['sh', '-c', 'cat >> told; printf %s \"$KITTYCLAW_TEXT\" > text']\n";

fn deploying(script: &str, settings: &str) -> Repo {
    let repo = Repo::configured(&format!(
        "{DAILY}command = ['./deploy']\nretry.backoff = '0s'\n{settings}\n{PAGER}"
    ));
    repo.script("deploy", script);
    repo
}

/// A channel that keeps two logs, after three failed attempts: one of run `one`, and two of run `two`.
fn after_three_failures() -> Repo {
    let repo = deploying(
        "echo attempt $KITTYCLAW_ATTEMPT; printf '\\033[31mno space\\033[0m' >&2; exit 9",
        "keep_logs = 2",
    );
    for run in ["one", "two", "two"] {
        let ran = repo.run(&format!("run --run {run}")).exits(9);
        assert!(
            ran.stdout.starts_with("attempt") && ran.stderr.starts_with("\x1b[31mno space"),
            "{ran:?}"
        );
    }
    repo
}

#[test]
fn there_is_no_log_before_the_first_run() {
    let repo = deploying("", "");
    repo.run("log").exits(3).says("no log");
}

#[test]
fn only_the_latest_attempts_are_kept() {
    let repo = after_three_failures();
    assert_eq!(repo.ok("log").stdout, "attempt 3\n\x1b[31mno space\x1b[0m");
    assert_has(
        &repo.json("log two --attempt 2"),
        json!({ "channel": "daily", "run": "two", "attempt": 2 }),
    );
    repo.run("log one").exits(3);
}

#[test]
fn status_shows_the_end_of_a_failures_output_without_its_colours() {
    let repo = after_three_failures();
    repo.run("status")
        .says("| no space")
        .says("kittyclaw log two")
        .never_says("[31m");
}

#[test]
fn output_that_is_not_shared_reaches_no_report_record_or_notice() {
    let repo = after_three_failures();
    repo.run("watchdog check").exits(2);
    repo.ok("report -o -").never_says("no space");
    assert!(!(repo.read(JOURNAL) + &repo.read("told")).contains("no space"));
}

#[test]
fn two_hundred_megabytes_pass_through_in_little_memory() {
    let repo = deploying(
        "echo first; yes 0123456789 | head -c 200000000; echo; echo last",
        "",
    );
    assert_eq!(
        repo.sh("ulimit -d 60000; kittyclaw run -q | wc -c")
            .exits(0)
            .stdout
            .trim(),
        "200000012"
    );
    let log = repo.ok("log").stdout;
    assert!(
        log.starts_with("first\n")
            && log.ends_with("\nlast\n")
            && log.contains("bytes are left out")
    );
    assert!((1_000_000..1 << 20).contains(&log.len()));
}

#[test]
fn output_comes_at_once_and_in_order_and_outlives_run() {
    let repo = deploying(
        "printf ready; while [ ! -e go ]; do sleep 0.02; done; for n in 1 2 3; do echo o$n; echo e$n >&2; done",
        "",
    );
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut run = repo
        .command("run")
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    reader.read_exact(&mut [0; 5]).unwrap();
    run.kill().and_then(|()| run.wait()).unwrap();
    repo.write("go", "");
    assert_eq!(
        std::io::read_to_string(reader).unwrap(),
        "o1\ne1\no2\ne2\no3\ne3\n"
    );
    wait_until("the log is whole", || {
        repo.ok("log").stdout.ends_with("e3\n")
    });
}

#[test]
fn a_daemon_neither_holds_up_run_nor_dies_of_a_closed_pipe() {
    let repo = deploying(
        "(while [ ! -e go ]; do sleep 0.02; done; echo late; sleep 0.1; echo later; touch survived) &",
        "",
    );
    let mut run = repo
        .command("run -q")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    assert!(run.wait().unwrap().success());
    drop(run);
    repo.write("go", "");
    wait_until("the daemon has written twice", || repo.has("survived"));
}

#[test]
fn a_command_keeps_its_terminal() {
    let repo = deploying("[ \"$(tty <&1)\" ] && [ -t 1 ] && [ -t 2 ]", "");
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut run = repo.command("run");
    assert!(
        run.stdout(terminal.slave.try_clone().unwrap())
            .stderr(terminal.slave)
            .status()
            .unwrap()
            .success()
    );
    repo.ok("log").says("its terminal was not kept");
}

#[test]
fn a_log_that_cannot_be_written_fails_no_deploy() {
    let repo = deploying("echo out; exit ${CODE:-0}", "");
    repo.write(&format!("{JOURNAL}.logs"), "in the way");
    repo.ok("run").says("out").says("cannot keep");
    repo.with("CODE", "4")
        .run("run --output-on-failure")
        .exits(4)
        .says("out");
}

#[test]
fn output_on_failure_leaves_cron_nothing_to_mail_after_a_success() {
    let repo = deploying("echo out; echo err >&2; exit ${CODE:-0}", "");
    repo.ok("run --output-on-failure").says_nothing();
    repo.ok("log").says("out");
    let failed = repo
        .with("CODE", "4")
        .run("run --output-on-failure")
        .exits(4);
    assert!(
        failed.stdout == "out\n" && failed.stderr.starts_with("err\n"),
        "{failed:?}"
    );
}

/// A channel with `share_output`, whose run `ci-7` has printed secrets and markup, failed, and been announced.
fn after_a_shared_failure() -> Repo {
    let script = "seq 5000; printf 'token hunter'; sleep 0.2; echo between >&2; sleep 0.2; echo '2000 https://u:pw@example.com/?k=v <b>refused'; exit 7";
    let repo = deploying(script, "share_output = true").with("DEPLOY_TOKEN", "hunter2000");
    repo.at("2026-08-29T01:00:00Z").ok("receipt write");
    repo.run("run --run ci-7").exits(7);
    repo.run("watchdog check").exits(2);
    repo
}

fn shared_output(repo: &Repo) -> String {
    let receipt = repo.records_of("receipt").pop().unwrap();
    receipt["output"].as_str().unwrap().to_owned()
}

#[test]
fn shared_output_is_the_masked_end_of_the_log() {
    let shared = shared_output(&after_a_shared_failure());
    assert!(
        shared.len() <= 2048
            && shared.ends_with("5000\nbetween\ntoken *** https://example.com/?*** <b>refused"),
        "{shared}"
    );
}

#[test]
fn a_notice_of_a_failure_lets_its_reader_act() {
    let repo = after_a_shared_failure();
    let shared = shared_output(&repo);
    let commit = repo.git("rev-parse HEAD");
    let notice: Value = serde_json::from_str(&repo.read("told")).unwrap();
    let details = json!({ "exitCode": 7, "attempt": 1, "maxRuns": 5, "commit": commit, "output": shared, "lastSuccessAt": "2026-08-29T01:00:00.000Z" });
    assert_has(&notice["incident"]["details"], details);
    for said in [
        "code 7",
        "attempt 1 of 5",
        &commit[..10],
        "2026-08-29",
        "kittyclaw log ci-7",
        "kittyclaw run --channel daily",
        "<b>refused",
    ] {
        assert!(
            repo.read("text").contains(said),
            "no {said:?} in {}",
            repo.read("text")
        );
    }
}

#[test]
fn shared_output_stays_masked_text_in_the_report() {
    let repo = after_a_shared_failure();
    repo.ok("report -o -")
        .says("&lt;b&gt;refused")
        .never_says("hunter");
}

#[test]
fn shared_output_stands_in_for_a_log_that_is_gone() {
    let repo = after_a_shared_failure();
    repo.sh(&format!("rm -r {JOURNAL}.logs")).exits(0);
    repo.ok("log ci-7").says("refused").never_says("hunter");
}

#[test]
fn success_codes_say_what_succeeds() {
    let repo = deploying("exit $CODE", "success_codes = [0, 24]");
    assert_has(
        &repo.with("CODE", "24").ok("run --json").json(),
        json!({ "status": "success", "exitCode": 24 }),
    );
    assert_eq!(
        repo.json("receipt write --exit-code 24")["status"],
        "success"
    );
    repo.with("CODE", "23").run("run").exits(23);
    deploying("exit 0", "success_codes = [24]")
        .run("run")
        .exits(2);
}

#[test]
fn a_run_that_takes_or_took_too_long_is_slow() {
    let repo = deploying("", "warn_after = '20m'");
    repo.ok("run");
    repo.ok("receipt write --run r --status started");
    repo.at("2026-08-30T12:20:00Z").ok("watchdog check");
    let later = repo.at("2026-08-30T12:21:00Z");
    later
        .run("watchdog check")
        .exits(1)
        .says("slow")
        .says("has taken 21m");
    later.ok("receipt write --run r");
    later.run("watchdog check").exits(1).says("took 21m");
    later.ok("run");
    later.ok("watchdog check");
}
