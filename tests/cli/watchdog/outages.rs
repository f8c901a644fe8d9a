//! When failed probes make a site `down`, and what that does to a soak.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use super::paging::{PAGER, SITE, play, told};
use super::timetables::on;
use crate::deploy::releases::committed;
use crate::support::server::Server;
use crate::support::{DEPLOY, JOURNAL, Repo};

/// A site whose status a test sets.
struct Site {
    server: Server,
    status: Arc<AtomicU16>,
}

impl Site {
    fn new() -> Self {
        let status = Arc::new(AtomicU16::new(200));
        let served = status.clone();
        Self {
            server: Server::new(move |_, _| served.load(Ordering::SeqCst).into()),
            status,
        }
    }

    fn config(&self) -> String {
        format!(
            "{SITE}watch_probes = true\nprobes = ['{}']\n",
            self.server.url
        )
    }

    /// Runs a check while the site answers with `status`, and returns the check's exit code.
    fn check(&self, repo: &Repo, clock: &str, status: u16) -> i32 {
        self.status.store(status, Ordering::SeqCst);
        on(repo, 1, clock).run("watchdog check").code
    }
}

#[test]
fn a_site_is_down_after_as_many_checks_in_a_row_as_failures_says() {
    let site = Site::new();
    let hub = Repo::hub(&format!(
        "sync = 'origin'\n{}failures = 3\n{PAGER}",
        site.config()
    ));
    play(&hub.clone_to("deployer", ""), "00:00 succeed");
    let mut codes = Vec::new();
    for (hour, status) in (1..).zip([404, 404, 200, 404, 404, 404, 404, 200]) {
        let runner = hub.clone_to(&format!("runner-{hour}"), "");
        codes.push(site.check(&runner, &format!("0{hour}:00"), status));
    }
    assert_eq!(codes, [0, 0, 0, 0, 0, 2, 2, 0]);
    assert_eq!(told(&hub), "ALERT RESOLVED");
}

#[test]
fn a_site_that_stays_up_or_stays_down_adds_no_record() {
    let site = Site::new();
    let repo = committed(&site.config());
    play(&repo, "00:00 succeed");
    for (status, first, second) in [(200, "01:00", "02:00"), (404, "03:00", "04:00")] {
        site.check(&repo, first, status);
        let journal = repo.read(JOURNAL);
        site.check(&repo, second, status);
        assert_eq!(repo.read(JOURNAL), journal);
    }
}

#[test]
fn a_second_outage_in_one_incident_is_not_told_but_starts_the_soak_again() {
    let site = Site::new();
    let repo = committed(&format!(
        "{}warn_after = '1m'\ntimeout = '1d'\n[channel.prod]\nrequires = 'site'\nsoak = '3h'\n{DEPLOY}{PAGER}",
        site.config()
    ));
    // A slow run keeps the incident open throughout.
    play(
        &repo,
        "00:00 receipt write --channel site --run r --status started, 00:10 receipt write --channel site --run r",
    );
    for (clock, status) in [
        ("01:00", 404),
        ("02:00", 200),
        ("03:00", 404),
        ("04:00", 200),
    ] {
        site.check(&repo, clock, status);
    }
    assert_eq!(told(&repo), "ALERT");
    on(&repo, 1, "04:01")
        .run("status")
        .never_says("probes failed");
    on(&repo, 1, "06:59").run("run --channel prod").exits(75);
    on(&repo, 1, "07:00").ok("run --channel prod");
}

#[test]
fn a_second_address_that_goes_down_is_told_once() {
    let [eu, us] = [Site::new(), Site::new()];
    let repo = committed(&format!(
        "{SITE}watch_probes = true\nprobes = ['{}', '{}']\n{PAGER}",
        eu.server.url, us.server.url
    ));
    play(&repo, "00:00 succeed");
    eu.check(&repo, "01:00", 404);
    assert_eq!(told(&repo), "ALERT");
    for (clock, status) in [("02:00", 404), ("03:00", 200), ("04:00", 404)] {
        us.check(&repo, clock, status);
    }
    assert_eq!(told(&repo), "ALERT ALERT");
    assert!(repo.read("../texts").contains(&us.server.url));
}

#[test]
fn two_probes_that_differ_only_in_a_masked_query_are_two_causes() {
    let broken = Arc::new(Mutex::new(Vec::<&str>::new()));
    let parts = broken.clone();
    let server = Server::new(move |request, _| {
        let is_broken = parts
            .lock()
            .unwrap()
            .iter()
            .any(|part| request.path.ends_with(part));
        if is_broken { 404 } else { 200 }.into()
    });
    let repo = committed(&format!(
        "{SITE}watch_probes = true\nprobes = ['{0}?part=db', '{0}?part=api']\n{PAGER}",
        server.url
    ));
    play(&repo, "00:00 succeed");
    for (part, checks) in [("db", "01:00 check"), ("api", "02:00 check, 03:00 check")] {
        broken.lock().unwrap().push(part);
        play(&repo, checks);
    }
    assert_eq!(told(&repo), "ALERT ALERT");
}
