//! Many repositories in one command, and each notice to the right place.

use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::{DAILY, Repo, column};

fn member(home: &Repo, path: &str, config: &str) -> Repo {
    let repo = home.init(path, "");
    repo.write("kittyclaw.toml", config);
    repo.commit("Configure");
    repo
}

fn statuses(found: &Value) -> Vec<String> {
    let each = found["repositories"].as_array().unwrap().iter();
    each.map(|one| {
        format!(
            "{} {}",
            one["status"].as_str().unwrap(),
            one["name"].as_str().unwrap()
        )
    })
    .collect()
}

/// A home whose folder `fleet` has two members that are ok, and the bare clone `late`, which has missed its deploy.
fn folder_with_one_late() -> Repo {
    let home = Repo::nowhere();
    let fine = member(&home, "fleet/fine", DAILY);
    fine.ok("receipt write");
    fine.git("worktree add -q ../a-worktree");
    let config =
        format!("{DAILY}[notify.n]\ntype = 'command'\ncommand = ['sh', '-c', 'cat >> ~/told']");
    member(&home, "source", &config).clone_to("fleet/late.git", "--bare");
    member(&home, "fleet/odd", &format!("name = '<b>shop'\n{DAILY}")).ok("receipt write");
    home.write("fleet/notes/README", "");
    home
}

#[test]
fn a_folder_is_checked_worst_first() {
    let home = folder_with_one_late();
    let found = home
        .run("watchdog check --fleet fleet --json")
        .exits(2)
        .json();
    assert_eq!(
        (statuses(&found), &found["status"]),
        (
            vec!["alert late".into(), "ok <b>shop".into(), "ok fine".into()],
            &json!("alert")
        )
    );
    home.run("watchdog check --fleet fleet")
        .exits(2)
        .says("KITTYCLAW CRITICAL - late | ok=2 warn=0 unknown=0 alert=1");
}

#[test]
fn a_member_tells_its_own_notifiers_and_a_second_quiet_check_says_nothing() {
    let home = folder_with_one_late();
    home.run("watchdog check --fleet fleet").exits(2);
    assert_eq!(
        serde_json::from_str::<Value>(&home.read("told")).unwrap()["repository"],
        "late"
    );
    home.run("watchdog check --fleet fleet -q")
        .exits(2)
        .says_nothing();
}

#[test]
fn status_gives_each_member_one_line() {
    let home = folder_with_one_late();
    let lines = home.run("status --fleet fleet").exits(2).stdout;
    assert!(
        lines.lines().count() == 3
            && lines.starts_with("alert  late")
            && lines.contains("channel/daily missed"),
        "{lines}"
    );
}

#[test]
fn live_shows_a_members_commit() {
    let home = folder_with_one_late();
    let fine = home.sibling("fleet/fine");
    home.ok("live --fleet fleet")
        .says(&fine.git("rev-parse HEAD")[..10]);
}

#[test]
fn doctor_gives_a_members_checks() {
    let home = folder_with_one_late();
    assert_eq!(
        home.json("doctor --fleet fleet")["repositories"][0]["checks"][0]["name"],
        "watchdog"
    );
}

#[test]
fn a_fleets_report_is_worst_first_and_a_name_stays_text() {
    let home = folder_with_one_late();
    let page = home
        .ok("report --fleet fleet -o -")
        .says("&lt;b&gt;shop")
        .stdout;
    assert!(page.find("left no trace").unwrap() < page.find("All well").unwrap());
}

#[test]
fn a_fleets_metrics_name_the_repository_and_declare_each_gauge_once() {
    let home = folder_with_one_late();
    let metrics = home
        .ok("metrics --fleet fleet")
        .says("kittyclaw_status{repository=\"late\",subject=\"channel/daily\"} 2")
        .stdout;
    assert_eq!(metrics.matches("# TYPE kittyclaw_status ").count(), 1);
}

#[test]
fn a_repositorys_own_metrics_name_it_only_if_its_config_does() {
    let home = folder_with_one_late();
    let fine = home.sibling("fleet/fine");
    fine.ok("metrics").never_says("repository");
    home.sibling("fleet/odd")
        .ok("metrics")
        .says("kittyclaw_open_incidents{repository=\"<b>shop\"} 0");
}

#[test]
fn one_that_is_broken_hangs_or_is_gone_is_unknown_and_holds_up_no_other() {
    let home = Repo::nowhere();
    ["a/site", "b/site"]
        .iter()
        .for_each(|path| drop(member(&home, path, DAILY).ok("receipt write")));
    member(&home, "broken", "max_agee = 1");
    (0..9).for_each(|n| {
        drop(
            home.init(&format!("hung{n}"), "")
                .sh("mkfifo kittyclaw.toml"),
        )
    });
    home.write("a/site/inner/file", "");
    let hung: String = (0..9).map(|n| format!("hung{n}\r\n")).collect();
    home.write("list", format!("\u{feff}# Ours\r\n{hung}\r\ngone\r\nbroken \r\na/site/inner\r\n~/a/site\r\nb/site/\r\nb/site"));
    let found = home
        .run("status --fleet list --fleet-timeout 3s --json")
        .exits(3)
        .json();
    let names = statuses(&found);
    assert_eq!(
        names
            .iter()
            .filter(|name| name.starts_with("unknown"))
            .count(),
        12,
        "{names:?}"
    );
    assert!(
        names.len() == 14 && names[12].starts_with("ok site (") && names[12] != names[13],
        "{names:?}"
    );
    assert!(
        found["repositories"][2]["error"]
            .as_str()
            .unwrap()
            .contains("did not finish")
    );
}

