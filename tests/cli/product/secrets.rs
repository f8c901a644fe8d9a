//! What a command prints is masked before it is kept or shared.

use crate::support::server::Server;
use crate::support::{JOURNAL, Repo, wait_until};

const SHARING: &str = "[channel.site]\nshare_output = true\nretry.backoff = '0s'\n";

fn everything_kept(repo: &Repo) -> String {
    repo.sh("find .git/kittyclaw -type f -exec cat {} +").stdout
}

#[test]
fn a_password_is_masked_in_every_form_of_connection_string() {
    for value in [
        "host=db user=app password=walnut-4417",
        "host=db password = 'a walnut-4417' sslmode=require",
        "Server=db;User Id=app;Password=a walnut-4417;Encrypt=true",
        "Driver={ODBC};PWD={walnut-4417;}",
        "Password=a walnut-4417;Server=db",
        "PWD=/walnut-4417;UID=app",
        "jdbc:postgresql://db/app?user=app&password=walnut-4417",
        "jdbc:sqlserver://db:1433;user=app;password=walnut-4417",
        "jdbc:oracle:thin:app/walnut-4417@db:1521:orcl",
        "app:walnut-4417@tcp(db:3306)/app",
        "postgres://app:walnut-4417@db/app",
    ] {
        let repo = Repo::configured(SHARING);
        repo.write("../from-a-file", format!("cannot reach {value}\n"));
        repo.run("run -- sh -c 'cat ../from-a-file; exit 1'")
            .exits(1)
            .says("walnut");
        let alone = if value.contains("a walnut") {
            "a walnut-4417"
        } else if value.contains("=/") {
            "/walnut-4417"
        } else {
            "walnut-4417"
        };
        repo.with("DATABASE", value)
            .run(&format!(
                "run -- sh -c 'echo \"$DATABASE; tried {alone}\"; exit 1'"
            ))
            .exits(1);
        let kept = everything_kept(&repo);
        assert!(
            kept.contains("cannot reach") && !kept.contains("walnut"),
            "{value}:\n{kept}"
        );
    }
}

#[test]
fn a_urls_password_is_masked_though_it_is_not_percent_encoded() {
    for password in ["2024#walnut", "12/walnut", "P@walnut#1", "Xy7k@9q/walnut"] {
        let repo = Repo::configured(SHARING);
        let url = format!("postgres://app:{password}@db/shop");
        repo.ok(&format!("receipt write --message '{url}'"));
        repo.with("DATABASE", &url)
            .run("run -- sh -c 'echo \"cannot reach $DATABASE\"; exit 1'")
            .exits(1);
        let kept = everything_kept(&repo);
        assert!(
            kept.contains("cannot reach") && !kept.contains("walnut"),
            "{kept}"
        );
    }
}

#[test]
fn a_log_is_masked_as_it_is_written_and_otherwise_whole() {
    let repo = Repo::new();
    let ordinary = "PWD=/srv/site pass=12 bypass=enabled uses:actions/checkout@v4 [12:00:01]user@host image:1@sha256:abcdef mailto:ops@example.com git@example.com:site.git\n";
    repo.write("ordinary", ordinary);
    let script = r"cat ordinary; printf 'in %s\n' $API_TOKEN; printf 'tok\033[1men-1234\n'; printf '%070000d' 0; printf tok; sleep 0.1; printf 'en-1234\n\377'";
    repo.script("deploy", script);
    repo.with("API_TOKEN", "token-1234")
        .ok("run -- ./deploy")
        .says("in token-1234");
    let log = repo.ok("log").stdout;
    assert_eq!(
        log,
        format!("{ordinary}in ***\n***\n{}***\n\u{fffd}", "0".repeat(70_000))
    );
}

#[test]
fn logs_are_private_unless_the_repository_is_shared() {
    for (shared, mode) in [("umask", "600"), ("group", "664")] {
        let repo = Repo::configured("[channel.site]\nretry = { backoff = '0s', max_runs = 2 }\n")
            .with("API_TOKEN", "token-1234");
        repo.git(&format!("config core.sharedRepository {shared}"));
        repo.sh("umask 022; kittyclaw run --retry -- sh -c 'echo got $API_TOKEN; exit 1'");
        let retry_log = format!("{JOURNAL}.retry.log");
        wait_until("the retry has run", || {
            repo.read(&retry_log).contains("now blocked")
        });
        assert!(
            repo.read(&retry_log).contains("got ***")
                && !everything_kept(&repo).contains("token-1234")
        );
        let logs = repo.sh("find .git/kittyclaw -name '*.log'").stdout;
        assert_eq!(
            Vec::from_iter(logs.lines().map(|log| format!("{:o}", repo.mode(log)))),
            [mode; 3]
        );
    }
}

