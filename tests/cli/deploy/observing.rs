//! `observe`, for a site that a platform deploys, and `{url}` in a probe.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::deploy::releases::{at, change, committed};
use crate::support::server::{Answer, Server};
use crate::support::{Repo, column};

/// A site that a platform deploys from a remote, and the clone that pushes there.
struct Platform {
    page: Arc<Mutex<String>>,
    author: Repo,
    checks: std::cell::Cell<usize>,
    _server: Server,
}

impl Platform {
    fn new() -> Self {
        let page = Arc::<Mutex<String>>::default();
        let shown = page.clone();
        let server = Server::new(move |_, _| Answer::Is(200, shown.lock().unwrap().clone()));
        let hub = Repo::hub(&format!(
            "sync = 'origin'\n[channel.site]\nmax_behind = '1h'\nobserve = '{}/version.json'",
            server.url
        ));
        Self {
            page,
            author: hub.clone_to("author", ""),
            checks: 0.into(),
            _server: server,
        }
    }

    fn push(&self, file: &str) -> String {
        let commit = change(&self.author, file);
        self.author.git("push -q");
        commit
    }

    /// Has the page name `commit`, and returns a fresh runner.
    fn show(&self, commit: &str) -> Repo {
        *self.page.lock().unwrap() =
            json!({ "asset": "0123456789abcdef", "commit": commit }).to_string();
        self.checks.set(self.checks.get() + 1);
        self.author
            .sibling("hub.git")
            .clone_to(&format!("runner{}", self.checks.get()), "--depth 1")
    }

    fn live(&self) -> String {
        self.author.json("live")[0]["commit"]
            .as_str()
            .unwrap()
            .into()
    }
}

#[test]
fn each_new_commit_on_the_page_is_one_deploy() {
    let platform = Platform::new();
    let first = platform.push("first");
    let second = platform.push("second");
    for commit in [&first[..7], &first] {
        platform.show(commit).ok("watchdog check");
    }
    at(&platform.show(&first), "14:00")
        .run("watchdog check")
        .exits(2)
        .says("Change second on main has waited");
    at(&platform.show(&second), "14:10").ok("watchdog check");
    let timeline = at(&platform.author, "15:00").json("timeline");
    assert_eq!(
        column(&timeline, "commit"),
        json!([first, null, second, null])
    );
}

#[test]
fn an_earlier_commit_counts_once_three_checks_in_a_row_have_seen_it() {
    let platform = Platform::new();
    let old = platform.push("old");
    let new = platform.push("new");
    for commit in [&old, &new, &old, &old, &new, &old, &old] {
        platform.show(commit).ok("watchdog check");
    }
    assert_eq!(platform.live(), new);
    platform.show(&old).ok("watchdog check");
    assert_eq!(platform.live(), old);
}

#[test]
fn a_page_that_names_no_commit_is_down() {
    let platform = Platform::new();
    let commit = platform.push("page");
    platform.show(&commit).ok("watchdog check");
    platform
        .show("unknown")
        .run("watchdog check")
        .exits(2)
        .says("down")
        .says("names no commit");
    platform.show(&commit).ok("watchdog check").says("resolved");
}

#[test]
fn observe_is_for_a_channel_without_a_command() {
    let repo =
        Repo::configured("[channel.site]\ncommand = ['true']\nobserve = 'http://127.0.0.1/'");
    repo.run("status")
        .exits(3)
        .says("`observe` is for a channel without a `command`");
}

#[test]
fn url_in_a_probe_stands_for_the_url_of_each_target_even_from_a_step() {
    let site = Server::new(|request, _| {
        if request.path.contains("broken") {
            500.into()
        } else {
            200.into()
        }
    });
    let repo = committed("[channel.site]\nprobes = ['{url}/health']\nwatch_probes = true");
    let deploy = |name: &str| {
        format!(
            "run -- sh -c 'kittyclaw receipt write --target eu={0}/{name}/ --target us={0}/us'",
            site.url
        )
    };
    repo.ok(&deploy("one-off"));
    repo.ok("watchdog check");
    let mut paths = Vec::from_iter(site.seen().into_iter().map(|request| request.path));
    paths.sort();
    assert_eq!(
        paths,
        [
            "/one-off/health",
            "/one-off/health",
            "/us/health",
            "/us/health"
        ]
    );
    repo.run(&deploy("broken"))
        .exits(2)
        .says("/broken/health failed");
}

#[test]
fn a_probe_with_url_fails_if_no_target_has_one() {
    committed("")
        .run("receipt write --probe {url}")
        .exits(2)
        .says("no target has a URL");
}

#[test]
fn a_rollback_probes_the_urls_that_the_targets_had() {
    let site = Server::scripted(&[200.into()]);
    let repo = committed("[channel.site]\ncommand = ['true']\nprobes = ['{url}/health']");
    for file in ["good", "bad"] {
        change(&repo, file);
        repo.ok(&format!("run --target eu={}/eu", site.url));
    }
    repo.ok("rollback");
    assert_eq!(
        Vec::from_iter(site.seen().into_iter().map(|request| request.path)),
        ["/eu/health"; 3]
    );
}

#[test]
fn a_hotfix_from_another_branch_is_a_commit_of_this_repository() {
    let platform = Platform::new();
    platform.author.git("switch -qc hot");
    let fix = change(&platform.author, "fix");
    platform.author.git("push -q origin hot");
    platform.show(&fix).ok("watchdog check");
    assert_eq!(platform.live(), fix);
}

/// A live release whose target has a URL, and a server that answers 200 until the returned flag is set.
fn watched_by_url() -> (Repo, Server, Arc<AtomicBool>) {
    let is_down = Arc::<AtomicBool>::default();
    let flag = is_down.clone();
    let site = Server::new(move |request, _| {
        let fails = flag.load(Ordering::Relaxed) && request.path.starts_with("/eu");
        if fails { 404.into() } else { 200.into() }
    });
    let repo = committed(
        "[channel.site]\ncommand = ['true']\nprobes = ['{url}/health']\nwatch_probes = true",
    );
    repo.ok(&format!("run --target eu={}/eu", site.url));
    change(&repo, "next");
    (repo, site, is_down)
}

#[test]
fn a_targets_url_is_still_watched_after_a_failure_and_a_rollback() {
    let (repo, _site, is_down) = watched_by_url();
    repo.run("run --target eu -- false").exits(1);
    repo.ok("rollback");
    is_down.store(true, Ordering::Relaxed);
    repo.run("watchdog check")
        .exits(2)
        .says("/eu/health failed");
}

#[test]
fn a_target_that_is_given_no_url_is_probed_at_the_one_that_it_had() {
    let (repo, site, is_down) = watched_by_url();
    is_down.store(true, Ordering::Relaxed);
    repo.run(&format!("run --target eu --target us={}/us", site.url))
        .exits(2)
        .says("/eu/health failed");
}

#[test]
fn a_url_that_lost_its_query_is_not_probed_as_another_page() {
    let (repo, site, _) = watched_by_url();
    repo.run(&format!("run --target eu={}/other?lang=fr", site.url))
        .exits(2)
        .says("without its query");
    assert_eq!(site.seen().len(), 1);
}

#[test]
fn a_live_hotfix_whose_branch_has_gone_is_no_outage() {
    let platform = Platform::new();
    platform.author.git("switch -qc hot");
    let fix = change(&platform.author, "fix");
    platform.author.git("push -q origin hot");
    platform.show(&fix).ok("watchdog check");
    platform.author.git("push -q origin :hot");
    platform.show(&fix).run("watchdog check").never_says("down");
}
