use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{JOURNAL, Repo, assert_has, column, race};

#[test]
fn a_receipt_is_one_canonical_line_that_hashes_to_its_id() {
    let repo = Repo::new();
    let printed = repo
        .ok("receipt write --json --run r-17 --meta '\u{1f600}=a' --meta '\u{fb01}=\u{1}\"é'")
        .stdout;
    assert_eq!(printed, repo.read(JOURNAL));
    let rest = format!(
        r#""actor":"test","at":"2026-08-30T12:00:00.000Z","branch":"main","channel":"deploy","commit":"{}","committedAt":"2026-08-30T12:00:00.000Z","host":"{}","kind":"receipt","meta":{{"😀":"a","ﬁ":"\u0001\"é"}},"prev":null,"run":"r-17","seq":1,"status":"success","v":1,"worktree":"{}"}}"#,
        repo.git("rev-parse HEAD"),
        repo.sh("uname -n").stdout.trim(),
        repo.dir.display(),
    );
    assert_eq!(
        printed,
        format!(
            "{{\"id\":\"{}\",{rest}\n",
            hex::encode(Sha256::digest(format!("{{{rest}")))
        )
    );
}

#[test]
fn forty_one_worktrees_writing_at_once_leave_one_chain() {
    let repo = Repo::new();
    let worktrees: Vec<_> = (0..41).map(|n| repo.worktree(&format!("w{n}"))).collect();
    assert!(
        race(
            worktrees
                .iter()
                .map(|worktree| worktree.command("receipt write"))
        )
        .iter()
        .all(|ran| ran.code == 0)
    );
    let records = repo.records();
    assert_eq!(records.len(), 41);
    for [earlier, later] in records.array_windows() {
        assert_has(
            later,
            json!({ "prev": earlier["id"], "seq": earlier["seq"].as_u64().unwrap() + 1 }),
        );
    }
    repo.ok("journal verify").says("41 intact records");
}

#[test]
fn twenty_writers_of_one_run_id_leave_one_receipt() {
    let repo = Repo::new();
    let writers = race((0..20).map(|_| repo.command("receipt write --run r-1 --json")));
    assert_eq!(repo.records().len(), 1);
    writers
        .into_iter()
        .for_each(|ran| assert_eq!(ran.exits(0).stdout, repo.read(JOURNAL)));
}

#[test]
fn a_success_may_follow_a_failure_and_nothing_may_follow_a_success() {
    let repo = Repo::new();
    assert_has(
        &repo.json("receipt write --run r --exit-code 7"),
        json!({ "status": "failure", "exitCode": 7 }),
    );
    repo.ok("receipt write --run r --status SUCCESS");
    for status in ["failure", "cancelled", "started"] {
        let refusal = repo
            .run(&format!("receipt write --run r --json --status {status}"))
            .exits(2)
            .json();
        assert_eq!(refusal["refused"], "already_succeeded");
    }
    repo.ok("receipt write --run r --status failure --target fr");
    repo.ok("receipt write --run r --status failure --channel other");
    assert_eq!(repo.records().len(), 4);
}

#[test]
fn a_run_id_is_matched_whole_and_not_in_other_fields() {
    let repo = Repo::new();
    for flags in [
        "--run 'r\"1x'",
        "--run other --meta 'run=r\"1'",
        "--run 'r\"1'",
        "--run 'r\"1'",
    ] {
        repo.ok(&format!("receipt write {flags}"));
    }
    assert_eq!(repo.records().len(), 3);
}

#[test]
fn a_given_time_is_utc_and_never_in_the_future() {
    let repo = Repo::new();
    let receipt = repo.json("receipt write --at '2026-08-30 11:30:34.1239'");
    assert_has(
        &receipt,
        json!({ "at": "2026-08-30T11:30:34.123Z", "recordedAt": "2026-08-30T12:00:00.000Z" }),
    );
    repo.run("receipt write --at 2026-08-30T12:00:01Z")
        .exits(2)
        .says("in the future");
    assert_eq!(repo.records().len(), 1);
}