#[test]
fn a_password_in_a_message_or_in_meta_is_masked() {
    let repo = Repo::new();
    repo.ok("receipt write --message 'to https://app:walnut@db/?id=7' --meta 'db=host=db password=walnut' --meta db_password=walnut");
    repo.ok("freeze --for 1h --message postgres://app:walnut@db");
    assert!(!repo.read(JOURNAL).contains("walnut"));
    let record = &repo.records()[0];
    assert_eq!(
        (&record["message"], &record["meta"]["db"]),
        (
            &"to https://app:***@db/?id=7".into(),
            &"host=db password=***".into()
        )
    );
}

#[test]
fn a_subject_or_version_that_is_a_url_loses_its_password_and_still_matches() {
    const URL: &str = "postgres://app:walnut@db/shop";
    let repo = Repo::configured("[channel.site]\nretry = { backoff = '0s', max_runs = 1 }\n");
    let run = format!("run --subject {URL} --version {URL}/7");
    repo.ok(&format!("{run} --run r1 -- true"));
    repo.run(&format!("receipt consume r1 --version {URL}/8"))
        .says("postgres://app:***@db/shop/7");
    repo.ok(&format!("receipt consume r1 --version {URL}/7"));
    repo.run(&format!("{run} -- true"))
        .exits(75)
        .says("blocked");
    repo.ok(&format!("retry reset --subject {URL}"));
    repo.ok(&format!("{run} -- true"));
    assert!(!everything_kept(&repo).contains("walnut"));
}

#[test]
fn masking_makes_no_two_versions_equal() {
    for pattern in [
        "https://api.test/changes?pageToken=N",
        "https://npm.test:4873/vN/app@latest",
        "https://x.test/doc?at=10:N&by=ann@x.test",
        "ticket:N@jira",
    ] {
        let repo = Repo::new();
        let [old, new] = ["1001", "2002"].map(|n| pattern.replace('N', n));
        repo.ok(&format!(
            "receipt write --run r1 --subject s --version '{old}'"
        ));
        repo.run(&format!("receipt consume r1 --version '{new}'"))
            .exits(2);
        repo.ok(&format!("receipt consume r1 --version '{old}'"));
    }
}

#[test]
fn no_other_flag_stores_a_password() {
    let repo = Repo::configured("[channel.site]\nretry.backoff = '0s'\n");
    for flags in [
        "--run r1 --target 'db=jdbc:sqlserver://db;user=app;password=walnut'",
        "--target 'db=host=db password=walnut'",
        "--target 'postgres://app:walnut==@db/shop'",
        "--subject 'Server=db;Password=walnut' --version 1",
        "--meta 'postgres://app:walnut@db/shop?sslmode=require'",
    ] {
        repo.ok(&format!("receipt write {flags}"));
    }
    repo.ok("receipt consume r1 --by postgres://app:walnut@db");
    let kept = everything_kept(&repo);
    assert!(!kept.contains("walnut"), "{kept}");
}

#[test]
fn a_mistyped_command_stores_no_password() {
    let repo = Repo::configured("[channel.site]\nretry.backoff = '0s'\n");
    for command in [
        "'psql postgres://app:walnut@db/shop -f x.sql'",
        "PGPASSWORD=walnut ./migrate",
    ] {
        repo.run(&format!("run -- {command}"))
            .exits(127)
            .says("cannot start");
    }
    let kept = everything_kept(&repo);
    assert!(!kept.contains("walnut"), "{kept}");
}

#[test]
fn an_imported_line_loses_its_passwords_and_nothing_else() {
    let repo = Repo::new();
    let line = |secret: &str| {
        format!(
            r#"{{"ts": "2026-08-01", "db": "host=db password={secret}", "env": [{{"api_key":"{secret}"}}], "n": 1.10, "status": "success"}}"#
        )
    };
    repo.write("old.jsonl", line("walnut"));
    repo.ok("receipt import old.jsonl");
    assert_eq!(repo.records()[0]["original"], line("***"));
}

