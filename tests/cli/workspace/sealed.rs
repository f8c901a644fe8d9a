//! What a seal covers, and what still works under it.

use ssh_key::LineEnding;

use crate::support::queue::{CONFIG, STOCK, alternating};
use crate::support::{BINARY, JOURNAL, Repo};
use crate::workspace::seal::key;

const OWNER: &str = "--key ../owner";
const POSTING: &str = "command = ['true']\n[channel.posts]\nmax_age = '2d'\ncommand = ['true']\n";

pub fn sealed(config: &str) -> Repo {
    let repo = Repo::stocked(&alternating("2026-09-06T08", 6));
    repo.write("kittyclaw.toml", config);
    repo.write("../owner", key(1).to_openssh(LineEnding::LF).unwrap());
    repo.ok(&format!("seal {OWNER}"));
    repo
}

#[test]
fn a_post_is_recorded_though_a_channel_of_its_name_has_a_command() {
    let repo = sealed(&format!("{CONFIG}{POSTING}"));
    let stock = repo.read(STOCK);
    // Without a key, a post that is recorded by hand is no success of the channel.
    repo.ok("queue done p1").never_says("warning");
    repo.run("watchdog check").exits(2).says("never succeeded");
    let later = repo.at("2026-09-06T23:00:00+09:00");
    later.ok("queue send").never_says("warning");
    later.ok("watchdog check");
    repo.write(STOCK, stock);
    assert_eq!(
        repo.at("2026-09-07T01:00:00+09:00").json("queue next")["id"],
        "p3"
    );
    repo.ok("journal verify");
}

#[test]
fn a_key_signs_whatever_a_command_writes() {
    let repo = sealed(&format!("{CONFIG}{POSTING}"));
    repo.write(
        "old.jsonl",
        "{\"at\":\"2026-08-01T00:00:00Z\",\"status\":\"success\"}\n",
    );
    for command in [
        "queue send",
        "queue done p2",
        "run",
        "receipt import old.jsonl",
        "retry stop",
    ] {
        repo.ok(&format!("{command} {OWNER}"));
    }
    assert!(
        repo.records()
            .iter()
            .all(|record| record["signature"].is_string())
    );
}

#[test]
fn every_setting_is_covered_but_the_exempt_ones() {
    let base = format!("sync = false\n{CONFIG}");
    let repo = sealed(&format!("{base}[channel.site]\n"));
    repo.write("sent.txt", "");
    let is_breach = |config: String| {
        repo.write("kittyclaw.toml", config);
        let ran = repo.run("watchdog check --dry-run");
        assert_ne!(ran.code, 3, "{}", ran.all());
        ran.all().contains("differs from the sealed")
    };
    for setting in [
        "order = 'file'",
        "undated = 'now'",
        "expire_after = '1h'",
        "warn_expired = false",
        "min_runway = '1d'",
        "timely_max_age = '9d'",
        "alternation = false",
        "fields.planned_for = 'x'",
        "fields.expires = 'x'",
        "posted.done = true",
        "pending.state = 'new'",
        "sent.path = 'sent.txt'",
        "max_length = 9",
        "count = 'x'",
        "placeholders = []",
        "similarity = false",
        "recent = '1h'",
        "delay = '9d'",
    ] {
        assert!(
            is_breach(format!("{base}{setting}\n[channel.site]\n")),
            "{setting}"
        );
        repo.run("queue next").exits(2).says("unsealed");
        repo.run("queue lag").exits(2);
    }
    assert!(is_breach(format!("{base}[channel.site]\nkeep_logs = 0\n")));
    assert!(is_breach(format!("{CONFIG}[channel.site]\n")));
    assert!(!is_breach(format!(
        "name = 'x'\n{base}new_row.by = 'bot'\nalternation = true\n[channel.site]\n"
    )));
}

