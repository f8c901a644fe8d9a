//! What each service and notifier is told of an incident.

use serde_json::{Value, json};

use crate::support::server::{Answer, Request, Server};
use crate::support::{JOURNAL, Repo, assert_has, column, race};

pub const TOKEN: &str = "s3cr3t-t0ken";
pub const CHANNEL: &str = "[channel.daily]\nmax_age = \"30d\"\n";

pub fn minute(n: u32) -> String {
    format!("2026-08-30T{:02}:{:02}:00Z", 12 + n / 60, n % 60)
}

pub fn hooked(server: &Server, settings: &str) -> Repo {
    Repo::configured(&format!(
        "{CHANNEL}[notify.ops]\ntype = \"webhook\"\nurl = \"{}/{TOKEN}\"\n{settings}",
        server.url
    ))
}

pub fn events(server: &Server) -> Value {
    server
        .seen()
        .iter()
        .map(|request| request.json()["event"].clone())
        .collect()
}

/// Each service's documented rules. Breaking one gets a 400 or a 429.
fn service(request: &Request, earlier: &[Request]) -> Answer {
    let body = request.json();
    let header = |name: &str| request.headers.get(name).map_or("", String::as_str);
    let is_json = header("content-type") == "application/json" && request.method == "POST";
    let filled = |key: &str| body[key].as_str().is_some_and(|text| !text.is_empty());
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let valid = match path.replace(TOKEN, "").as_str() {
        "/slack/"
            if earlier
                .iter()
                .any(|e| e.path == request.path && (request.at - e.at).as_secs() < 1) =>
        {
            return Answer::WithHeader(429, "Retry-After: 1".into());
        }
        "/slack/" => {
            is_json && filled("text") && !body["text"].as_str().unwrap().contains(['<', '>'])
        }
        "/discord/" => {
            let fits = body["content"]
                .as_str()
                .is_some_and(|text| text.chars().count() <= 2000);
            is_json
                && fits
                && query == "wait=true"
                && body["allowed_mentions"] == json!({ "parse": [] })
                && !header("user-agent").is_empty()
        }
        "/ntfy/" => {
            request.body.len() < 4096
                && header("authorization") == "Bearer tk_1"
                && header("title").is_ascii()
                && ["3", "4", "5"].contains(&header("priority"))
        }
        "/board//api/projects/my%20site/tickets" => {
            is_json
                && filled("title")
                && filled("createdBy")
                && body["status"] == "Todo"
                && body["priority"] == "Critical"
        }
        "/board//api/projects/my%20site/tickets/152/comments" => {
            is_json && filled("content") && filled("author")
        }
        "/webhook/" => is_json,
        "/heartbeat/" => request.method == "GET",
        _ => false,
    };
    if valid {
        Answer::Is(201, r#"{"id":152}"#.into())
    } else {
        Answer::Is(400, r#"{"error":"invalid"}"#.into())
    }
}

#[test]
fn an_incidents_life_is_one_opening_and_one_recovery_on_every_service() {
    let server = Server::new(service);
    let name = "<!channel> @everyone 日本語";
    let mut config = format!(
        "[channel.\"{name}\"]\nmax_age = \"1h\"\ntargets = [\"{}\"]\n",
        "長".repeat(2000)
    );
    for (kind, path, more) in [
        ("slack", "slack", ""),
        ("discord", "discord", ""),
        ("ntfy", "ntfy", "token_env = \"NTFY\""),
        (
            "kittyclaw",
            "board",
            "project = \"my site\"\ncolumn = \"Todo\"",
        ),
        ("webhook", "webhook", ""),
        ("heartbeat", "heartbeat", ""),
    ] {
        config += &format!(
            "[notify.{path}]\ntype = \"{kind}\"\nurl = \"{}/{path}/{TOKEN}\"\n{more}\n",
            server.url
        );
    }
    let repo = Repo::configured(&format!(
        "{config}[notify.run]\ntype = \"command\"\ncommand = [\"sh\", \"-c\", \"cat >> heard\"]"
    ))
    .with("NTFY", "tk_1");
    for code in [2, 0] {
        for ran in race((0..6).map(|_| repo.command("watchdog check"))) {
            ran.exits(code).never_says("warning").never_says(TOKEN);
        }
        repo.ok("receipt write");
    }
    let sent = |path: &str| {
        server
            .seen()
            .into_iter()
            .filter(|request| request.path.starts_with(path))
            .collect::<Vec<_>>()
    };
    for path in ["/discord", "/ntfy", "/board", "/webhook"] {
        assert_eq!(sent(path).len(), 2, "{path}");
    }
    assert_eq!(sent("/heartbeat").len(), 12);
    assert_eq!(
        repo.records_of("notice")
            .iter()
            .filter(|record| record["event"] == "delivered")
            .count(),
        12
    );
    assert!(sent("/board")[1].path.ends_with("/152/comments"));
    assert!(
        sent("/slack")[0].body.contains("&lt;!channel&gt;")
            && !sent("/discord")[0].body.contains("@everyone")
    );

    let incident = &repo.json("incident list")[0];
    let heard: Value = repo
        .read("heard")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect();
    assert_eq!(
        heard,
        sent("/webhook")
            .iter()
            .map(Request::json)
            .collect::<Value>()
    );
    assert_has(
        &heard[0],
        json!({ "noticeId": incident["id"], "event": "opened" }),
    );
    assert_has(
        &heard[1],
        json!({ "event": "resolved", "incident": incident }),
    );
    assert!(!repo.read(JOURNAL).contains(TOKEN) && !repo.read(JOURNAL).contains("127.0.0.1"));
}

#[test]
fn reminders_come_until_the_incident_is_acknowledged_and_not_in_a_pause() {
    let server = Server::scripted(&[200.into()]);
    let repo = hooked(&server, "remind = \"1h\"");
    let check = |at| repo.at(&minute(at)).run("watchdog check");
    for at in [0, 59, 60, 61, 120] {
        check(at);
    }
    repo.at(&minute(121)).ok("watchdog pause daily --for 2h");
    check(200);
    repo.ok(&format!(
        "incident ack {}",
        repo.json("incident list")[0]["id"]
    ));
    check(400);
    assert_eq!(events(&server), json!(["opened", "reminder", "reminder"]));
    assert_ne!(
        server.seen()[1].json()["noticeId"],
        server.seen()[2].json()["noticeId"]
    );
}

#[test]
fn a_new_notifier_hears_of_open_incidents_and_not_of_past_ones() {
    let server = Server::scripted(&[200.into()]);
    let repo = hooked(&server, "");
    let config = repo.read("kittyclaw.toml");
    repo.write(
        "kittyclaw.toml",
        format!("{CHANNEL}[channel.past]\nmax_age = \"1h\""),
    );
    repo.run("watchdog check");
    repo.write("kittyclaw.toml", CHANNEL);
    repo.run("watchdog check");
    repo.write("kittyclaw.toml", config);
    repo.run("watchdog check --dry-run");
    assert!(server.seen().is_empty());
    repo.run("watchdog check");
    repo.ok("receipt write");
    repo.ok("watchdog check");
    assert_eq!(events(&server), json!(["opened", "resolved"]));
    assert_eq!(
        server.seen()[0].json()["incident"]["subject"],
        "channel/daily"
    );
}

#[test]
fn a_trial_reports_each_notifier_and_records_nothing() {
    let server = Server::scripted(&[200.into()]);
    let repo = hooked(
        &server,
        "[notify.slow]\ntype = \"command\"\ncommand = [\"sleep\", \"60\"]\ntimeout = \"100ms\"",
    );
    assert_eq!(
        column(&repo.run("notify test --json").exits(1).json(), "delivered"),
        json!([true, false])
    );
    repo.ok("notify test ops");
    repo.run("notify test absent").exits(3);
    assert_eq!((server.seen().len(), repo.has(JOURNAL)), (2, false));
}

#[test]
fn a_board_gets_its_token_with_every_request_and_nobody_else_sees_it() {
    let board = Server::new(|request, _| {
        let login = request
            .headers
            .get("authorization")
            .cloned()
            .unwrap_or_default();
        if login != format!("Bearer {TOKEN}") {
            Answer::Is(
                401,
                json!({ "error": format!("{login} is unknown") }).to_string(),
            )
        } else if request.path.ends_with("/columns") {
            Answer::Is(200, r#"[{"name":"Backlog"}]"#.into())
        } else {
            Answer::Is(201, r#"{"id":7}"#.into())
        }
    });
    let repo = Repo::configured(&format!(
        "{CHANNEL}[notify.board]\ntype = 'kittyclaw'\nurl = '{}'\nproject = 'site'\ntoken_env = 'BOARD'",
        board.url
    ));
    repo.run("doctor").says("BOARD is not set");
    let mistaken = repo.with("BOARD", "an-old-one");
    mistaken.run("notify test").exits(1).says("`token_env`");
    mistaken
        .run("watchdog check")
        .says("HTTP 401")
        .never_says("an-old-one");

    let repo = repo.with("BOARD", &format!("{TOKEN}\n")).at(&minute(1));
    repo.ok("notify test");
    repo.ok("receipt write");
    repo.ok("watchdog check");
    assert_eq!(
        board.seen().last().unwrap().path,
        "/api/projects/site/tickets/7/comments"
    );
    assert!(!repo.read(JOURNAL).contains(TOKEN));
}

#[test]
fn a_deploys_notice_names_the_live_commits_that_it_took_away() {
    let server = Server::scripted(&[200.into()]);
    let repo = hooked(
        &server,
        "events = ['deploy']\n[notify.text]\ntype = 'command'\nevents = ['deploy']\n\
         command = ['sh', '-c', 'echo \"$KITTYCLAW_TEXT\" >text']",
    );
    repo.forge([json!({
        "kind": "receipt", "channel": "daily", "run": "r1", "status": "success",
        "announce": { "notifiers": ["ops", "text"], "by": "ann", "commits": ["b2 New"], "removed": ["a1 Hotfix"] },
    })]);
    repo.run("watchdog check");
    assert_has(
        &server.seen()[0].json()["deploy"],
        json!({ "commits": ["b2 New"], "removed": ["a1 Hotfix"] }),
    );
    assert!(
        repo.read("text")
            .ends_with("It took away:\na1 Hotfix\nIt brought:\nb2 New\n")
    );
}

#[test]
fn a_key_that_a_service_cannot_use_is_refused() {
    let server = Server::scripted(&[200.into()]);
    for (settings, complaint) in [
        ("type = 'pagerduty'", "`token_env` is missing"),
        ("type = 'github'", "`token_env` is missing"),
        (
            "type = 'pagerduty'\ntoken_env = 'T'\nevents = ['deploy']",
            "cannot be told",
        ),
        (
            "type = 'github'\ntoken_env = 'T'\nevents = ['incident']",
            "cannot be told",
        ),
        (
            "type = 'github'\ntoken_env = 'T'\nremind = '1h'",
            "`remind` does not apply",
        ),
        (
            "type = 'github'\ntoken_env = 'T'\nproject = 'site'",
            "owner/repo",
        ),
        (
            "type = 'github'\ntoken_env = 'T'\nproject = '../site'",
            "owner/repo",
        ),
    ] {
        let repo = Repo::configured(&format!("[notify.it]\nurl = '{}'\n{settings}", server.url));
        repo.run("notify test").exits(3).says(complaint);
    }
    assert!(server.seen().is_empty());
}

#[test]
fn a_seal_covers_where_a_service_is_and_which_token_it_gets() {
    let server = Server::scripted(&[200.into()]);
    let url = &server.url;
    let config = format!(
        "[channel.site]\ncommand = ['true']\n\
         [notify.board]\ntype = 'kittyclaw'\nurl = '{url}/board'\nproject = 'site'\ntoken_env = 'BOARD'\n\
         [notify.pager]\ntype = 'pagerduty'\nurl = '{url}/pager'\ntoken_env = 'PAGER_KEY'\n\
         [notify.hub]\ntype = 'github'\nurl = '{url}/hub'\nproject = 'acme/site'\ntoken_env = 'HUB'\n"
    );
    let repo = crate::workspace::sealed::sealed(&config);
    repo.run("doctor").says("as it was sealed");
    let sealed = repo.read("kittyclaw.toml");
    for word in ["BOARD", "PAGER_KEY", "HUB", "/pager", "/hub", "acme"] {
        repo.write("kittyclaw.toml", sealed.replace(word, &format!("{word}2")));
        repo.run("doctor").never_says("as it was sealed");
    }
}