#[test]
fn masked_lines_of_one_run_stay_distinct_and_are_imported_once() {
    let repo = Repo::new();
    let plain = |secret: &str, status: &str| format!("r7,token={secret},2026-08-02,{status}");
    let log = [plain("walnut", "failure"), plain("walnut", "success")];
    repo.write("old.log", log.join("\n"));
    let import = r"receipt import old.log --pattern '^(?<run>\w+),.*,(?<time>.*),(?<status>\w+)'";
    repo.ok(import);
    assert_eq!(repo.records()[0]["original"], plain("***", "failure"));
    assert_eq!(repo.records()[1]["original"], plain("***", "success"));
    assert_eq!(repo.json(import)["duplicates"], 2);
}

#[test]
fn a_log_keeps_a_url_that_has_no_password() {
    let repo = Repo::new();
    let line = "failed (https://cdn.test/react@18/x.js?v=2) [ssh://git@x.test/a.git]";
    repo.ok(&format!("run -- echo '{line}'"));
    assert_eq!(repo.ok("log").stdout.trim_end(), line);
}

#[test]
fn a_secret_of_the_environment_or_the_config_is_masked_wherever_it_turns_up() {
    let server = Server::scripted(&[200.into()]);
    let config = r#"
        [channel.site]
        share_output = true
        retry = { backoff = '0s', max_runs = 9 }
        [channel.other]
        probes = [{ url = "SERVER/", headers_env = { X-Gate = "GATE" } }]
        [notify.named]
        type = "ntfy"
        url_env = "OPS"
        token_env = "NTFY"
        [notify.literal]
        type = "slack"
        url = "SERVER/hook/walnut5"
    "#;
    let repo = Repo::configured(&config.replace("SERVER", &server.url))
        .with("API_TOKEN", "walnut1")
        .with("GATE", "Custom walnut2")
        .with("OPS", &format!("{}/walnut3", server.url))
        .with("NTFY", "walnut4");
    let all = "walnut1 walnut2 SERVER/walnut3 walnut4 SERVER/hook/walnut5 --password walnut6"
        .replace("SERVER", &server.url);
    let receipt = repo.json(&format!(
        "receipt write --channel site --message '{all}' --meta 'note={all}'"
    ));
    assert_eq!(receipt["message"], "*** *** *** *** *** --password ***");
    repo.ok(&format!("receipt void {} --message '{all}'", receipt["id"]));
    repo.run(&format!("run --channel site -- 'announce {all}'"))
        .exits(127);
    repo.run(&format!("run --channel site -- sh -c 'echo {all}; exit 1'"))
        .exits(1);
    repo.ok(&format!("freeze --for 1h --message '{all}'"));
    let kept = repo
        .sh("cat .git/kittyclaw/journal.jsonl; find .git/kittyclaw -name '*.log' -exec cat {} +")
        .stdout;
    assert!(
        kept.contains("announce ***") && !kept.contains("walnut"),
        "{kept}"
    );
}

#[test]
fn a_notice_is_masked_by_what_its_sender_knows() {
    let repo = Repo::configured(
        "[channel.site]\nmax_age = '1d'\n[notify.file]\ntype = 'command'\nevents = ['deploy']\ncommand = ['sh', '-c', 'cat >> sent']\n",
    );
    repo.ok("receipt write --message 'with walnut'");
    repo.with("API_TOKEN", "walnut").run("watchdog check");
    assert!(repo.read("sent").contains("with ***"));
}

#[test]
fn compared_values_that_hold_a_secret_work_as_typed_and_are_not_stored() {
    let plain = Repo::configured("[channel.site]\nretry = { backoff = '0s', max_runs = 1 }\n");
    let knowing = plain.with("API_TOKEN", "walnut");
    let work = "--subject s-walnut --version v-walnut --target t-walnut";
    let deploy = format!(
        "run --run 1-walnut {work} -- sh -c 'echo $KITTYCLAW_TARGETS >> ../deployed; echo done'"
    );
    knowing.ok(&deploy);
    for repo in [&knowing, &plain] {
        repo.ok(&deploy);
        repo.ok("receipt write --run 1-walnut --target t-walnut");
        repo.ok("receipt show 1-walnut");
        repo.ok("log 1-walnut").says("done");
        repo.ok("changes --from 1-walnut");
        repo.run("receipt consume 2-walnut --version v-walnut")
            .exits(2);
    }
    knowing
        .run("receipt consume 1-walnut --version w-walnut")
        .exits(2);
    for repo in [&knowing, &plain] {
        repo.ok("receipt consume 1-walnut --version v-walnut --by a-walnut");
        repo.run("receipt consume 1-walnut --version v-walnut --by b-walnut")
            .exits(2);
        assert_eq!(repo.json("receipt audit 1-walnut")["consumed"], true);
    }
    assert_eq!(plain.read("../deployed"), "t-walnut\n");
    assert_eq!(plain.records_of("receipt").len(), 2);

    knowing
        .run(&format!("run {work} -- true"))
        .exits(75)
        .says("blocked");
    plain.ok("retry reset --subject s-walnut");
    knowing.ok(&format!("run {work} -- true"));
    let kept = everything_kept(&plain);
    assert!(!kept.contains("walnut"), "{kept}");
}

