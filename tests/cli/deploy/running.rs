//! One attempt's life, with real child processes.

use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::deploy::retries::refusal;
use crate::support::server::{Answer, Server};
use crate::support::{JOURNAL, Repo, assert_has, column, wait_until};
use crate::watchdog::checks::reasons;

const DAILY: &str =
    "[channel.daily]\nschedule = \"@daily\"\ngrace = \"8h\"\ncommand = [\"./deploy.sh\"]\n";
/// Waits until the test lets it go, or has cleaned up.
pub const WAIT: &str = "touch waiting; while [ -e waiting ]; do sleep 0.02; done";

pub fn deploying(script: &str, settings: &str) -> Repo {
    let repo = Repo::configured(&format!("{DAILY}{settings}"));
    repo.script("deploy.sh", &format!("echo x >> deploys\n{script}"));
    repo
}

pub fn start(repo: &Repo, flags: &str) -> Child {
    let child = repo
        .command(&format!("run {flags}"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the deploy is waiting", || repo.has("waiting"));
    child
}

pub fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}

pub fn last_receipt(repo: &Repo) -> Value {
    repo.records_of("receipt").pop().unwrap()
}

#[test]
fn input_and_output_pass_through() {
    let repo = deploying(
        "cat; echo \"$KITTYCLAW_CHANNEL $KITTYCLAW_RUN $KITTYCLAW_ATTEMPT ${PWD##*/}\" >&2",
        "retry = { backoff = \"0s\" }",
    );
    let ran = repo
        .sh("mkdir below; cd below; printf 'a\\033b' | kittyclaw run --quiet --run r-1")
        .exits(0);
    assert_eq!(
        (ran.stdout.as_str(), ran.stderr.as_str()),
        ("a\u{1b}b", "daily r-1 1 repo\n")
    );
    assert_eq!(
        column(&repo.json("receipt list"), "status"),
        json!(["started", "success"])
    );
    assert!(last_receipt(&repo)["durationMs"].is_u64());
}

#[test]
fn a_failures_exit_code_is_passed_on_and_recorded() {
    let repo = deploying("", "retry = { backoff = \"0s\" }");
    for (command, code) in [
        ("sh -c 'exit 42'", 42),
        ("sh -c 'kill -9 $$'", 137),
        ("./absent", 127),
        ("./kittyclaw.toml", 126),
    ] {
        repo.run(&format!("run -- {command}")).exits(code);
        assert_has(
            &last_receipt(&repo),
            json!({ "status": "failure", "exitCode": code }),
        );
    }
}

#[test]
fn no_shell_reads_the_command() {
    let repo = deploying("", "");
    assert_eq!(repo.ok("run -- echo '$HOME; ls'").stdout, "$HOME; ls\n");
}

#[test]
fn only_run_gives_the_verdict_on_its_steps() {
    let step = "kittyclaw receipt write";
    for (script, code, reason) in [
        (
            format!("{step} --target fr; {step} --target en"),
            0,
            Value::Null,
        ),
        ("true".into(), 0, Value::Null),
        (format!("{step} --target fr"), 2, json!("missing_target")),
        (
            format!("{step} --target fr --status failure; {step}"),
            2,
            json!("step_failed"),
        ),
        (
            format!("{step} --run $KITTYCLAW_RUN; exit 5"),
            5,
            Value::Null,
        ),
    ] {
        let repo = deploying(&script, "targets = [\"fr\", \"en\"]");
        repo.run("run").exits(code);
        assert_eq!(
            (
                repo.records_of("receipt").len(),
                &last_receipt(&repo)["reason"]
            ),
            (2, &reason),
            "{script}"
        );
        assert_eq!(
            repo.run("watchdog check").code,
            if code == 0 { 0 } else { 2 },
            "{script}"
        );
    }
}

#[test]
fn a_daemon_left_behind_keeps_no_lock_and_writes_receipts_of_its_own() {
    let repo = deploying(
        &format!("({WAIT}; kittyclaw receipt write) >/dev/null 2>&1 &"),
        "",
    );
    repo.ok("run");
    wait_until("the daemon is waiting", || repo.has("waiting"));
    repo.ok("run -- true");
    repo.sh("rm waiting");
    wait_until("it has written", || repo.read(JOURNAL).lines().count() == 6);
    assert_eq!(repo.records_of("receipt").len(), 5);
}

#[test]
fn killing_run_never_causes_a_second_deploy() {
    let repo = deploying(WAIT, "");
    let mut run = start(&repo, "--if-due --run r-1");
    assert_eq!(repo.json("retry status")[0]["state"], "running");
    signal(&run, Signal::SIGKILL);
    run.wait().unwrap();
    assert_eq!(refusal(&repo.worktree("linked"), "--if-due"), "running");
    repo.sh("rm waiting");
    wait_until("the deploy has ended", || {
        refusal(&repo, "--if-due") == "outcome_unknown"
    });
    repo.ok("receipt write --run other --status started");
    repo.ok("receipt write --run other --status cancelled");
    assert_eq!(
        refusal(&repo.at("2026-09-05T00:00:00Z"), ""),
        "outcome_unknown"
    );
    assert_eq!(
        reasons(&repo, "2026-08-30T13:01:00Z"),
        json!(["missed", "stuck"])
    );
    repo.run("status").says("Look before you redeploy");
    repo.ok("receipt write --channel daily --run r-1 --status success");
    repo.ok("run --if-due").says("not due");
    assert_eq!(repo.read("deploys"), "x\n");
}

#[test]
fn rerun_unknown_counts_each_death_toward_the_cap() {
    let repo = deploying(
        "kill -9 $PPID",
        "retry = { rerun_unknown = true, max_runs = 2 }",
    );
    wait_until("it is blocked", || {
        repo.run("run --json").stdout.contains("\"blocked\"")
    });
    assert_eq!(repo.read("deploys"), "x\nx\n");
}

#[test]
fn a_receipt_that_cannot_be_written_never_causes_a_second_deploy() {
    let lock = format!("{JOURNAL}.lock");
    let repo = deploying(&format!("rm {lock}; mkdir {lock}"), "");
    repo.run("run --if-due --retry")
        .exits(74)
        .says("do not rerun")
        .says("--status success");
    repo.run("run --if-due").exits(3);
    repo.sh(&format!("rmdir {lock}"));
    assert_eq!(refusal(&repo, "--if-due"), "outcome_unknown");
    assert_eq!(repo.read("deploys"), "x\n");
}

#[test]
fn a_slow_or_failing_probe_never_causes_a_second_deploy() {
    let server = Server::scripted(&[Answer::Never, 503.into(), 503.into(), 200.into()]);
    let repo = deploying(
        "kittyclaw receipt write --target fr",
        &format!("probes = [\"{}\"]", server.url),
    );
    let mut run = repo
        .command("run --if-due")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the probe hangs", || server.seen().len() == 1);
    assert_eq!(refusal(&repo, "--if-due"), "running");
    assert_eq!(run.wait().unwrap().code(), Some(2));
    assert_has(
        &last_receipt(&repo),
        json!({ "status": "failure", "reason": "probe_failed", "exitCode": 0 }),
    );

    let deployed = repo.git("rev-parse HEAD");

    repo.at("2026-08-30T12:01:00Z")
        .ok("run --if-due")
        .says("only the probes");
    assert_has(
        &last_receipt(&repo),
        json!({ "status": "success", "commit": deployed, "targets": [{ "name": "fr" }] }),
    );
    assert_eq!(repo.read("deploys"), "x\n");
}

#[test]
fn after_a_failed_probe_another_slot_job_or_commit_deploys_in_full() {
    let server = Server::scripted(&[500.into(), 500.into(), 500.into(), 200.into()]);
    let repo = deploying("", "");
    repo.run(&format!("run --probe {}", server.url))
        .exits(2)
        .says("HTTP 500");
    let failed = repo.read(JOURNAL);
    repo.at("2026-08-31T00:00:00Z").ok("run --if-due");
    repo.write(JOURNAL, &failed);
    let later = repo.at("2026-08-30T12:30:00Z");
    later
        .ok("run --if-due --target en")
        .never_says("only the probes");
    repo.write(JOURNAL, &failed);
    later.run("run --if-due -- false").exits(1);
    for (flags, only_probes) in [("--if-due", true), ("", false)] {
        repo.write(JOURNAL, &failed);
        later.ok("retry reset");
        assert_eq!(
            later
                .ok(&format!("run {flags}"))
                .stderr
                .contains("only the probes"),
            only_probes
        );
    }
    repo.write(JOURNAL, failed);
    repo.commit("Mend the site");
    later.ok("run");
    assert_eq!(repo.read("deploys"), "x\n".repeat(5));
}

#[test]
fn a_run_for_some_targets_vouches_for_no_others() {
    let repo = deploying(
        "",
        "targets = [\"fr\", \"en\"]\nretry = { backoff = \"0s\" }",
    );
    repo.run("run --target fr --target en -- kittyclaw receipt write --target fr")
        .exits(2)
        .says("no step succeeded for en");
    repo.run("run --run r-1 --target fr -- sh -c 'kill -9 $PPID'");
    repo.ok("receipt write --run r-1");
    repo.run("watchdog check").exits(2).says("no success of en");
}

#[test]
fn a_script_that_cannot_start_is_told_why() {
    let repo = deploying("", "retry = { backoff = \"0s\", max_runs = 9 }");
    for (first_line, cause) in [
        (r"#!/bin/sh\r", "Windows line ends"),
        (r"#!/usr/bin/env sh\r", "Windows line ends"),
        (r"#!/bin/sh -e\r", "Windows line ends"),
        ("#!/no/such/shell", "/no/such/shell, which does not exist"),
    ] {
        repo.sh(&format!(r"printf '{first_line}\ntrue\n' > deploy.sh"))
            .exits(0);
        repo.run("run").exits(127).says(cause);
    }
}
