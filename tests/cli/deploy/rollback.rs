//! Where a rollback goes back to, and overrides.

use serde_json::json;
use ssh_key::LineEnding;

use crate::deploy::releases::{SHIP, change, committed, refuses, served, shipped};
use crate::support::{DAILY, JOURNAL, Repo, assert_has, column};

const TOMORROW: &str = "2026-08-31T09:00:00Z";

/// A daily channel with more settings, and three commits that have been deployed in turn.
fn deployed(keys: &str) -> (Repo, [String; 3]) {
    let repo = committed(&format!("{DAILY}{SHIP}{keys}"));
    let commits = ["first", "good", "bad"].map(|name| {
        let commit = change(&repo, name);
        repo.ok("run");
        commit
    });
    (repo, commits)
}

#[test]
fn a_dry_run_says_what_would_leave_and_writes_nothing() {
    let (repo, [_, good, bad]) = deployed("");
    let journal = repo.read(JOURNAL);
    repo.ok("rollback --dry-run").says("Change bad");
    assert_has(
        &repo.json("rollback --dry-run")[0],
        json!({ "from": bad, "to": good }),
    );
    assert_eq!(repo.read(JOURNAL), journal);
    assert_eq!(repo.git("rev-parse HEAD"), bad);
}

#[test]
fn a_rollback_deploys_the_last_good_commit_and_the_views_say_so() {
    let (repo, [first, good, bad]) = deployed("");
    repo.ok("rollback --message 'it broke'")
        .says("Change bad")
        .says("nothing has proved this rollback");
    assert_eq!(served(&repo), good);
    assert_has(
        &repo.json("live")[0],
        json!({ "commit": good, "previous": first, "rolledBack": bad }),
    );
    assert_has(
        &repo.json("stats")[0],
        json!({ "failures": 1, "changeFailureRate": 0.25 }),
    );
    for view in ["status", "watchdog check"] {
        repo.at(TOMORROW)
            .run(view)
            .exits(2)
            .says("stays out until it is mended");
    }
}

#[test]
fn a_second_rollback_does_nothing_and_says_which_would_go_further() {
    let (repo, [first, good, _]) = deployed("");
    repo.ok("rollback");
    let said = repo.ok("rollback").stderr;
    assert_eq!(shipped(&repo)[3..], [good]);
    repo.ok(said
        .split('`')
        .nth(1)
        .unwrap()
        .trim_start_matches("kittyclaw"));
    assert_eq!(served(&repo), first);
}

#[test]
fn a_rollback_with_an_id_is_not_repeated_after_the_fix_has_shipped() {
    let (repo, _) = deployed("");
    repo.ok("rollback --run job-7");
    repo.sh("git switch -q main && git revert --no-edit HEAD")
        .exits(0);
    let fix = change(&repo, "fix");
    repo.ok("run");
    repo.ok("rollback --run job-7")
        .says("has succeeded already");
    assert_eq!(served(&repo), fix);
}

#[test]
fn a_rollback_passes_over_releases_with_the_same_files() {
    let (repo, [_, good, _]) = deployed("paths = ['first', 'good', 'bad']\n");
    change(&repo, "docs");
    repo.ok("run");
    repo.run("run -- false").exits(1);
    repo.ok("rollback");
    assert_eq!(served(&repo), good);
}

#[test]
fn a_release_that_was_rolled_back_is_never_a_way_back() {
    let (repo, [_, good, _]) = deployed("");
    repo.ok("rollback");
    repo.sh("git switch -q main && git revert --no-edit HEAD")
        .exits(0);
    change(&repo, "also-bad");
    repo.ok("run");
    repo.ok("rollback");
    assert_eq!(served(&repo), good);
}