#[test]
fn a_run_that_was_stored_in_clear_is_not_done_again_once_its_secret_is_known() {
    let hub = Repo::hub("sync = 'origin'\n[channel.site]\n");
    let first = hub.clone_to("first", "");
    let second = hub.clone_to("second", "").with("API_TOKEN", "walnut");
    let deploy = "run --run 1-walnut --target t-walnut --subject s --version v-walnut -- sh -c 'echo once >> ../deployed'";
    let consume = "receipt consume 1-walnut --version v-walnut --by a-walnut";
    for clone in [&first, &second] {
        clone.ok(deploy);
        clone.ok(consume);
    }
    assert_eq!(first.read("../deployed"), "once\n");
    assert_eq!(second.records_of("consumed").len(), 1);
}

#[test]
fn a_fresh_clone_that_lacks_the_secret_does_not_repeat_a_masked_run() {
    let hub = Repo::hub("sync = 'origin'\n[channel.site]\n");
    let first = hub.clone_to("first", "").with("API_TOKEN", "walnut");
    for clone in [&first, &hub.clone_to("second", "")] {
        clone.ok("run --run 1-walnut --target t-walnut -- sh -c 'echo once >> ../deployed'");
    }
    hub.clone_to("third", "")
        .ok("run --run 1-walnut -- sh -c 'echo once >> ../deployed'");
    assert_eq!(first.read("../deployed"), "once\n");
}

#[test]
fn an_import_masks_labelled_secrets() {
    let repo = Repo::new();
    let line = |secret: &str| {
        format!(
            r#"{{"ts":"2026-08-01","status":"success","cmd":"go --password {secret}","auth":"Bearer {secret}","argv":["--token","{secret}"]}}"#
        )
    };
    repo.write("old.jsonl", line("walnut"));
    repo.ok("receipt import old.jsonl");
    assert_eq!(repo.records()[0]["original"], line("***"));
}

#[test]
fn an_import_masks_a_known_secret_and_finds_its_duplicate_without_it() {
    let repo = Repo::new();
    repo.write("old.log", "r-pecan,go --password walnut,2026-08-02,success");
    let import = r"receipt import old.log --pattern '^(?<run>[^,]+),.*,(?<time>.*),(?<status>\w+)'";
    repo.with("API_TOKEN", "pecan").ok(import);
    assert_eq!(
        repo.records()[0]["original"],
        "r-***,go --password ***,2026-08-02,success"
    );
    assert_eq!(repo.json(import)["duplicates"], 1);
    assert!(!repo.read(JOURNAL).contains("pecan"));
}

#[test]
fn a_secret_is_masked_as_a_url_spells_it() {
    let repo = Repo::new().with("API_TOKEN", "wal/nut+7");
    repo.ok("receipt write --message 'GET /x/wal%2Fnut%2B7'");
    assert_eq!(repo.records()[0]["message"], "GET /x/***");
}

#[test]
fn an_imported_password_is_masked_as_a_number_or_in_a_list() {
    let repo = Repo::new();
    repo.write(
        "old.jsonl",
        r#"{"at":"2026-01-01T00:00:00Z","status":"success","password":87654321,"secret":["walnut"],"pass":1234}"#,
    );
    repo.ok("receipt import old.jsonl");
    repo.ok("receipt list --json")
        .never_says("87654321")
        .never_says("walnut")
        .says("1234");
}

#[test]
fn a_masked_meta_value_is_not_handed_to_a_rollback() {
    let script =
        "echo \"[$KITTYCLAW_META_IMAGE]\"; kittyclaw receipt write --meta image=walnut/app";
    let repo =
        Repo::configured("[channel.site]\ncommand = ['./deploy.sh']").with("S3_KEY", "walnut");
    repo.script("deploy.sh", script);
    for text in ["one", "two"] {
        crate::deploy::releases::version(&repo, text);
        repo.ok("run").says("is stored masked");
    }
    repo.ok("rollback").says("[]").says("does not get it");
}
