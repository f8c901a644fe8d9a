//! Commands say so when their surroundings make them less than they seem: no shared journal, a replaced clock, a signal.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::paging::{PAGER, SITE, told};
use super::timetables::on;
use crate::support::{DAILY, DEPLOY, JOURNAL, Repo, wait_until};

fn runner(config: &str) -> Repo {
    Repo::configured(config).with("CI", "true")
}

#[test]
fn a_check_on_a_runner_that_remembers_nothing_pages_nobody() {
    let repo = runner(&format!("{SITE}{PAGER}"));
    repo.run("watchdog check --verdicts-ok")
        .exits(3)
        .says("sync");
    assert_eq!(told(&repo), "");
    repo.run("watchdog check --dry-run")
        .exits(2)
        .says("empty journal");
}

#[test]
fn a_runner_that_is_kept_or_that_syncs_can_check() {
    let kept = runner(&format!("sync = false\n{SITE}{PAGER}"));
    let syncing = Repo::hub(&format!("sync = 'origin'\n{SITE}{PAGER}"))
        .clone_to("runner", "")
        .with("CI", "true");
    for repo in [kept, syncing] {
        repo.run("watchdog check").exits(2);
        assert_eq!(told(&repo), "ALERT");
    }
}

#[test]
fn a_receipt_that_will_be_lost_with_its_runner_is_recorded_with_a_warning() {
    let repo = runner(SITE);
    repo.ok("receipt write").says("sync");
    assert_eq!(repo.records_of("receipt").len(), 1);
    runner(&format!("sync = false\n{SITE}"))
        .ok("receipt write")
        .never_says("warning");
}

#[test]
fn a_freeze_without_sync_says_where_it_holds() {
    Repo::configured(SITE)
        .ok("freeze --for 1d")
        .says("this clone only");
    Repo::configured(&format!("sync = false\n{SITE}"))
        .ok("freeze --for 1d")
        .never_says("this clone");
    Repo::hub(&format!("sync = 'origin'\n{SITE}"))
        .clone_to("clone", "")
        .ok("freeze --for 1d")
        .never_says("this clone");
}

#[test]
fn status_and_doctor_say_that_the_clock_is_replaced() {
    let repo = Repo::configured(SITE);
    for command in ["status", "doctor"] {
        repo.run(command).says("KITTYCLAW_NOW");
        repo.without("KITTYCLAW_NOW")
            .run(command)
            .never_says("KITTYCLAW_NOW");
    }
}

#[test]
fn a_run_says_so_if_the_replaced_clock_takes_it_past_a_freeze() {
    let repo = Repo::configured(&format!("{SITE}{DEPLOY}"));
    repo.ok("run").never_says("KITTYCLAW_NOW");
    repo.without("KITTYCLAW_NOW").ok("freeze --for 1d");
    repo.at("2999-01-01T00:00:00Z")
        .ok("run")
        .says("KITTYCLAW_NOW");
}

#[test]
fn a_dry_run_judges_what_other_clones_have_recorded() {
    let hub = Repo::hub(&format!("sync = 'origin'\n{DAILY}"));
    let laptop = hub.clone_to("laptop", "");
    on(&hub.clone_to("server", ""), 1, "00:05").ok("receipt write");
    on(&laptop, 1, "12:00").ok("watchdog check --dry-run");
    on(&laptop, 2, "12:00")
        .run("watchdog check --dry-run")
        .exits(2);
    assert!(!laptop.read(JOURNAL).contains("incident"));
}

#[test]
fn a_dry_run_says_that_it_could_not_sync() {
    let laptop = Repo::hub(&format!("sync = 'origin'\n{DAILY}")).clone_to("laptop", "");
    on(&laptop, 1, "00:05").ok("receipt write");
    laptop.git("remote set-url origin ../gone");
    on(&laptop, 1, "12:00")
        .run("watchdog check --dry-run")
        .exits(1)
        .says("sync");
}

