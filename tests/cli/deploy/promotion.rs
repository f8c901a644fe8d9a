//! Promotion from one channel to another, and why uncommitted edits are no release.

use std::sync::atomic::Ordering::Relaxed;

use crate::deploy::releases::{
    SERVE, SHIP, at, change, committed, refuses, served, shipped, version,
};
use crate::support::Repo;
use crate::support::server::Server;

const PROMOTE: &str = "run --channel prod --from staging";

/// A repository in which `prod` requires `staging`. Only `prod` notes what it deploys.
fn staged(staging: &str, prod: &str) -> Repo {
    committed(&format!(
        "[channel.staging]\ncommand = ['true']\n{staging}\n[channel.prod]\nrequires = 'staging'\n{prod}\n{SERVE}"
    ))
}

#[test]
fn a_commit_is_promoted_only_after_it_has_soaked_upstream() {
    let repo = committed(&format!(
        "[channel.staging]\n{SHIP}[channel.prod]\nrequires = 'staging'\nsoak = '1h'\nmax_behind = '2h'\n{SHIP}"
    ));
    repo.run("run --channel prod --from staging")
        .exits(3)
        .says("no commit is known");
    let good = change(&repo, "good");
    refuses(&repo, "run --channel prod", "not_promoted");
    repo.ok("run --channel staging");
    at(&repo, "12:59")
        .run("run --channel prod")
        .exits(75)
        .says("for 59m, and needs 1h");
    change(&repo, "bad");
    at(&repo, "13:59").ok("watchdog check");
    at(&repo, "14:00")
        .run("status")
        .exits(2)
        .says("has waited 2h")
        .says("--from staging");
    at(&repo, "14:00").ok("run --channel prod --from staging");
    assert_eq!(shipped(&repo), [&*good; 2]);
    at(&repo, "14:00").ok("run --channel staging");
    at(&repo, "16:00").ok("rollback --channel staging");
    at(&repo, "17:00")
        .run("run --channel prod")
        .exits(75)
        .says("was rolled back on staging");
    at(&repo, "23:00").ok("watchdog check");
}

#[test]
fn a_commit_that_staging_had_long_ago_can_still_be_promoted() {
    let repo = committed(&format!(
        "[channel.staging]\n[channel.prod]\nrequires = 'staging'\n{SHIP}"
    ));
    repo.sh("for n in $(seq 20); do echo $n >app; git add app; git commit -qm $n; kittyclaw receipt write --channel staging; done").exits(0);
    refuses(&repo, "run --channel prod --commit HEAD~20", "not_promoted");
    repo.ok("run --channel prod --commit main~19");
}

#[test]
fn from_takes_the_newest_release_that_has_soaked() {
    let repo = staged("", "soak = '2h'");
    version(&repo, "soaked");
    repo.ok("run --channel staging");
    version(&repo, "fresh");
    at(&repo, "15:00").ok("run --channel staging");
    at(&repo, "15:30")
        .ok(PROMOTE)
        .says("the newest commit that has passed");
    assert_eq!(shipped(&repo), ["soaked"]);
}

#[test]
fn a_failed_attempt_starts_the_soak_again() {
    let repo = staged("", "soak = '2h'");
    version(&repo, "flaky");
    repo.ok("run --channel staging");
    at(&repo, "13:00")
        .run("run --channel staging -- false")
        .exits(1);
    at(&repo, "15:00")
        .run(PROMOTE)
        .exits(75)
        .says("failed when it was last tried");
    at(&repo, "15:00").ok("run --channel staging");
    refuses(&at(&repo, "16:59"), PROMOTE, "not_promoted");
    at(&repo, "17:00").ok(PROMOTE);
}

#[test]
fn a_commit_does_not_soak_while_it_is_down() {
    let is_up = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(true));
    let answer = is_up.clone();
    let site = Server::new(move |_, _| {
        if answer.load(Relaxed) {
            200.into()
        } else {
            500.into()
        }
    });
    let repo = staged(
        &format!("probes = ['{}']\nwatch_probes = true", site.url),
        "soak = '2h'",
    );
    version(&repo, "leaky");
    repo.ok("run --channel staging");
    is_up.store(false, Relaxed);
    at(&repo, "12:30").run("watchdog check").exits(2);
    at(&repo, "15:00")
        .run(PROMOTE)
        .exits(75)
        .says("was down on staging");
    is_up.store(true, Relaxed);
    at(&repo, "15:00").ok("watchdog check");
    refuses(&at(&repo, "16:59"), PROMOTE, "not_promoted");
    at(&repo, "17:00").ok(PROMOTE);
}

#[test]
fn edits_pass_nothing_upstream_and_are_refused_downstream() {
    let repo = staged("", "");
    version(&repo, "committed");
    repo.write("app", "edited\n");
    repo.ok("run --channel staging");
    refuses(&repo, "run --channel prod", "dirty");
    repo.git("checkout -- app");
    repo.run(PROMOTE)
        .exits(75)
        .says("only with uncommitted edits");
    assert!(shipped(&repo).is_empty());
}

#[test]
fn if_changed_replaces_edits_once_they_have_changed_or_gone() {
    let repo = committed(&format!("[channel.site]\n{SERVE}"));
    version(&repo, "committed");
    for text in ["draft", "draft", "redraft", "committed", "committed"] {
        repo.write("app", format!("{text}\n"));
        repo.ok("run --if-changed");
    }
    assert_eq!(shipped(&repo), ["draft", "redraft", "committed"]);
}

#[test]
fn a_rollback_of_edits_restores_their_commit_and_holds_nothing() {
    let repo = committed(&format!("[channel.site]\n{SERVE}"));
    for text in ["older", "good"] {
        version(&repo, text);
        repo.ok("run");
    }
    repo.write("app", "stray\n");
    repo.ok("run");
    repo.git("checkout -- app");
    repo.ok("rollback");
    assert_eq!(served(&repo), "good");
    change(&repo, "next");
    repo.ok("run --if-changed");
}

#[test]
fn the_meta_of_a_build_comes_back_when_it_is_promoted_or_restored() {
    let build = "command = ['sh', '-c', 'kittyclaw receipt write --meta image=built-$(cat app)']";
    let use_it =
        "command = ['sh', '-c', 'echo $KITTYCLAW_META_IMAGE $KITTYCLAW_ROLLBACK >>$HOME/shipped']";
    let repo = committed(&format!(
        "[channel.staging]\n{build}\n[channel.prod]\nrequires = 'staging'\n{use_it}"
    ));
    for text in ["1", "2"] {
        version(&repo, text);
        repo.ok("run --channel staging");
        repo.ok(PROMOTE);
    }
    repo.ok("rollback --channel prod");
    assert_eq!(shipped(&repo), ["built-1", "built-2", "built-1 1"]);
}

#[test]
fn a_commit_does_not_pass_while_its_last_attempt_has_no_result() {
    let repo = staged("", "");
    version(&repo, "doubtful");
    repo.ok("run --channel staging");
    repo.run("run --channel staging -- sh -c 'exec >/dev/null 2>&1; kill -9 $PPID'");
    repo.run("run --channel prod")
        .exits(75)
        .says("has no result yet");
}
