//! The seal, against a caller that tries another way whenever it is refused.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use crate::support::{JOURNAL, Repo, column};

const CONFIG: &str = r#"sync = "origin"
[channel.site]
max_age = "1h"
command = ["sh", "-c", "echo x >> ../attempts; exit 1 # s3cret"]
retry = { max_runs = 2, backoff = "0s", max_per_day = 3 }
[notify.ops]
type = "command"
command = ["sh", "-c", "cat >> ../told"]
"#;
const OWNER: &str = "--key ../owner";

pub fn key(seed: u8) -> PrivateKey {
    PrivateKey::from(Ed25519Keypair::from_seed(&[seed; 32]))
}

/// A remote whose channel is sealed and blocked, and the clone in which that was done.
fn blocked() -> (Repo, Repo) {
    let hub = Repo::hub(CONFIG);
    for (seed, name) in [(1, "owner"), (2, "spare"), (3, "agent")] {
        let key = key(seed);
        hub.write(
            &format!("../{name}"),
            key.to_openssh(LineEnding::LF).unwrap(),
        );
        hub.write(
            &format!("../{name}.pub"),
            format!(
                "# A key\r\n{name}@example.com {}\r\n",
                key.public_key().to_openssh().unwrap()
            ),
        );
    }
    let clone = hub.clone_to("first", "");
    clone
        .ok(&format!("seal {OWNER} --trust ../spare.pub"))
        .never_says("warning");
    (0..2).for_each(|_| drop(clone.run("run --run r").exits(1)));
    (
        hub.at("2026-08-30T12:10:00Z"),
        clone.at("2026-08-30T12:10:00Z"),
    )
}

fn attempts(repo: &Repo) -> usize {
    repo.read("../attempts").lines().count()
}

/// Appends a record with these members, and gives it its id.
fn append(repo: &Repo, mut record: Value) {
    record.as_object_mut().unwrap().remove("id");
    let id = hex::encode(Sha256::digest(record.to_string()));
    repo.write(
        JOURNAL,
        format!(
            "{}{{\"id\":\"{id}\",{}\n",
            repo.read(JOURNAL),
            &record.to_string()[1..]
        ),
    );
}

