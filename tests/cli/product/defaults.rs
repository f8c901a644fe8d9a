//! With no option set, nothing is deployed or posted twice, past a freeze, or under a wrong name.

use crate::support::queue::{CONFIG, MORNING, alternating};
use crate::support::server::{Answer, Server};
use crate::support::{DAILY, DEPLOY, Repo};

const POST: &str = "command = ['sh', '-c', 'echo x >> ../posts']\n";

fn synced() -> String {
    format!("sync = 'origin'\n{DAILY}{DEPLOY}")
}

#[test]
fn only_create_begins_a_journal() {
    let clone = Repo::hub_without_journal(&synced()).clone_to("first", "");
    for command in ["run", "run --if-due", "journal sync"] {
        clone.run(command).exits(3).says("journal sync --create");
    }
    clone.run("doctor").says("journal sync --create");
    clone
        .ok("receipt write --channel other")
        .says("does not exist");
    clone.run("journal sync").exits(3);
    clone.ok("journal sync --create").says("pushed 1");
    clone.ok("run --if-due");
    Repo::new()
        .ok("init --dry-run")
        .says("journal sync --create");
}

#[test]
fn a_ref_that_a_mirror_push_deletes_is_restored_only_by_a_clone_that_had_it() {
    let hub = Repo::hub(&synced());
    let [laptop, first, fresh] = ["laptop", "first", "fresh"].map(|name| hub.clone_to(name, ""));
    first.ok("run --if-due");
    laptop.git("push -q --mirror origin");
    for command in ["run --if-due", "run", "journal sync", "watchdog check"] {
        fresh.run(command).exits(3);
    }
    first.run("run").exits(3);
    first.run("journal sync").exits(1).says("pushed 3");
    fresh.ok("run --if-due").says("not due");
    assert_eq!(hub.read("../deploys"), "x\n");
}

#[test]
fn a_run_by_hand_needs_the_remote_unless_it_says_offline() {
    let hub = Repo::hub(&synced());
    let [agent, other] = ["agent", "other"].map(|name| hub.clone_to(name, ""));
    agent.ok("journal sync");
    other.ok("freeze --for 2d");
    agent.git("config remote.origin.uploadpack false");
    agent.run("run").exits(3).says("nothing was run");
    assert_eq!(hub.read("../deploys"), "");
    agent.ok("run --offline");
}

#[test]
fn a_ci_runner_with_no_memory_does_nothing_that_needs_one() {
    let config = format!("{DAILY}{DEPLOY}{CONFIG}{POST}");
    let repo = Repo::stocked(&alternating("2026-09-06T08", 4));
    repo.write("kittyclaw.toml", &config);
    let job = |id| {
        repo.with("GITHUB_ACTIONS", "true")
            .with("GITHUB_REPOSITORY", "team/site")
            .with("GITHUB_RUN_ID", id)
    };
    let refused = [
        "run --if-due",
        "run --run r",
        "run --subject s --version 1",
        "queue send",
        "queue next",
    ];
    // What the job itself has written is no memory of earlier ones.
    for earlier in [
        "journal path",
        "watchdog check",
        "receipt write --channel other",
    ] {
        job("1").run(earlier);
        refused
            .iter()
            .for_each(|command| drop(job("1").run(command).exits(3).says("sync = false")));
    }
    assert_eq!(repo.read("../deploys") + &repo.read("../posts"), "");
    repo.with("CI", "true").run("run --if-due").exits(3);
    job("1").ok("run");
    job("2").ok("queue send");
}

#[test]
fn a_ci_runner_that_says_it_keeps_its_clone_is_trusted() {
    let config = format!("{DAILY}{DEPLOY}{CONFIG}{POST}");
    let kept = Repo::configured(&format!("sync = false\n{config}")).with("CI", "true");
    kept.ok("run --if-due");
    kept.run("doctor").never_says("CI runner");
}

#[test]
fn run_refuses_a_name_that_the_config_lacks_and_a_fact_is_still_recorded() {
    let repo =
        Repo::configured("[channel.staging]\n[channel.production]\ntargets = ['en', 'fr']\n");
    for (flags, listed) in [
        ("", "production, staging"),
        ("--channel prod", "production, staging"),
        ("--channel production --target rf", "en, fr"),
    ] {
        repo.run(&format!("run {flags} -- touch ran"))
            .exits(3)
            .says(listed);
        repo.ok(&format!("receipt write {flags}"))
            .says("warning")
            .says(listed);
    }
    assert!(!repo.has("ran") && repo.records().len() == 3);
    repo.ok("run --channel staging --target any -- true");
}

