//! The journal under faults that cannot be arranged from outside the process.

use std::collections::BTreeSet;
use std::fs;

use tempfile::TempDir;

use super::replay::Fold;
use super::*;
use crate::error::Result;
use crate::model::record::*;
use crate::sys::disk;
use crate::sys::faults::{self, Fault};
use crate::time::{Instant, Span};

fn start() -> Instant {
    Instant::from_unix(1_788_000_000)
}

fn scratch() -> (TempDir, Journal) {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("kittyclaw/journal.jsonl");
    (
        dir,
        Journal {
            path,
            sharing: Sharing::default(),
            clock: Clock::Fixed(start()),
        },
    )
}

fn write(journal: &Journal, run: &str) -> Result<Stored> {
    let receipt = Receipt {
        channel: "c".into(),
        run: run.into(),
        status: Status::Success,
        ..Receipt::default()
    };
    journal.lock()?.append_one(Body::Receipt(receipt))
}

fn runs(journal: &Journal) -> Vec<String> {
    let receipts = journal.read().unwrap().of_kind("receipt").unwrap();
    receipts
        .iter()
        .map(|stored| stored.record.receipt().unwrap().run.clone())
        .collect()
}

fn is_sound(journal: &Journal) -> bool {
    journal.verify(|_, _| {}).unwrap().ok
}

/// A journal of runs a, b and c, and its bytes.
fn small() -> (TempDir, Journal, Vec<u8>) {
    let (dir, journal) = scratch();
    ["a", "b", "c"]
        .into_iter()
        .for_each(|run| _ = write(&journal, run).unwrap());
    let bytes = fs::read(&journal.path).unwrap();
    (dir, journal, bytes)
}

#[test]
fn a_cut_at_any_byte_loses_no_whole_record_and_the_chain_goes_on() {
    let (_dir, journal, bytes) = small();
    for cut in 0..=bytes.len() {
        fs::write(&journal.path, &bytes[..cut]).unwrap();
        let whole = bytes
            .iter()
            .take(cut + 1)
            .filter(|byte| **byte == b'\n')
            .count();
        assert!(is_sound(&journal), "cut at {cut}");
        write(&journal, "new").unwrap();
        assert_eq!(
            runs(&journal),
            [&["a", "b", "c"][..whole], &["new"]].concat(),
            "cut at {cut}"
        );
        assert!(is_sound(&journal), "cut at {cut}");
    }
}

#[test]
fn no_flipped_bit_passes_verify_or_hides_another_record() {
    let (_dir, journal, bytes) = small();
    for (at, bit) in (0..bytes.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << bit;
        fs::write(&journal.path, flipped).unwrap();
        let mut intact = vec!["a", "b", "c"];
        if bytes[at] != b'\n' {
            intact.remove(bytes[..at].iter().filter(|byte| **byte == b'\n').count());
        }
        assert!(!is_sound(&journal), "bit {bit} of byte {at}");
        assert_eq!(runs(&journal), intact, "bit {bit} of byte {at}");
        if bytes[at] == b'\n' || (at * 8 + bit) % 37 == 0 {
            write(&journal, "new").unwrap();
            journal.repair().unwrap().unwrap();
            assert!(is_sound(&journal), "bit {bit} of byte {at}");
            assert_eq!(
                runs(&journal).into_iter().collect::<BTreeSet<_>>(),
                intact
                    .into_iter()
                    .chain(["new"])
                    .map(String::from)
                    .collect()
            );
        }
    }
}

/// Calls `case` with every fault at every storage call, until it says that none was reached.
fn for_every_fault(case: impl Fn(Fault) -> bool) {
    let calls = (0..)
        .take_while(|nth| Fault::all_at(*nth).filter(|fault| case(*fault)).count() > 0)
        .count();
    assert!(calls >= 3, "only {calls} calls were intercepted");
}

fn append_raw(journal: &Journal, bytes: &[u8]) {
    let file = journal.sharing.open(&journal.path).unwrap();
    disk::write(&file, bytes)
        .and_then(|()| disk::sync(&file))
        .unwrap();
}