#[test]
fn a_late_queue_stays_late_under_a_config_that_has_left_the_seal() {
    let repo = sealed(CONFIG).at("2026-09-12T12:00:00Z");
    repo.write(
        "kittyclaw.toml",
        format!("{CONFIG}expire_after = '1h'\nwarn_expired = false\n"),
    );
    let checks = &repo.json("watchdog check")["checks"];
    assert_eq!(
        (&checks[0]["reasons"][0], &checks[1]["reasons"][0]),
        (&"lag".into(), &"unsealed".into())
    );
}

#[test]
fn neither_a_new_subject_nor_a_new_target_lifts_the_cap() {
    for flags in ["--version 1 --subject t", "--target t"] {
        let repo = sealed(
            "[channel.site]\ncommand = ['false']\nretry = { max_runs = 2, backoff = '0s' }\n",
        );
        let codes = [1, 2, 3].map(|n| repo.run(&format!("run {flags}{n}")).code);
        assert_eq!(codes, [1, 1, 75]);
        repo.run("watchdog check")
            .exits(2)
            .says("blocked after 2 attempts");
        repo.ok(&format!("retry reset {OWNER}"));
        repo.run(&format!("run {flags}4")).exits(1);
    }
}

#[test]
fn a_signer_whose_line_has_a_limit_is_refused_by_its_name() {
    let repo = sealed("[channel.site]\n");
    let spare = key(2).public_key().to_openssh().unwrap();
    let trust = |options: &str| {
        repo.write(
            "signers",
            format!("# Keys\nops@example.com {options} {spare}\n"),
        );
        repo.run(&format!("seal {OWNER} --trust signers"))
    };
    for (options, name) in [
        ("valid-before=\"20200101\"", "valid-before"),
        (
            "namespaces=\"kittyclaw\",Valid-After=\"20990101\"",
            "valid-after",
        ),
        ("namespaces=\"git,file\"", "namespaces"),
        ("namespaces=\"*,!kitty*\"", "namespaces"),
        ("cert-authority", "cert-authority"),
    ] {
        trust(options)
            .exits(3)
            .says(&format!("signers:2: `{name}`"));
    }
    trust("namespaces=\"git,kitty*\"").exits(0);
}

#[test]
fn a_partial_seal_holds_over_what_it_covered_and_lets_work_through() {
    let config = include_str!("../../fixtures/partial-seal.toml");
    let clone = Repo::hub(config).clone_to("clone", "");
    clone.write(JOURNAL, include_str!("../../fixtures/partial-seal.jsonl"));
    clone.ok("run");
    clone.run("retry reset").exits(2).says("sealed");
    clone
        .run("doctor")
        .says("as it was sealed")
        .says("would cover more");
    clone.write("kittyclaw.toml", config.replace("\"30h\"", "\"99h\""));
    clone.run("run").exits(75).says("[queue.posts]");
}

#[test]
fn a_first_seal_sorts_after_the_records_that_reached_the_remote_before_it() {
    let hub = Repo::hub("sync = 'origin'\n[channel.site]\ncommand = ['true']\n");
    let [owner, other] = ["one", "other"].map(|name| hub.clone_to(name, ""));
    owner.write("../owner", key(1).to_openssh(LineEnding::LF).unwrap());
    // Another clone deploys between the seal's fetch and its first push.
    let deploy = format!(
        "env -u GIT_DIR -u GIT_CONFIG_COUNT {BINARY} -C ../other run -q --override frozen --message hotfix"
    );
    owner.script(
        "../receive",
        &format!(
            "mkdir ../raced 2>/dev/null && {deploy} </dev/null >&2\nexec git receive-pack \"$@\""
        ),
    );
    owner.git("config remote.origin.receivepack ../receive");
    owner.ok(&format!("seal {OWNER}"));

    let seal = &owner.records_of("seal")[0];
    let receipts = other.records_of("receipt");
    assert!(seal["seq"].as_u64() > receipts[1]["seq"].as_u64());
}