#[test]
fn a_freeze_of_everything_or_of_its_name_stops_a_queue() {
    for (frozen, stops) in [("", true), ("posts", true), ("daily", false)] {
        let repo = Repo::stocked(&alternating("2026-09-06T08", 4)).at(MORNING);
        repo.write("kittyclaw.toml", format!("{DAILY}{CONFIG}{POST}"));
        repo.ok(&format!("freeze {frozen} --for 1h"));
        for command in ["queue next", "queue send"] {
            let ran = repo.run(command).exits(if stops { 2 } else { 0 });
            assert_eq!(ran.all().contains("refused (frozen)"), stops);
        }
        assert_eq!(repo.has("../posts"), !stops);
    }
}

/// A channel with `probe`, and a `verify` that logs its commit and fails once the file `broken` exists.
fn checked_channel(probe: &str) -> Repo {
    Repo::configured(&format!(
        "[channel.site]\nprobes = [{probe}]\nverify = ['sh', '-c', 'echo $KITTYCLAW_COMMIT >> ../verified; test ! -e broken']\n"
    ))
}

#[test]
fn a_success_by_hand_must_pass_the_channels_checks() {
    let site = Server::scripted(&[Answer::Is(200, "old".into())]);
    let repo = checked_channel(&format!("'{}'", site.url));
    repo.ok("receipt write --run first");
    assert_eq!(repo.read("../verified").trim(), repo.git("rev-parse HEAD"));
    repo.write("broken", "");
    repo.run("receipt write")
        .exits(2)
        .says("`verify` exited with code 1");
    assert_eq!(repo.records()[1]["reason"], "probe_failed");
}

#[test]
fn a_repeat_a_past_success_a_failure_and_a_step_are_not_probed() {
    let site = Server::scripted(&[Answer::Is(200, "old".into())]);
    let repo = checked_channel(&format!("'{}'", site.url));
    repo.ok("receipt write --run first");
    let asked = site.seen().len();
    repo.ok("receipt write --run first").says("recorded before");
    repo.ok("receipt write --at 2026-08-29");
    repo.ok("receipt write --status failure");
    repo.run("run -- sh -c 'kittyclaw receipt write; exit 9'")
        .exits(9);
    assert_eq!(site.seen().len(), asked);
}

#[test]
fn a_failed_probe_is_reported_in_place_of_verify() {
    let site = Server::scripted(&[Answer::Is(200, "old".into())]);
    let repo = checked_channel(&format!(
        "{{ url = '{}', contains = '{{commit}}' }}",
        site.url
    ));
    repo.write("broken", "");
    repo.run("receipt write").exits(2).never_says("verify");
}

#[test]
fn a_scripts_own_74_or_75_is_exit_1() {
    for code in [74, 75] {
        let repo = Repo::new();
        repo.run(&format!("run -- sh -c 'exit {code}'")).exits(1);
        assert_eq!(repo.records()[1]["exitCode"], code);
    }
}

#[test]
fn a_count_that_successes_filled_alerts_once_it_has_refused_an_attempt() {
    let repo = Repo::configured("[channel.site]\ncommand = ['true']\nretry.max_runs = 1\n");
    repo.ok("run --subject t1 --version 1")
        .never_says("blocked");
    repo.ok("watchdog check");
    (0..2).for_each(|_| drop(repo.run("run --subject t1 --version 1").exits(75)));
    assert_eq!(repo.records_of("retry").len(), 1);
    repo.run("watchdog check").exits(2).says("blocked");
    repo.ok("run --subject t1 --version 2");
    repo.ok("watchdog check");
}

#[test]
fn work_that_is_settled_by_hand_and_fails_its_checks_is_not_done_again() {
    let repo = Repo::configured(&format!(
        "{DAILY}command = ['sh', '-c', 'echo x >> ../deploys; kill -9 $PPID']\nverify = ['test', '-e', 'up']\n"
    ));
    repo.run("run --run r1");
    repo.run("receipt write --run r1 --status success").exits(2);
    repo.write("up", "");
    repo.at("2026-08-30T13:00:00Z")
        .ok("run --if-due")
        .says("only the probes");
    assert_eq!(repo.read("../deploys"), "x\n");
}