#[test]
fn whatever_call_fails_an_acknowledged_receipt_survives_a_power_cut() {
    for (earlier, tail) in [(0, ""), (2, ""), (2, "{\"id\":\"torn"), (14, "")] {
        for_every_fault(|fault| {
            let (_dir, journal) = scratch();
            let mut acknowledged: Vec<_> = (0..earlier).map(|n| n.to_string()).collect();
            acknowledged
                .iter()
                .for_each(|run| _ = write(&journal, run).unwrap());
            if !tail.is_empty() {
                append_raw(&journal, tail.as_bytes());
            }
            let (written, reached) = faults::inject(fault, || write(&journal, "new"));
            acknowledged.extend(written.is_ok().then(|| "new".into()));
            assert!(
                is_sound(&journal) && runs(&journal).starts_with(&acknowledged),
                "{fault:?}"
            );

            faults::power_cut(disk::parent(&journal.path));
            assert!(
                is_sound(&journal) && runs(&journal).starts_with(&acknowledged),
                "{fault:?}"
            );
            write(&journal, "after").unwrap();
            assert!(is_sound(&journal), "{fault:?}");
            assert!(
                fs::read_to_string(journal.beside("quarantine"))
                    .unwrap_or_default()
                    .contains(tail),
                "{fault:?}"
            );
            reached
        });
    }
}

#[test]
fn a_failed_sync_is_an_unknown_outcome() {
    let errors: Vec<_> = (0..8)
        .flat_map(Fault::all_at)
        .filter_map(|fault| faults::inject(fault, || write(&scratch().1, "new")).0.err())
        .map(|error| error.message.starts_with("outcome unknown"))
        .collect();
    // One write, and the syncs of the file and of two folders.
    assert_eq!(
        errors,
        [[false; 6], [true; 6], [true; 6], [true; 6]].concat()
    );
}

#[test]
fn whatever_call_fails_a_repair_loses_neither_a_record_nor_a_bad_line() {
    for_every_fault(|fault| {
        let (_dir, journal, _) = small();
        append_raw(&journal, b"a bad line\n");
        write(&journal, "d").unwrap();
        let (repaired, reached) = faults::inject(fault, || journal.repair());
        let check = || {
            let both = [&journal.path, &journal.beside("quarantine")]
                .map(|path| fs::read_to_string(path).unwrap_or_default());
            assert!(both.concat().contains("a bad line"), "{fault:?}");
            assert_eq!(runs(&journal), ["a", "b", "c", "d"], "{fault:?}");
            assert!(repaired.is_err() || is_sound(&journal), "{fault:?}");
        };
        check();
        faults::power_cut(disk::parent(&journal.path));
        check();
        reached
    });
}

#[test]
fn whatever_call_fails_a_replaced_file_is_the_old_one_or_the_new() {
    for_every_fault(|fault| {
        let dir = TempDir::new().unwrap();
        let path = dir.path().canonicalize().unwrap().join("stock.jsonl");
        disk::replace(&path, b"old", None).unwrap();
        let (replaced, reached) =
            faults::inject(fault, || disk::replace(&path, b"the new text", None));
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1, "{fault:?}");
        faults::power_cut(disk::parent(&path));
        assert_eq!(
            fs::read_to_string(&path).unwrap(),
            if replaced.is_ok() {
                "the new text"
            } else {
                "old"
            },
            "{fault:?}"
        );
        reached
    });
}