#[test]
fn a_url_is_stored_without_its_password() {
    let repo = Repo::new();
    let receipt = repo.json(
        "receipt write --target 'fr=https://ci:hunter2@example.com/fr?a=b' --target en=ci:hunter2@host/en --target de",
    );
    let expected = json!([{ "name": "fr", "url": "https://example.com/fr?***" }, { "name": "en", "url": "host/en" }, { "name": "de" }]);
    assert_eq!(receipt["targets"], expected);
}

#[test]
fn the_only_configured_channel_is_the_default_and_another_is_warned_of() {
    let repo = Repo::configured("[channel.daily]\nmax_age = \"26h\"");
    assert_eq!(repo.json("receipt write")["channel"], "daily");
    assert!(
        repo.ok("receipt write --channel dayly")
            .stderr
            .contains("\"dayly\" is not in kittyclaw.toml")
    );
    assert_eq!(repo.records().len(), 2);
}

#[test]
fn the_list_is_oldest_first_and_filtered() {
    let repo = Repo::new();
    for flags in [
        "c --at 2026-08-29T23:00",
        "a --at 2026-06-01 --status failure",
        "b --at 2026-08-28 --channel x",
        "d",
    ] {
        repo.ok(&format!("receipt write --run {flags}"));
    }
    let runs = |flags| column(&repo.json(&format!("receipt list {flags}")), "run");
    assert_eq!(runs(""), json!(["a", "b", "c", "d"]));
    assert_eq!(runs("--limit 2"), json!(["c", "d"]));
    assert_eq!(runs("--channel x"), json!(["b"]));
    assert_eq!(runs("--status failure"), json!(["a"]));
    assert_eq!(
        runs("--since 2026-08-28 --until 2026-08-29"),
        json!(["b", "c"])
    );
    assert_eq!(runs("--since 1d"), json!(["c", "d"]));
}

#[test]
fn a_receipt_is_shown_by_its_run_or_by_a_prefix_of_its_id_in_any_case() {
    let repo = Repo::new();
    let id = repo.json("receipt write --run r-1")["id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        repo.json(&format!("receipt show {}", id[..8].to_uppercase())),
        repo.json("receipt show r-1")
    );
    repo.run("receipt show nothing")
        .exits(3)
        .says("no receipt matches");
}

#[test]
fn a_voided_receipt_is_no_evidence_and_can_be_corrected() {
    let repo = Repo::new();
    let id = repo.json("receipt write --run r-1")["id"]
        .as_str()
        .unwrap()
        .to_owned();
    repo.ok("watchdog check");
    repo.ok(&format!(
        "receipt void {} --message 'went to staging'",
        &id[..8]
    ));
    repo.ok(&format!("receipt void {id}")).says("voided before");
    assert_has(
        &repo.records_of("voided")[0],
        json!({ "receipt": id, "message": "went to staging" }),
    );
    repo.run("watchdog check").exits(2);
    assert_eq!(column(&repo.json("receipt list"), "voided"), json!([true]));
    assert_eq!(repo.json("receipt list --status success"), json!([]));
    repo.ok("receipt write --run r-1 --status failure");
    repo.ok("receipt show r-1")
        .says("failure")
        .says("went to staging");
}

#[test]
fn show_picks_one_channel_of_a_run_that_is_on_several() {
    let repo = Repo::configured("[channel.api]\n[channel.web]\nwas = 'site'\n[channel.docs]");
    repo.ok("receipt write --run ci-7 --channel web");
    repo.ok("receipt write --run ci-7 --channel api --exit-code 1");
    assert_has(
        &repo.json("receipt show ci-7 --channel site"),
        json!({ "channel": "web", "status": "success" }),
    );
    repo.run("receipt show ci-7 --channel docs")
        .exits(3)
        .says("not on that channel");
}
