//! Proving that a deploy went live.

use serde_json::json;

use crate::support::server::{Answer, Server};
use crate::support::{DAILY, JOURNAL, Repo, assert_has};

fn probing(settings: &str) -> Repo {
    Repo::configured(&format!(
        "{DAILY}command = ['sh', '-c', 'echo x >> deploys']\nretry.backoff = '0s'\n{settings}"
    ))
}

fn probe(repo: &Repo, table: &str) {
    repo.write(
        "kittyclaw.toml",
        format!("{}probes = [{{ {table} }}]", repo.read("kittyclaw.toml")),
    );
}

#[test]
fn a_probe_waits_for_the_deployed_commit() {
    let repo = probing("");
    let commit = repo.git("rev-parse HEAD");
    let old = Answer::Is(200, "version 0000000".into());
    let server = Server::scripted(&[
        old.clone(),
        old.clone(),
        old,
        Answer::Is(200, format!("{commit} ({})", &commit[..7])),
    ]);
    probe(
        &repo,
        &format!(
            "url = '{}', contains = '{{commit}} ({{short_commit}})', wait = '2m'",
            server.url
        ),
    );
    repo.ok("run");
    assert_eq!(server.seen().len(), 4);
}

#[test]
fn the_old_site_and_the_wrong_status_fail() {
    let server = Server::scripted(&[Answer::Is(200, "a".repeat(4 << 20) + "new")]);
    for (table, said) in [
        (
            "contains = 'new'",
            "the first 4 MiB of the page lack \"new\"",
        ),
        ("status = [301, 401]", "HTTP 200"),
    ] {
        let repo = probing("");
        probe(
            &repo,
            &format!("url = '{}', wait = '0s', {table}", server.url),
        );
        repo.run("run").exits(2).says(said);
    }
}

#[test]
fn a_listed_redirect_passes_without_being_followed() {
    let server = Server::scripted(&[Answer::WithHeader(301, "Location: /elsewhere".into())]);
    let repo = probing("");
    probe(&repo, &format!("url = '{}', status = [301]", server.url));
    assert_has(
        &repo.json("run")["probes"][0],
        json!({ "status": 301, "passed": true }),
    );
}

#[test]
fn a_header_is_neither_stored_nor_sent_to_another_host() {
    let other = Server::scripted(&[200.into()]);
    let home = Server::scripted(&[
        Answer::WithHeader(302, "Location: /next".into()),
        Answer::WithHeader(302, format!("Location: {}", other.url)),
    ]);
    let repo = probing("");
    probe(
        &repo,
        &format!(
            "url = '{}', headers_env = {{ X-Key = 'SITE_KEY' }}",
            home.url
        ),
    );
    repo.run("run").exits(2).says("SITE_KEY is not set");
    repo.with("SITE_KEY", "s3cret").ok("run");
    let keys = |server: &Server| {
        Vec::from_iter(
            server
                .seen()
                .iter()
                .map(|request| request.headers.contains_key("x-key")),
        )
    };
    assert_eq!((keys(&home), keys(&other)), (vec![true, true], vec![false]));
    assert!(!repo.read(JOURNAL).contains("s3cret"));
}

#[test]
fn after_a_failed_verify_only_the_checks_are_retried() {
    let repo = probing("verify = ['sh', '-c', 'echo smoke $KITTYCLAW_COMMIT; test -e mended']");
    assert_eq!(repo.run("run --if-due").exits(2).says("verify").code, 2);
    assert_eq!(
        repo.records_of("receipt").pop().unwrap()["reason"],
        "probe_failed"
    );
    repo.ok("log")
        .says(&format!("smoke {}", repo.git("rev-parse HEAD")));
    repo.write("mended", "");
    repo.ok("run --if-due");
    assert_eq!(repo.read("deploys"), "x\n");
}

#[test]
fn a_signal_ends_the_wait() {
    let server = Server::scripted(&[503.into()]);
    let repo = probing("");
    probe(&repo, &format!("url = '{}', wait = '1h'", server.url));
    let mut run = repo
        .command("run -q")
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    crate::support::wait_until("it probes", || !server.seen().is_empty());
    repo.sh(&format!("kill {}", run.id())).exits(0);
    assert_eq!(run.wait().unwrap().code(), Some(143));
}