/// A record of any kind, about so few names that it often bears on earlier ones.
fn random_draft(rng: &mut fastrand::Rng, now: Instant, ids: &[Id]) -> Draft {
    let mut name = |prefix: &str, of: u8| format!("{prefix}{}", rng.u8(..of));
    let (channel, run, subject, version, target) = (
        name("c", 2),
        name("r", 6),
        name("s", 2),
        name("v", 2),
        name("t", 2),
    );
    let (subject, version) = rng.bool().then_some((subject, version)).unzip();
    let (id, later) = (
        rng.choice(ids).copied().unwrap_or_default(),
        Some(now + Span::minutes(rng.u32(..600))),
    );
    let receipt = Receipt {
        channel: channel.clone(),
        run,
        status: rng
            .choice([
                Status::Started,
                Status::Started,
                Status::Success,
                Status::Failure,
                Status::Cancelled,
            ])
            .unwrap(),
        attempt: rng.bool().then(|| rng.u32(1..3)),
        targets: Vec::from_iter(rng.bool().then_some(Target {
            name: target,
            url: None,
        })),
        reason: rng
            .choice([None, Some(Cause::ProbeFailed), Some(Cause::ProbesOnly)])
            .unwrap(),
        subject: subject.clone(),
        version,
        ..Receipt::default()
    };
    let remark = Remark {
        receipt: id,
        by: None,
        message: None,
    };
    let body = match rng.u8(..40) {
        0 => Body::Voided(remark),
        1 => Body::Consumed(remark),
        2 => Body::Step(receipt),
        3 => Body::Repair(Repair {
            missing: vec![id],
            quarantined: 0,
        }),
        4..6 => Body::Pause(Pause {
            subject: channel,
            until: later.filter(|_| rng.bool()),
        }),
        6..10 => {
            let event = rng
                .choice([
                    RetryEvent::Armed,
                    RetryEvent::Stopped,
                    RetryEvent::Reset,
                    RetryEvent::Blocked,
                ])
                .unwrap();
            Body::Retry(Retry {
                channel,
                subject,
                event,
                available_at: later,
                message: None,
            })
        }
        10..17 => {
            use IncidentEvent::*;
            let (event, level) = (
                rng.choice([Opened, Updated, Acknowledged, Resolved])
                    .unwrap(),
                rng.choice([Level::Warn, Level::Alert]),
            );
            Body::Incident(IncidentChange {
                subject: channel,
                event,
                level,
                reasons: vec![],
                message: None,
                notifiers: vec!["n".into()],
            })
        }
        17..22 => {
            let event = rng
                .choice([
                    NoticeEvent::Attempted,
                    NoticeEvent::Delivered,
                    NoticeEvent::Abandoned,
                ])
                .unwrap();
            Body::Notice(NoticeChange {
                notifier: "n".into(),
                notice: id.to_string(),
                event,
                ticket: Some(id.short()),
                available_at: None,
            })
        }
        _ => Body::Receipt(receipt),
    };
    Draft {
        body,
        at: (rng.u8(..8) == 0).then(|| now - Span::hours(rng.u32(..400))),
    }
}

/// The definition: sort every record, and fold them in that order.
fn by_definition(journal: &Journal) -> crate::state::State {
    let bytes = fs::read(&journal.path).unwrap();
    let mut offset = 0;
    let placed = |line: &[u8]| {
        let place = scan::Place {
            offset,
            len: line.len() as u32,
        };
        offset = place.end() + 1;
        Some((line::decode(line)?, place))
    };
    let mut records: Vec<_> = bytes
        .split(|byte| *byte == b'\n')
        .filter_map(placed)
        .collect();
    records.sort_by_key(|(record, _)| record.key());
    records.dedup_by_key(|(record, _)| record.id);
    let mut fold = Fold::default();
    let voids = records.iter().filter_map(|(record, _)| {
        if let Body::Voided(void) = &record.body {
            Some(void.receipt)
        } else {
            None
        }
    });
    fold.state.voided.extend(voids);
    records
        .iter()
        .for_each(|(record, place)| fold.push(record, *place, 0, journal.clock.now()));
    fold.state
}