/// A home whose file `list` names a member that is gone and one that is ok.
fn list_with_one_gone() -> Repo {
    let home = Repo::nowhere();
    member(&home, "a/site", DAILY).ok("receipt write");
    home.write("list", "gone\na/site");
    home
}

#[test]
fn a_member_that_is_gone_is_down_in_the_metrics() {
    let home = list_with_one_gone();
    home.run("metrics --fleet list")
        .exits(3)
        .says("kittyclaw_repository_up{repository=\"gone\"} 0");
}

#[test]
fn an_alert_outranks_a_member_that_is_gone() {
    let home = list_with_one_gone();
    home.at("2026-09-09T12:00:00Z")
        .run("watchdog check --fleet list")
        .exits(2);
}

#[test]
fn a_fleet_is_refused_while_git_dir_is_set() {
    let home = list_with_one_gone();
    home.with("GIT_DIR", "a/site/.git")
        .run("status --fleet list")
        .exits(3)
        .says("GIT_DIR");
}

#[test]
fn a_list_of_no_repository_is_unknown() {
    let home = Repo::nowhere();
    home.write("list", "# Nothing\n");
    home.run("watchdog check --fleet list")
        .exits(3)
        .says("KITTYCLAW UNKNOWN")
        .says("no repository");
}

/// Two channels, a chat that hears of `site` and of queues, and a pager that hears only of the alerts of `site`.
fn with_chat_and_pager(server: &Server) -> Repo {
    let notifier = |name: &str, more: &str| {
        format!(
            "[notify.{name}]\ntype = 'webhook'\nurl = '{}/{name}'\n{more}\n",
            server.url
        )
    };
    let notifiers = notifier("chat", "subjects = ['channel/s*', 'queue/*']")
        + &notifier(
            "pager",
            "subjects = 'channel/site'\nmin_level = 'alert'\nheaders_env = { Authorization = 'PAGER' }",
        );
    Repo::configured(&format!(
        "[channel.site]\nmax_age = '1d'\n[channel.api]\nmax_age = '1d'\n{notifiers}"
    ))
    .with("PAGER", "Token s3cret")
}

#[test]
fn each_notifier_hears_of_its_own_subjects_from_its_own_level_to_their_end() {
    let server = Server::scripted(&[200.into()]);
    let repo = with_chat_and_pager(&server);
    let heard = |path: &str| {
        column(
            &server
                .seen()
                .iter()
                .filter(|request| request.path == path)
                .map(|request| request.json())
                .collect(),
            "event",
        )
    };
    for (day, status) in [
        (30, "success"),
        (30, "failure"),
        (30, "success"),
        (30, "failure"),
        (31, "failure"),
        (31, "success"),
    ] {
        let repo = repo.at(&format!("2026-08-{day}T{}:00:00Z", day - 18));
        repo.ok(&format!("receipt write --channel site --status {status}"));
        repo.run("watchdog check").never_says("s3cret");
    }
    assert_eq!(
        heard("/chat"),
        json!(["opened", "resolved", "opened", "updated", "resolved"])
    );
    assert_eq!(heard("/pager"), json!(["opened", "resolved"]));
    assert!(
        server
            .seen()
            .iter()
            .all(|request| request.headers.contains_key("authorization")
                == (request.path == "/pager"))
    );
}

#[test]
fn doctor_names_a_route_that_matches_nothing_and_a_subject_that_has_none() {
    let server = Server::scripted(&[200.into()]);
    let repo = with_chat_and_pager(&server);
    repo.run("doctor")
        .says("\"queue/*\", which matches nothing")
        .says("channel/api reaches nobody");
}

#[test]
fn a_trial_names_the_variable_that_a_header_lacks() {
    let server = Server::scripted(&[200.into()]);
    let repo = with_chat_and_pager(&server);
    repo.without("PAGER")
        .run("notify test pager")
        .exits(1)
        .says("PAGER is not set");
}

#[test]
fn a_worktree_that_alone_has_the_config_is_judged_by_it() {
    let main = Repo::new();
    main.ok("receipt write");
    let prod = main.worktree("serving");
    prod.write("kittyclaw.toml", "[channel.site]\nmax_age = '1h'");
    for list in ["serving", "repo\nserving"] {
        main.write("../list", list);
        let found = main
            .run("watchdog check --fleet ../list --json")
            .exits(2)
            .json();
        assert_eq!(statuses(&found), ["alert repo"]);
    }
}

#[test]
fn doctor_warns_of_maintenance_that_covers_every_deadline() {
    let with = |start| {
        Repo::configured(&format!(
            "{DAILY}maintenance = [{{ start = '{start}', duration = '4h' }}]"
        ))
    };
    with("0 5 * * *")
        .run("doctor")
        .says("every deadline of daily");
    with("0 5 * * 4").run("doctor").never_says("every deadline");
}
