//! What kittyclaw assumes of CI runners, proxies, pages, npm, the board and old logs.

use std::io::Write;

use serde_json::json;

use crate::support::server::{Answer, Server};
use crate::support::{Repo, column};

#[test]
fn a_scheduled_job_is_green_while_it_waits_and_red_when_it_needs_a_person() {
    let repo = Repo::configured("[channel.site]\ncommand = ['false']\nretry.max_runs = 2\n");
    repo.ok("freeze --for 1h");
    repo.ok("run --waiting-ok").says("frozen");
    repo.ok("unfreeze");
    repo.run("run --waiting-ok").exits(1);
    repo.run("run").exits(75).says("backing_off");
    repo.ok("run --waiting-ok");
    let later = repo.at("2026-08-30T18:00:00Z");
    later.run("run --waiting-ok").exits(1);
    later.run("run --waiting-ok").exits(75).says("blocked");
}

/// A repository as a GitHub job sees it, and as anyone else does.
fn job_and_repo() -> [Repo; 2] {
    let repo =
        Repo::configured("sync = false\n[channel.site]\ncommand = ['true']\nmax_age = '1h'\n");
    let job = repo
        .with("GITHUB_ACTIONS", "true")
        .with("GITHUB_STEP_SUMMARY", "summary.md");
    [job, repo]
}

#[test]
fn on_github_an_alert_is_an_annotation_and_a_summary() {
    let [job, repo] = job_and_repo();
    job.run("watchdog check")
        .says("::error title=kittyclaw::channel/site: no success");
    let summary = repo.read("summary.md");
    assert!(
        summary.contains("### kittyclaw watchdog check"),
        "{summary}"
    );
}

#[test]
fn on_github_a_refusal_is_an_annotation_and_users_text_stays_text() {
    let [job, repo] = job_and_repo();
    repo.ok("freeze --for 1h --message '100% </pre>\n::stop-commands::x'");
    let refused = job
        .run("run")
        .exits(75)
        .says("::error title=kittyclaw::refused (frozen)")
        .says("100%25");
    assert!(
        !refused
            .all()
            .lines()
            .any(|line| line.trim_start().starts_with("::stop"))
    );
    let summary = repo.read("summary.md");
    assert!(summary.contains("100% &lt;/pre&gt;"), "{summary}");
    repo.run("run").never_says("::error");
}

#[test]
fn a_proxy_is_chosen_as_curl_chooses_it() {
    for (variables, is_proxied) in [
        (&[("http_proxy", "PROXY")][..], true),
        (&[("HTTPS_PROXY", "PROXY")], false),
        (&[("ALL_PROXY", "PROXY")], true),
        (
            &[("all_proxy", "http://127.0.0.1:1"), ("http_proxy", "PROXY")],
            true,
        ),
        (
            &[
                ("http_proxy", "PROXY"),
                ("no_proxy", "localhost, 127.0.0.1"),
            ],
            false,
        ),
        (
            &[
                ("http_proxy", "ftp://nonsense"),
                ("NO_PROXY", "a.example 127.0.0.0/8"),
            ],
            false,
        ),
    ] {
        let [proxy, site] = [(); 2].map(|()| Server::scripted(&[200.into()]));
        let repo = variables.iter().fold(Repo::new(), |repo, (name, value)| {
            repo.with(name, &value.replace("PROXY", &proxy.url))
        });
        repo.ok(&format!("receipt write --probe {}/", site.url));
        let asked = Vec::from_iter(proxy.seen().into_iter().map(|it| (it.method, it.path)));
        assert_eq!(
            asked,
            Vec::from_iter(is_proxied.then(|| ("GET".into(), format!("{}/", site.url)))),
            "{variables:?}"
        );
    }
}

#[test]
fn a_proxy_that_cannot_be_used_is_named_and_never_passed_by() {
    let site = Server::scripted(&[200.into()]);
    for proxy in [
        "ftp://127.0.0.1:1",
        "http://me:hunter2@127.0.0.1:1",
        "not a url",
    ] {
        Repo::new()
            .with("http_proxy", proxy)
            .run(&format!("receipt write --probe {}", site.url))
            .exits(2)
            .says("http_proxy")
            .never_says("hunter2");
    }
    assert!(site.seen().is_empty());
}

#[test]
fn a_probe_searches_the_page_as_a_browser_shows_it() {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all("café".as_bytes()).unwrap();
    for (header, body) in [
        ("Content-Encoding: gzip", packed.finish().unwrap()),
        (
            "Content-Type: text/html; charset=ISO-8859-1",
            b"caf\xe9".to_vec(),
        ),
        ("Content-Type: text/html", "café".into()),
    ] {
        let server = Server::scripted(&[Answer::Page(header, body)]);
        Repo::configured(&format!(
            "[channel.site]\nprobes = [{{ url = '{}', contains = 'café' }}]",
            server.url
        ))
        .ok("receipt write");
    }
}