#[test]
fn a_checkpoint_gives_the_same_answers_as_a_full_replay_whatever_state_it_is_in() {
    let mut resumed = 0;
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let ((_ours, mut journal), (_theirs, mut other)) = (scratch(), scratch());
        let checkpoint = journal.beside("checkpoint");
        let (mut ids, mut old_checkpoint) = (Vec::new(), Vec::new());
        for step in 0..60 {
            let skew = Span::minutes(if rng.u8(..12) == 0 { rng.u32(..900) } else { 0 });
            let now = start() + Span::hours(step) + skew;
            (journal.clock, other.clock) = (Clock::Fixed(now), Clock::Fixed(now));
            let drafts: Vec<_> = (0..rng.usize(1..5))
                .map(|_| random_draft(&mut rng, now, &ids[ids.len().saturating_sub(12)..]))
                .collect();
            let written = if rng.u8(..5) == 0 { &other } else { &journal }
                .lock()
                .unwrap()
                .append(drafts)
                .unwrap();
            ids.extend(written.iter().map(|stored| stored.record.id));
            let [ours, theirs] = [&journal, &other]
                .map(|journal| fs::read_to_string(&journal.path).unwrap_or_default());
            match rng.u8(..16) {
                // A sync, which brings records that sort early; and once in a while a repeated one.
                0..4 => {
                    let new: String = theirs
                        .split_inclusive('\n')
                        .filter(|line| !ours.contains(line) || rng.u8(..80) == 0)
                        .collect();
                    fs::write(&other.path, ours + &new)
                        .and_then(|()| fs::copy(&other.path, &journal.path))
                        .ok();
                }
                4 => old_checkpoint = fs::read(&checkpoint).unwrap_or_default(),
                5 => _ = fs::write(&checkpoint, &old_checkpoint),
                6 => {
                    let mut bytes = fs::read(&checkpoint).unwrap_or(vec![0]);
                    let at = rng.usize(..bytes.len().max(1));
                    bytes
                        .iter_mut()
                        .skip(at)
                        .take(1)
                        .for_each(|byte| *byte ^= 1);
                    _ = fs::write(&checkpoint, bytes);
                }
                7 if seed % 3 == 0 => {
                    _ = fs::remove_file(&checkpoint).and_then(|()| fs::create_dir(&checkpoint))
                }
                8 => _ = fs::remove_dir(&checkpoint),
                _ => {}
            }
            let Some((file, len)) = journal.open().unwrap() else {
                continue;
            };
            resumed += usize::from(journal.load_checkpoint(&file, len, now).is_some());
            let fold = journal.read().unwrap().fold;
            assert_eq!(
                fold,
                replay::replay(&file, len, &Fold::default(), 0, now)
                    .unwrap()
                    .fold,
                "seed {seed}, step {step}"
            );
            assert_eq!(
                fold.state,
                by_definition(&journal),
                "seed {seed}, step {step}"
            );
        }
    }
    assert!(
        resumed > 200,
        "the checkpoint was used only {resumed} times"
    );
}

#[test]
fn arbitrary_bytes_never_panic_and_are_always_repairable() {
    let (_dir, journal, bytes) = small();
    let mut rng = fastrand::Rng::with_seed(4);
    for round in 0..200 {
        let mut garbled = bytes.clone();
        for _ in 0..rng.usize(1..5) {
            let (at, from) = (rng.usize(..=garbled.len()), rng.usize(..bytes.len()));
            let junk: Vec<_> = match rng.u8(..3) {
                0 => bytes[from..].to_vec(),
                // Longer than a block of the reader's.
                1 if round % 20 == 0 => vec![0; 600_000],
                _ => std::iter::repeat_with(|| rng.u8(..))
                    .take(from % 50)
                    .collect(),
            };
            garbled.splice(at..at, junk);
        }
        fs::write(&journal.path, &garbled).unwrap();
        let present = |line: &&[u8]| memchr::memmem::find(&garbled, line).is_some();
        let intact = bytes
            .trim_ascii_end()
            .split(|byte| *byte == b'\n')
            .filter(present)
            .count();
        assert_eq!(runs(&journal).len(), intact, "round {round}");
        journal.repair().unwrap();
        assert!(
            is_sound(&journal) && runs(&journal).len() == intact,
            "round {round}"
        );
    }
}
