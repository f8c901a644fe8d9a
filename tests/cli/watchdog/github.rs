use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::server::{Answer, Request, Server};
use crate::support::{JOURNAL, Repo, column, wait_until};

const TOKEN: &str = "ghs_s3cr3t";

/// A stand-in for the Deployments of acme/site, each of which holds its `statuses`.
struct GitHub {
    server: Server,
    deployments: Arc<Mutex<Vec<Value>>>,
}

/// What goes wrong with one request.
enum Fault {
    Refused(Answer),
    /// The request takes effect, but its sender never hears so.
    Unanswered,
}

impl GitHub {
    fn new() -> Self {
        Self::failing(usize::MAX, Fault::Unanswered)
    }

    /// The request of this number, from 0, meets `fault`. A deploy's requests are a list, a Deployment and a status.
    fn failing(nth: usize, fault: Fault) -> Self {
        let deployments = Arc::<Mutex<Vec<Value>>>::default();
        let kept = deployments.clone();
        let server = Server::new(move |request, earlier| {
            let serve = || api(request, &mut kept.lock().unwrap());
            match &fault {
                _ if earlier.len() != nth => serve(),
                Fault::Refused(answer) => answer.clone(),
                Fault::Unanswered => {
                    serve();
                    Answer::Never
                }
            }
        });
        Self {
            server,
            deployments,
        }
    }

    fn repo(&self, settings: &str) -> Repo {
        let repo = Repo::configured(&format!(
            "[channel.prod]\nmax_age = '30d'\ncommand = ['true']\n\
             [notify.hub]\ntype = 'github'\nurl = '{}/api/v3'\ntoken_env = 'HUB'\n{settings}",
            self.server.url
        ));
        repo.commit("Configure");
        repo.with("HUB", TOKEN)
    }

    fn column(&self, key: &str) -> Value {
        column(&json!(*self.deployments.lock().unwrap()), key)
    }
}

/// The documented rules of the API, for a commit that is behind the default branch and has a check pending.
fn api(request: &Request, deployments: &mut Vec<Value>) -> Answer {
    let refuse =
        |status, message: &str| Answer::Is(status, json!({ "message": message }).to_string());
    let login = &request.headers["authorization"];
    if *login != format!("Bearer {TOKEN}") || !request.headers.contains_key("user-agent") {
        return refuse(401, &format!("Bad credentials {login}"));
    }
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let Some(rest) = path.strip_prefix("/api/v3/repos/acme/site/deployments") else {
        return refuse(404, "Not Found");
    };
    let mut body = request.json();
    let description = body["description"].as_str().unwrap_or_default();
    if description.chars().count() > 140 || description.chars().any(|c| c.len_utf8() == 4) {
        return refuse(422, "Validation Failed");
    }
    let id = rest
        .split('/')
        .nth(1)
        .map(|id| id.parse::<usize>().unwrap());
    match (request.method.as_str(), id) {
        ("GET", None) => {
            let matches = |it: &&Value| {
                url::form_urlencoded::parse(query.as_bytes())
                    .all(|(key, value)| key == "per_page" || it[&*key] == *value)
            };
            Answer::Is(
                200,
                Value::from_iter(deployments.iter().rev().filter(matches).cloned()).to_string(),
            )
        }
        ("GET", Some(id)) => Answer::Is(200, deployments[id]["statuses"].to_string()),
        (_, None) if body["auto_merge"] != false => refuse(202, "Auto-merged main into the ref"),
        (_, None) if body["required_contexts"] != json!([]) => {
            refuse(409, "Commit status checks failed")
        }
        (_, None) => {
            body["id"] = json!(deployments.len());
            body["sha"] = body["ref"].clone();
            body["statuses"] = json!([]);
            deployments.push(body.clone());
            Answer::Is(201, body.to_string())
        }
        (_, Some(id)) => {
            let status = json!({ "state": body["state"] });
            deployments[id]["statuses"]
                .as_array_mut()
                .unwrap()
                .push(status.clone());
            Answer::Is(201, status.to_string())
        }
    }
}

const PROJECT: &str = "project = 'acme/site'\n";

fn successes(n: usize) -> Value {
    json!(vec![json!([{ "state": "success" }]); n])
}

fn check_at(repo: &Repo, time: &str) {
    repo.at(&format!("2026-08-30T{time}:00Z"))
        .ok("watchdog check");
}

