//! What users have stored keeps its bytes and its digests. The fixtures are what released versions read and write, so
//! a failure here calls for a change to the code, never to a fixture.

use kittyclaw::config::Config;
use kittyclaw::ledger::journal::line::{self, Draft, Writer};
use kittyclaw::ledger::policy::sealed_rules;
use kittyclaw::model::{Body, Cause, Matching, Override, Receipt, Rollback, SealedRules, Status};

/// The stored line of the receipt of this run.
fn stored(run: &str) -> &'static str {
    include_str!("../../fixtures/receipts.jsonl")
        .lines()
        .find(|line| line.contains(&format!(r#""run":"{run}""#)))
        .unwrap()
}

fn read(run: &str) -> Receipt {
    match line::decode(stored(run).as_bytes()).unwrap().body {
        Body::Receipt(receipt) => receipt,
        other => panic!("not a receipt: {other:?}"),
    }
}

/// Asserts that `receipt`, written at the same place in the chain, is the stored line of its run.
fn assert_written_as_stored(receipt: Receipt) {
    let expected = stored(&receipt.run);
    let record = line::decode(expected.as_bytes()).unwrap();
    let draft = Draft {
        seq: record.seq,
        prev: record.prev,
        at: record.at,
        recorded_at: None,
        body: &Body::Receipt(receipt),
    };
    let (_, written) = line::encode(&draft, &Writer::default()).unwrap();
    assert_eq!(written, expected);
}

fn assert_sealed_as(config: &str, stored: &str) {
    let config = Config::parse(config.as_bytes(), "kittyclaw.toml").unwrap();
    let stored: SealedRules = serde_json::from_str(stored).unwrap();
    assert_eq!(sealed_rules(&config, stored.salt.clone()), stored);
}

#[test]
fn a_receipt_with_no_optional_field_keeps_its_bytes() {
    assert_written_as_stored(read("bare"));
    assert_written_as_stored(Receipt {
        channel: "site".into(),
        run: "bare".into(),
        status: Status::Success,
        ..Receipt::default()
    });
}

#[test]
fn a_receipt_with_every_field_keeps_its_bytes() {
    let receipt = read("full");
    assert_eq!(receipt.work.rollback, Some(Rollback::Chosen));
    assert_eq!(
        receipt.work.overrides,
        [Override::Frozen, Override::RolledBack]
    );
    assert_eq!(receipt.origin.commit, Some("a".repeat(40)));
    assert_eq!(receipt.timing.duration_ms, Some(1500));
    assert_eq!(receipt.observed.cause, Some(Cause::ProbeFailed));
    assert_eq!(receipt.notes.message.as_deref(), Some("café \"x\""));
    assert_written_as_stored(receipt);
}

#[test]
fn the_meta_keys_of_format_1_name_the_job_and_the_post() {
    let work = read("first").work;
    assert_eq!(work.job.as_deref(), Some("digest"));
    let post = work.post.unwrap();
    assert_eq!(post.id, "p1");
    assert_eq!(post.label.unwrap().to_string(), "2026-08-29T01:00:00.000Z");
    assert_eq!(post.matching, Matching::Text);

    let undated = read("undated").work.post.unwrap();
    assert_eq!(undated.label, None);
    assert_eq!(undated.matching, Matching::Label);
}

#[test]
fn a_users_own_meta_keys_are_only_notes() {
    let receipt = read("note");
    assert_eq!(receipt.work.job, None);
    assert_eq!(receipt.work.post, None);
    assert_written_as_stored(receipt);
}

#[test]
fn a_seal_on_every_setting_keeps_its_digests() {
    assert_sealed_as(
        include_str!("../../fixtures/every-setting.toml"),
        include_str!("../../fixtures/every-setting.json"),
    );
}

#[test]
fn a_seal_on_the_defaults_keeps_its_digests() {
    assert_sealed_as(
        include_str!("../../fixtures/fewest-settings.toml"),
        include_str!("../../fixtures/fewest-settings.json"),
    );
}