#[test]
fn a_rollback_over_a_migration_is_refused_unless_a_person_overrides_that() {
    let (repo, [_, _, live]) =
        deployed("paths = ['first', 'good', 'bad']\nirreversible = ['db/']\n");
    change(&repo, "db/001.sql");
    let migrated = change(&repo, "bad");
    repo.ok("run");
    repo.run("rollback")
        .exits(75)
        .says("irreversible")
        .says("db/001.sql")
        .says("mend it forward");
    assert_eq!(served(&repo), migrated);
    repo.ok("rollback --override irreversible --message 'it only added a column'");
    assert_eq!(served(&repo), live);
}

#[test]
fn after_a_failure_it_restores_the_live_commit_past_the_cap_and_has_its_own() {
    let (repo, [_, _, live]) = deployed("retry.max_runs = 2\n");
    change(&repo, "broken");
    repo.run("run -- false").exits(1);
    refuses(&repo, "run", "backing_off");
    repo.run("rollback -- false").exits(1);
    repo.run("status")
        .says("the rollback to")
        .says("kittyclaw rollback");
    refuses(&repo.at(TOMORROW), "run --if-changed", "rolled_back");
    repo.ok("rollback");
    assert_eq!(shipped(&repo).last(), Some(&live));
    refuses(&repo.at(TOMORROW), "run", "rolled_back");
    let again = format!("rollback --to {live}");
    refuses(&repo, &again, "blocked");
    repo.ok("retry reset");
    repo.ok(&again);
}

#[test]
fn each_target_goes_back_to_its_own_commit() {
    let (repo, [first, good, bad]) = deployed("targets = ['en', 'fr']\n");
    repo.ok("rollback --target fr");
    assert_eq!(column(&repo.json("live"), "commit"), json!([bad, good]));
    repo.ok("rollback").says("(en)");
    repo.ok(&format!("rollback --target fr --to {first}"));
    let live = repo.json("live");
    assert_has(&live[0], json!({ "commit": good, "rolledBack": bad }));
    assert_has(&live[1], json!({ "commit": first, "rolledBack": good }));
}

#[test]
fn a_killed_deploy_is_rolled_back_to_the_live_commit() {
    let (repo, [_, _, live]) = deployed("");
    let killed = change(&repo, "killed");
    repo.run("run -- sh -c 'kill -9 $PPID'");
    repo.ok("retry reset");
    crate::support::wait_until("the lock is free", || {
        repo.run("rollback --dry-run").code == 0
    });
    repo.ok("rollback");
    assert_has(
        &repo.json("live")[0],
        json!({ "commit": live, "rolledBack": killed }),
    );
}

#[test]
fn a_bad_commit_cannot_come_back_unnoticed() {
    let (repo, [_, good, _]) = deployed("");
    repo.run("rollback -- git reset -q --hard main")
        .exits(2)
        .says("must not pull here");
    repo.ok("rollback");
    assert_eq!(repo.json("live")[0]["commit"], good);
    repo.git("switch -q main");
    repo.ok("receipt write").says("which was rolled back");
    repo.run("watchdog check").exits(1).says("bad_commit");
    change(&repo, "newer");
    repo.run("rollback --to HEAD")
        .exits(3)
        .says("not a rollback");
}

#[test]
fn a_failed_check_is_rolled_back_and_the_alert_says_both() {
    let (repo, [_, _, live]) =
        deployed("auto_rollback = true\nverify = ['test', '!', '-e', 'broken']\n");
    let broken = change(&repo, "broken");
    let repo = repo.at(TOMORROW);
    repo.run("run --if-due --retry")
        .exits(2)
        .says("rollback success")
        .never_says("retrying");
    assert_eq!(shipped(&repo)[3..], [broken, live]);
    repo.run("watchdog check")
        .exits(2)
        .says("probe_failed")
        .says("was rolled back");
    refuses(&repo, "run --if-due", "rolled_back");
}