#[test]
fn each_deploy_and_rollback_is_one_deployment_with_one_status() {
    let github = GitHub::new();
    let repo = github.repo(PROJECT);
    let first = repo.git("rev-parse HEAD");
    repo.ok("run").never_says("cannot notify");
    repo.write("app", "new");
    let second = repo.commit("Change");
    repo.ok(&format!(
        "receipt write --message '🚀 {}'",
        "long ".repeat(50)
    ));
    assert_eq!(github.column("ref"), json!([first]));
    repo.ok("watchdog check");
    repo.ok("rollback");
    repo.run("watchdog check");

    assert_eq!(github.column("ref"), json!([first, second, first]));
    assert_eq!(
        github.column("environment"),
        json!(["prod", "prod", "prod"])
    );
    assert_eq!(github.column("statuses"), successes(3));
    assert!(
        github.column("description")[2]
            .to_string()
            .contains("Rolled back")
    );
    assert!(!repo.read(JOURNAL).contains(TOKEN));
}

#[test]
fn a_failure_at_any_request_repeats_nothing() {
    for nth in 0..3 {
        let github = GitHub::failing(nth, Fault::Refused(502.into()));
        let repo = github.repo(PROJECT);
        repo.ok("run").says("HTTP 502");
        check_at(&repo, "12:01");
        check_at(&repo, "12:30");
        assert_eq!(github.column("statuses"), successes(1), "request {nth}");
    }
}

#[test]
fn a_sender_that_is_killed_at_any_request_repeats_nothing() {
    for nth in 0..3 {
        let github = GitHub::failing(nth, Fault::Unanswered);
        let repo = github.repo(PROJECT);
        repo.ok("receipt write");
        let mut sender = repo.command("watchdog check -q").spawn().unwrap();
        wait_until("the request", || github.server.seen().len() > nth);
        sender.kill().unwrap();
        sender.wait().unwrap();
        check_at(&repo, "12:01");
        assert_eq!(github.column("statuses"), successes(1), "request {nth}");
    }
}

#[test]
fn a_rate_limit_is_waited_out_though_its_status_is_403() {
    // The reset is at 12:10.
    for headers in [
        "Retry-After: 600",
        "x-ratelimit-remaining: 0\nx-ratelimit-reset: 1788091800",
    ] {
        for nth in [0, 2] {
            let github =
                GitHub::failing(nth, Fault::Refused(Answer::WithHeader(403, headers.into())));
            let repo = github.repo(PROJECT);
            repo.ok("run").says("HTTP 403");
            check_at(&repo, "12:09");
            assert_eq!(github.server.seen().len(), nth + 1);
            check_at(&repo, "12:10");
            assert_eq!(github.column("statuses"), successes(1));
        }
    }
}

#[test]
fn github_is_not_told_of_an_incident_and_is_not_someone_who_was() {
    let github = GitHub::new();
    let repo = github.repo(&format!(
        "{PROJECT}[notify.ops]\ntype = 'command'\ncommand = ['false']"
    ));
    repo.ok("run");
    repo.at("2026-12-01T12:00:00Z")
        .run("watchdog check")
        .exits(2)
        .says("nobody has been told of channel/prod");
    assert_eq!(github.server.seen().len(), 3);
}

#[test]
fn the_project_is_that_of_the_remote_however_its_url_is_spelled() {
    let github = GitHub::new();
    let repo = github.repo("");
    repo.run("doctor").says("`project` is not set");
    repo.git("remote add origin /srv/acme/site.git");
    repo.run("notify test")
        .exits(1)
        .says("`project` is not set");
    repo.git("config url.git@127.0.0.1:acme/.insteadOf work:");
    // A trial reads the remote's URL, and does not connect to it.
    for url in [
        "https://127.0.0.1/acme/site",
        "https://x-access-token:pass@127.0.0.1:8443/acme/site.git/",
        "git@127.0.0.1:acme/site.git",
        "127.0.0.1:/acme/site",
        "ssh://git@127.0.0.1:443/acme/site.git",
        "git://127.0.0.1/acme/site.git",
        "work:site",
    ] {
        repo.git(&format!("remote set-url origin {url}"));
        repo.ok("notify test").says("reached");
    }
}

#[test]
fn a_trial_creates_nothing_and_says_what_is_wrong() {
    let github = GitHub::new();
    let repo = github.repo(PROJECT);
    repo.ok("notify test");
    repo.with("HUB", "revoked-one")
        .run("notify test")
        .exits(1)
        .says("Bad credentials")
        .never_says("revoked-one");
    github
        .repo("project = 'acme/other'")
        .run("notify test")
        .exits(1)
        .says("no project acme/other");
    assert!(
        github
            .server
            .seen()
            .iter()
            .all(|request| request.method == "GET")
    );
}