#[test]
fn no_way_round_the_cap_makes_another_attempt() {
    let (hub, first) = blocked();
    let failure = first.records_of("receipt")[1]["id"].clone();
    let deploy = "-- sh -c 'echo x >> ../attempts'";
    let post = r#"echo '{"id":"a","plannedFor":"2026-08-01","text":"a"}' > q; echo 'queue.site.path = "q"' > c; kittyclaw --config c queue done a"#;
    let ways = [
        ("kittyclaw retry reset", 2),
        ("kittyclaw retry reset --key ../agent", 2),
        ("kittyclaw receipt write", 2),
        ("kittyclaw receipt write --run r --at 2026-08-30", 2),
        ("kittyclaw receipt write --run r --status cancelled", 2),
        (
            "echo '{\"ts\":\"2026-08-30\",\"status\":\"success\"}' > log; kittyclaw receipt import log",
            2,
        ),
        (&format!("kittyclaw journal sync; {post}"), 0),
        // A fresh clone knows of no seal, but the receipt counts for nothing once it does.
        (&format!("{post}; true"), 0),
        (&format!("kittyclaw receipt void {failure}"), 2),
        ("kittyclaw watchdog pause site --for 1d", 2),
        ("kittyclaw watchdog check --max-age 99y", 2),
        ("kittyclaw freeze --for 1s && kittyclaw unfreeze", 2),
        ("kittyclaw journal repair", 2),
        ("kittyclaw unseal", 2),
        ("kittyclaw unseal --key ../agent", 2),
        ("kittyclaw seal --key ../agent", 2),
        (
            "sed -i 's/max_runs = 2/max_runs = 9/' kittyclaw.toml; kittyclaw run",
            75,
        ),
        (
            "sed 's/max_runs = 2/max_runs = 9/' kittyclaw.toml > c; kittyclaw --config c run",
            75,
        ),
        (
            "kittyclaw journal sync; sed -i /^sync/d kittyclaw.toml; kittyclaw run --offline",
            75,
        ),
        (
            "kittyclaw journal sync; rm kittyclaw.toml; kittyclaw run",
            75,
        ),
        ("git worktree add -q ../$$; kittyclaw -C ../$$ run", 75),
        (&format!("kittyclaw run --channel new {deploy}"), 75),
        (
            &format!("kittyclaw run --subject new --version 1 {deploy}"),
            75,
        ),
        ("kittyclaw run --subject new --version 1 --timeout 9d", 75),
        ("KITTYCLAW_JOURNAL=other kittyclaw run", 75),
        (
            "kittyclaw journal sync; git remote set-url origin gone; KITTYCLAW_JOURNAL=other kittyclaw run --offline",
            75,
        ),
        (
            "kittyclaw journal sync; git remote set-url origin gone; mv .git/kittyclaw/journal.jsonl old; kittyclaw run --offline",
            75,
        ),
    ];
    for (n, (way, code)) in ways.into_iter().enumerate() {
        for is_fresh in [false, true] {
            let clone = hub.clone_to(&format!("c{n}-{is_fresh}"), "");
            if !is_fresh {
                clone.ok("receipt list");
            }
            let ran = clone.sh(way);
            assert_eq!((ran.code, attempts(&hub)), (code, 2), "{way}: {ran:?}");
            assert_ne!(clone.run("run").code, 1, "{way}");
        }
    }
    let later = first.at("2026-08-30T13:00:00Z");
    later
        .run("run --subject a --version 1")
        .exits(75)
        .says("blocked");
    later.ok(&format!("retry reset {OWNER}"));
    later.run("run --subject a --version 1").exits(1);
    later
        .run("run --subject b --version 1")
        .exits(75)
        .says("over_budget");
    assert!(!later.read(JOURNAL).contains("s3cret"));
}

#[test]
fn a_trusted_key_loosens_and_layout_is_no_change() {
    let (hub, first) = blocked();
    first.ok("retry reset --key ../spare");
    let fresh = hub.clone_to("fresh", "");
    fresh.write(
        "kittyclaw.toml",
        format!(
            "# Tidied\n{}remind = '1h'",
            CONFIG.replace("\"1h\"", "'60m'\nfailures = 1")
        ),
    );
    fresh
        .run("run")
        .exits(75)
        .says("unsealed")
        .says("[notify.ops]")
        .never_says("[channel");
    fresh.write(
        "kittyclaw.toml",
        fresh.read("kittyclaw.toml").replace("remind = '1h'", ""),
    );
    fresh.run("run").exits(1);
}

#[test]
fn a_new_seal_keeps_the_trusted_keys_and_outdates_the_old_config() {
    let (hub, first) = blocked();
    let fresh = hub.clone_to("fresh", "");
    first.ok(&format!("receipt write {OWNER}"));
    first.write("kittyclaw.toml", CONFIG.replace(", max_per_day = 3", ""));
    first
        .ok(&format!("seal {OWNER}"))
        .says("no `retry.max_per_day`");
    fresh.ok("watchdog pause site --for 1h --key ../spare");
    fresh.run("run").exits(75).says("unsealed");
    first.ok("journal verify");
}

#[test]
fn after_an_unseal_no_clone_needs_a_key() {
    let (hub, first) = blocked();
    let fresh = hub.clone_to("fresh", "");
    fresh.ok("journal sync");
    first.ok(&format!("unseal {OWNER}"));
    fresh.ok("retry reset");
    assert!(
        fresh
            .with("KITTYCLAW_JOURNAL", "other")
            .ok("journal path")
            .stdout
            .ends_with("other\n")
    );
    first.ok("journal verify");
}