#[test]
fn a_rollback_works_from_a_fresh_shallow_clone() {
    let hub = Repo::hub(&format!("sync = 'origin'\n{DAILY}{SHIP}"));
    let author = hub.clone_to("author", "");
    let [good, _] = ["good", "bad"].map(|name| {
        let commit = change(&author, name);
        author.git("push -q");
        author.ok("run");
        commit
    });
    hub.clone_to("runner", "--depth 1")
        .ok("rollback")
        .says("Change bad");
    assert_eq!(served(&hub), good);
    refuses(&author, "run", "rolled_back");
    refuses(
        &hub.clone_to("next-runner", "--depth 1"),
        "run",
        "rolled_back",
    );
}

#[test]
fn an_override_lets_one_run_past_the_refusal_that_it_names() {
    let keys = "branches = ['main']\nrequire_clean = true\n";
    for (refusal, setup) in [
        ("frozen", "kittyclaw freeze --for 1d"),
        ("outdated", "git checkout -q HEAD~"),
        ("rolled_back", "kittyclaw rollback"),
        (
            "not_promoted",
            "printf 'requires = \"s\"\n[channel.s]' >>kittyclaw.toml; git commit -qam More",
        ),
        ("wrong_branch", "git checkout -qb side"),
        ("dirty", "echo >>bad"),
    ] {
        let (repo, _) = deployed(keys);
        repo.sh(setup).exits(0);
        repo.run("run --channel daily").exits(75).says("person");
        let other = if refusal == "dirty" {
            "frozen"
        } else {
            "dirty"
        };
        refuses(
            &repo,
            &format!("run --channel daily --override {other} --message why"),
            refusal,
        );
        repo.run(&format!("run --channel daily --override {refusal}"))
            .exits(3)
            .says("--message");
        let receipt = repo.json(&format!(
            "run --channel daily --override {refusal} --message why"
        ));
        assert_has(
            &receipt,
            json!({ "override": [refusal], "message": "why", "status": "success" }),
        );
    }
}

#[test]
fn under_a_seal_only_the_plain_rollback_needs_no_key() {
    let (repo, [first, ..]) = deployed("");
    repo.write(
        "../owner",
        crate::workspace::seal::key(1)
            .to_openssh(LineEnding::LF)
            .unwrap(),
    );
    repo.ok("seal --key ../owner");
    repo.ok("rollback");
    for command in [
        "run --override rolled_back --message why".into(),
        format!("rollback --to {first}"),
    ] {
        refuses(&repo, &command, "sealed");
        repo.ok(&format!("{command} --key ../owner"));
    }
    assert_eq!(repo.json("live")[0]["commit"], first);
}

/// Written by the release that introduced format 3. It must never be edited or made again.
#[test]
fn the_format_3_fixture_opens_whole() {
    let repo = Repo::new();
    let fixture = include_str!("../../fixtures/journal-format-3.jsonl");
    repo.write(JOURNAL, fixture);
    assert_has(
        &repo.ok("journal verify --json").json(),
        json!({ "records": 6 }),
    );
    let records = repo.records();
    assert_has(
        &repo.json("live")[0],
        json!({ "commit": records[0]["commit"], "rolledBack": records[2]["commit"] }),
    );
}

#[test]
fn a_dry_run_needs_neither_a_command_nor_the_remote() {
    let repo = committed(DAILY);
    for name in ["good", "bad"] {
        change(&repo, name);
        repo.ok("receipt write");
    }
    repo.ok("rollback --dry-run").says("Change bad");
    repo.run("rollback")
        .exits(3)
        .says("there is no command to run")
        .never_says("rolling back");
    repo.write("../other.toml", format!("sync = '../gone.git'\n{DAILY}"));
    repo.ok("--config ../other.toml rollback --dry-run")
        .says("cannot sync")
        .says("Change bad");

    repo.ok("rollback -- true").says("rolling back");
}

#[test]
fn an_automatic_rollback_that_is_refused_is_not_announced() {
    let (repo, _) = deployed("auto_rollback = true\nverify = ['test', '!', '-e', 'broken']\n");
    change(&repo, "broken");
    repo.run("run -- kittyclaw freeze --for 1h")
        .exits(2)
        .says("refused (frozen)")
        .never_says("rolling back");
}