#[test]
fn only_an_interrupt_from_a_person_holds_the_slot() {
    for (signal, deploys) in [
        (Signal::SIGTERM, "x\n"),
        (Signal::SIGHUP, "x\n"),
        (Signal::SIGINT, ""),
    ] {
        let repo = Repo::configured(&format!("{DAILY}command = ['./deploy']"));
        repo.script(
            "deploy",
            "[ -e ../began ] || { touch ../began; exec sleep 60; }; echo x >>../deploys",
        );
        let mut run = on(&repo, 1, "00:05")
            .command("run --if-due -q")
            .spawn()
            .unwrap();
        wait_until("the deploy has begun", || repo.has("../began"));
        kill(Pid::from_raw(run.id() as i32), signal).unwrap();
        run.wait().unwrap();
        assert_eq!(
            repo.records_of("receipt").last().unwrap()["status"],
            "cancelled"
        );
        on(&repo, 1, "01:05").run("run --if-due");
        assert_eq!(repo.read("../deploys"), deploys, "{signal}");
    }
}

#[test]
fn an_interrupt_before_the_command_began_costs_nothing() {
    let hub = Repo::hub(&format!(
        "sync = 'origin'\n{DAILY}{DEPLOY}retry.max_runs = 1"
    ));
    let repo = hub.clone_to("server", "");
    // The remote holds the claim back until the signal has been sent.
    hub.script("hooks/pre-receive", "touch $HOME/claiming\nfor _ in $(seq 600); do [ -e $HOME/signalled ] && break; sleep 0.1; done");
    let mut run = on(&repo, 1, "00:05")
        .command("run --if-due -q")
        .spawn()
        .unwrap();
    wait_until("the run is claiming its slot", || repo.has("../claiming"));
    kill(Pid::from_raw(run.id() as i32), Signal::SIGINT).unwrap();
    repo.write("../signalled", "");
    assert!(!run.wait().unwrap().success());
    assert_eq!(repo.read("../deploys"), "");
    on(&repo, 1, "00:06").ok("run --if-due");
    assert_eq!(repo.read("../deploys"), "x\n");
}

#[test]
fn a_job_is_not_announced() {
    let repo = Repo::configured(&format!(
        "{SITE}kind = 'job'\n{DEPLOY}{PAGER}events = ['deploy']"
    ));
    repo.ok("run");
    repo.ok("receipt write");
    repo.ok("watchdog check");
    assert_eq!(told(&repo), "");
}

#[test]
fn on_each_ci_service_a_jobs_own_receipt_is_no_sign_of_a_kept_journal() {
    let services = [
        "JENKINS_URL=https://ci.example/ BUILD_URL=https://ci.example/job/site/#/",
        "CIRCLE_BUILD_URL=https://ci.example/site/#",
        "BUILDKITE_BUILD_URL=https://ci.example/site/builds/#",
        "BITBUCKET_GIT_HTTP_ORIGIN=https://ci.example/site BITBUCKET_BUILD_NUMBER=#",
        "SYSTEM_COLLECTIONURI=https://ci.example/ SYSTEM_TEAMPROJECT=site BUILD_BUILDID=#",
    ];
    for variables in services {
        let repo = runner(&format!("{SITE}[channel.backup]\nmax_age = '1d'\n{PAGER}"));
        let job = |number| {
            let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.fold(repo.clone(), |job, (name, value)| {
                job.with(name, &value.replace('#', number))
            })
        };
        job("1").ok("receipt write --channel backup");
        job("1").run("watchdog check").exits(3);
        assert_eq!(told(&repo), "", "{variables}");
        job("2").run("watchdog check").exits(2);
        assert_eq!(told(&repo), "ALERT", "{variables}");
    }
}

#[test]
fn a_pause_that_will_be_lost_with_its_runner_comes_with_a_warning() {
    let pause = "watchdog pause site --for 1h";
    runner(SITE).ok(pause).says("this pause will be lost");
    runner(&format!("sync = false\n{SITE}"))
        .ok(pause)
        .never_says("warning");
}