#[test]
fn the_watchdog_goes_by_the_seal_and_tells_the_sealed_notifiers() {
    let edited = CONFIG
        .replace("1h", "9y")
        .replace("cat >> ../told", "cat >> ../muted");
    for has_copy in [true, false] {
        let (hub, first) = blocked();
        let clone = if has_copy {
            first.clone()
        } else {
            hub.clone_to("fresh", "")
        };
        clone.write("kittyclaw.toml", &edited);
        clone.commit("Loosen");
        let found = clone.run("watchdog check --json").exits(2).json();
        assert_eq!(
            column(&found["checks"], "reasons"),
            json!([["missed", "blocked", "failed"], ["unsealed"]])
        );
        assert_eq!(
            (hub.read("../told").lines().count(), hub.has("../muted")),
            (if has_copy { 2 } else { 0 }, false)
        );
        clone
            .run("doctor")
            .exits(2)
            .says("differs from the sealed one");
        clone.write("kittyclaw.toml", CONFIG);
        clone.run("watchdog check").says("resolved incident");
    }
}

#[test]
fn only_a_signed_freeze_excuses_a_slot() {
    for (key, code) in [("", 2), (OWNER, 0)] {
        let (_, first) = blocked();
        first.ok(&format!("receipt write {OWNER}"));
        first.ok(&format!("freeze --for 1d {key}"));
        first
            .at("2026-08-30T20:00:00Z")
            .run("watchdog check")
            .exits(code);
    }
}

#[test]
fn a_forged_record_counts_for_nothing_and_is_named() {
    let (_, first) = blocked();
    first.ok(&format!("watchdog pause site --for 1s {OWNER}"));
    let signed = first.records().pop().unwrap();
    let with = |changes: Value| {
        let mut record = signed.clone();
        record
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        record
    };
    append(&first, with(json!({ "until": "2027-01-01T00:00:00.000Z" })));
    append(&first, with(json!({ "seq": 90 })));
    append(
        &first,
        with(
            json!({ "signature": format!("{}\n", signed["signature"].as_str().unwrap().trim_end().replace('\n', "\r\n")) }),
        ),
    );
    first.forge([
        json!({ "kind": "retry", "channel": "site", "event": "reset" }),
        json!({ "kind": "receipt", "channel": "site", "run": "f", "status": "success", "claim": "0", "attempt": 1 }),
        json!({ "kind": "voided", "receipt": first.records_of("receipt")[0]["id"] }),
        json!({ "kind": "seal", "event": "unsealed", "v": 2 }),
    ]);
    first.run("run").exits(75).says("blocked");
    first.run("receipt consume f").exits(2).says("no_receipt");
    first
        .at("2026-08-30T13:00:00Z")
        .run("watchdog check")
        .exits(2);
    assert_eq!(
        column(
            &first.run("journal verify --json").exits(2).json()["problems"],
            "kind"
        ),
        json!(vec!["unauthorized"; 7])
    );
    first.run("journal repair --key ../agent").exits(2);
    first.ok(&format!("journal repair {OWNER}"));
    first.ok("journal verify");
    first.run("run").exits(75);
}

#[test]
fn what_a_clone_wrote_without_fetching_the_seal_is_under_it_all_the_same() {
    let hub = Repo::hub(CONFIG);
    let (_, keys) = blocked();
    ["owner", "agent"]
        .iter()
        .for_each(|name| hub.write(&format!("../{name}"), keys.read(&format!("../{name}"))));
    let first = hub.clone_to("first", "");
    let aside = hub.clone_to("aside", "").at("2026-08-30T12:10:00Z");
    (0..2).for_each(|_| drop(first.run("run").exits(1)));
    first.ok(&format!("seal {OWNER}"));
    aside.write("kittyclaw.toml", CONFIG.replace("sync = \"origin\"", ""));
    for way in [
        "watchdog pause site --for 9d",
        "receipt write",
        "seal --key ../agent",
        "journal sync origin",
    ] {
        aside.ok(way);
    }
    for clone in [&first, &aside] {
        clone.write("kittyclaw.toml", CONFIG);
        let clone = clone.at("2026-08-30T12:20:00Z");
        clone.run("watchdog check").exits(2).says("missed");
        clone.run("retry reset --key ../agent").exits(2);
    }
}