#[test]
fn npm_has_the_right_commit_and_links_by_the_shrinkwrap() {
    let dir = Repo::nowhere();
    let lock = |commit: &str| {
        let theme = json!({ "version": "1.0.0", "resolved": format!("git+https://example.com/theme.git#{commit}") });
        json!({ "lockfileVersion": 3, "packages": { "node_modules/theme": theme, "node_modules/ui": { "link": true, "resolved": "ui" }, "ui": {} } }).to_string()
    };
    dir.write("package-lock.json", lock("aaa"));
    dir.write("npm-shrinkwrap.json", lock("bbb"));
    dir.write("node_modules/.package-lock.json", lock("aaa"));
    dir.write("node_modules/theme/package.json", r#"{"version":"1.0.0"}"#);
    assert_eq!(
        column(&dir.json("deps check")["stale"], "name"),
        json!(["theme", "ui"])
    );
    dir.write("node_modules/.package-lock.json", lock("bbb"));
    dir.sh("mkdir ui && ln -s ../ui node_modules/ui").exits(0);
    dir.ok("deps check");
}

fn with_board(server: &Server, settings: &str) -> Repo {
    Repo::configured(&format!(
        "[channel.site]\nmax_age = '1d'\n[notify.b]\ntype = 'kittyclaw'\nurl = '{}'\n{settings}",
        server.url
    ))
}

/// A board with the project `site` and the column Backlog, which loses each ticket that it makes.
fn forgetful_board() -> Server {
    Server::new(|request, _| match &*request.path {
        "/api/projects/site" | "/api/projects/site/tickets" => {
            Answer::Is(200, r#"{"id":1}"#.into())
        }
        "/api/projects/site/columns" => Answer::Is(200, r#"[{"name":"Backlog"}]"#.into()),
        _ => 404.into(),
    })
}

#[test]
fn the_board_gets_a_new_ticket_for_one_that_is_gone() {
    let server = forgetful_board();
    let repo = with_board(
        &server,
        "project = 'site'\ncolumn = 'Backlog'\nremind = '4h'",
    );
    repo.run("watchdog check");
    repo.at("2026-08-30T17:00:00Z")
        .run("watchdog check")
        .never_says("cannot notify");
    assert_eq!(
        server
            .seen()
            .iter()
            .filter(|it| it.path.ends_with("/tickets"))
            .count(),
        2
    );
}

#[test]
fn a_trial_of_the_board_needs_its_project_and_column() {
    let server = forgetful_board();
    with_board(&server, "project = 'site'\ncolumn = 'Backlog'").ok("notify test");
    with_board(&server, "project = 'typo'")
        .run("notify test")
        .says("no project \"typo\"");
    with_board(&server, "project = 'site'\ncolumn = 'Typo'")
        .run("notify test")
        .says("no column \"Typo\", only Backlog");
}

#[test]
fn discord_gets_a_link_whole_and_the_rest_escaped() {
    let server = Server::scripted(&[200.into()]);
    let repo = Repo::configured(&format!(
        "[channel.my_site]\nmax_age = '1d'\n[notify.d]\ntype = 'discord'\nurl = '{}'",
        server.url
    ));
    repo.with("CI_JOB_URL", "https://ci.example/@team/my_site_(eu)/7")
        .run("run -- false");
    repo.run("watchdog check");
    let text = server.seen()[0].json()["content"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        text.contains("https://ci.example/@team/my_site_(eu)/7") && text.contains("my\\_site"),
        "{text}"
    );
}

#[test]
fn an_ssh_certificate_is_named_as_the_cause() {
    let repo = Repo::configured("[channel.site]\nmax_age = '1d'");
    repo.write("key-cert.pub", "ssh-ed25519-cert-v01@openssh.com AAAA me\n");
    repo.run("seal --key key-cert.pub")
        .exits(3)
        .says("SSH certificate");
}

#[test]
fn an_old_logs_times_are_read_in_their_zone_and_format() {
    for (time, flags) in [
        ("2026-08-23 20:00:00,000", ""),
        ("2026-08-23 14:00", "--timezone Europe/Paris"),
        ("23.8.26 12:00 UTC", "--time-format '%d.%m.%y %R %Z'"),
        ("Sun, 23 Aug 2026 08:00:00 EDT", ""),
        ("08/23/26 8.00pm", "--time-format '%m/%d/%y %I.%M%P'"),
    ] {
        let repo = Repo::configured("[channel.site]\nmax_age = '30d'\ntimezone = 'Asia/Shanghai'");
        repo.write(
            "old.json",
            json!({ "date": time, "status": "success", "git": { "commit": "3f9a1c2" } })
                .to_string(),
        );
        repo.ok(&format!("receipt import old.json --dry-run {flags}"))
            .says("no line gave a commit");
        repo.ok(&format!(
            "receipt import old.json --commit-field git.commit {flags}"
        ))
        .never_says("no line gave");
        crate::support::assert_has(
            &repo.records()[0],
            json!({ "at": "2026-08-23T12:00:00.000Z", "commit": "3f9a1c2" }),
        );
        repo.ok(&format!(
            "receipt import old.json {}",
            flags.replace("Europe/Paris", "UTC")
        ))
        .says("1 duplicate");
    }
}

#[test]
fn a_voided_line_comes_back_only_when_a_flag_reads_it_differently() {
    let repo = Repo::configured("[channel.site]\nmax_age = '30d'\ntimezone = 'Asia/Shanghai'");
    repo.write(
        "old.json",
        r#"{"at":"2026-08-23 12:00","status":"success","rev":"3f9a1c2"}"#,
    );
    repo.ok("receipt import old.json --timezone UTC");
    repo.ok(&format!(
        "receipt void {}",
        repo.records()[0]["id"].as_str().unwrap()
    ));
    for (flags, said) in [
        ("", "1 duplicate"),
        ("--timezone Europe/Paris", "import 1 receipt"),
        ("--commit-field rev", "import 1 receipt"),
    ] {
        repo.ok(&format!("receipt import old.json --dry-run {flags}"))
            .says(said);
    }
}