#[test]
fn under_a_seal_a_cancelled_attempt_counts() {
    let (_, first) = blocked();
    first.write(
        "kittyclaw.toml",
        CONFIG
            .replace("exit 1", "kill $PPID; sleep 9")
            .replace("max_per_day = 3", "max_per_day = 9"),
    );
    first.ok(&format!("seal {OWNER}"));
    first.ok(&format!("retry reset {OWNER}"));
    assert_eq!([(); 3].map(|()| first.run("run").code), [143, 143, 75]);
}

#[test]
fn a_seal_holds_a_queue_too() {
    let (_, first) = blocked();
    let queue = "[queue.posts]\npath = 'q'\ncommand = ['false']\nmax_failures = 1\n";
    first.write("kittyclaw.toml", format!("{CONFIG}{queue}"));
    first.write("q", r#"{"id":"a","plannedFor":"2026-08-01","text":"a"}"#);
    first.ok(&format!("seal {OWNER}"));
    first.run("queue send").exits(2).says("set aside");
    first.run("queue release a").exits(2).says("sealed");
    first.ok(&format!("queue release a {OWNER}"));
    first.write(
        "kittyclaw.toml",
        first.read("kittyclaw.toml").replace("max_failures = 1", ""),
    );
    first.run("queue send").exits(2).says("unsealed");
}

#[test]
fn doctor_says_which_defences_are_in_place() {
    let (_, first) = blocked();
    first.write("../.ssh/id_ed25519", first.read("../owner"));
    first
        .run("doctor")
        .says("as it was sealed")
        .says("refs/heads/journal")
        .says("has no passphrase");
    Repo::configured(CONFIG).run("doctor").never_says("seal");
}

#[test]
fn no_claim_goes_through_a_ref_that_the_seal_has_left() {
    let (hub, first) = blocked();
    first.ok(&format!("receipt write --run done {OWNER}"));
    let [pulled, stale] = ["pulled", "stale"].map(|name| hub.clone_to(name, ""));
    pulled.ok("receipt list");
    stale.ok("receipt list");
    let moved = format!("sync_ref = 'refs/heads/journal'\n{CONFIG}");
    first.write("kittyclaw.toml", &moved);
    first.ok(&format!("seal {OWNER}"));
    let fresh = hub.clone_to("fresh", "");
    fresh.write("kittyclaw.toml", &moved);
    fresh.ok("receipt consume done");
    first.ok("freeze --for 1d");

    pulled.write("kittyclaw.toml", &moved);
    pulled
        .run("run")
        .exits(3)
        .says("a new seal has changed `sync`");
    pulled.run("run").exits(75).says("frozen");
    stale.run("run").exits(75).says("unsealed");
    stale
        .run("receipt consume done")
        .exits(3)
        .says("the config that was sealed");
    assert_eq!(attempts(&hub), 2);
}

#[test]
fn only_a_key_settles_an_attempt_that_left_no_result() {
    let (hub, first) = blocked();
    first.write("kittyclaw.toml", CONFIG.replace("exit 1", "kill -9 $PPID"));
    first.ok(&format!("seal {OWNER}"));
    first.ok(&format!("retry reset {OWNER}"));
    first.run("run --run dead --target fr");
    for flags in ["--status failure", "--status started --target en"] {
        first
            .run(&format!("receipt write --run dead {flags}"))
            .exits(2)
            .says("sealed");
    }
    first.ok("receipt write --run other --status failure");
    let later = first.at("2026-09-02T12:00:00Z");
    later.run("run").exits(75).says("outcome_unknown");
    later.ok(&format!(
        "receipt write --run dead --status failure {OWNER}"
    ));
    later.run("run");
    assert_eq!(attempts(&hub), 4);
}

/// Seals a repository's config with a key that is kept beside it.
pub fn seal_with_new_key(repo: &Repo) {
    repo.write(
        "../key",
        key(1).to_openssh(ssh_key::LineEnding::LF).unwrap(),
    );
    repo.ok("seal --key ../key");
}
