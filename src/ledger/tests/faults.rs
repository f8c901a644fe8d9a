//! The journal when it is cut short, garbled, or failed by the disk.

use std::collections::BTreeSet;
use std::fs;

use tempfile::TempDir;

use super::{at, scratch, start};
use crate::error::Result;
use crate::ledger::journal::Journal;
use crate::ledger::{Consistency, Filter, Stored};
use crate::model::{Body, Receipt, Status};
use crate::sys::disk;
use crate::sys::faults::{self, Fault};
use crate::time::Instant;

fn write(journal: &Journal, run: &str) -> Result<Stored> {
    let receipt = Receipt {
        channel: "c".into(),
        run: run.into(),
        status: Status::Success,
        ..Receipt::default()
    };
    at(journal, start()).transact(Consistency::Local, |transaction| {
        transaction.add(Body::Receipt(receipt.clone()))
    })
}

fn runs(journal: &Journal) -> Vec<String> {
    let snapshot = at(journal, start()).read(Consistency::Local).unwrap();
    let mut runs = Vec::new();
    let all = Filter {
        channel: None,
        status: None,
        dates: Instant::default()..=Instant::MAX,
        limit: None,
    };
    snapshot
        .list(&all, |stored| {
            runs.push(stored.record.receipt().unwrap().run.to_string());
            Ok(std::ops::ControlFlow::Continue(()))
        })
        .unwrap();
    runs
}

fn is_sound(journal: &Journal) -> bool {
    journal.verify(|_| None, |_, _| {}).unwrap().ok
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
            journal
                .repair(start(), &Default::default(), &[], |_| Ok(()))
                .unwrap()
                .unwrap();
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

/// Calls `case` with every fault at every storage call, until `case` reports that no fault was reached.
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

            faults::power_cut(crate::sys::path::parent(&journal.path));
            assert!(
                is_sound(&journal) && runs(&journal).starts_with(&acknowledged),
                "{fault:?}"
            );
            write(&journal, "after").unwrap();
            assert!(is_sound(&journal), "{fault:?}");
            assert!(
                fs::read_to_string(journal.beside(&crate::ledger::journal::Note::quarantine()))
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
    let errors: Vec<_> = (0..16)
        .flat_map(Fault::all_at)
        .filter_map(|fault| faults::inject(fault, || write(&scratch().1, "new")).0.err())
        .map(|error| error.message.starts_with("outcome unknown"))
        .collect();
    // The write fails plainly. Then come the syncs of the file and of two folders, and no more errors.
    let (before, syncs) = errors.split_at(errors.len() - 3 * 6);
    assert!(!before.is_empty() && !before.contains(&true));
    assert!(!syncs.contains(&false));
}

#[test]
fn whatever_call_fails_a_repair_loses_neither_a_record_nor_a_bad_line() {
    for_every_fault(|fault| {
        let (_dir, journal, _) = small();
        append_raw(&journal, b"a bad line\n");
        write(&journal, "d").unwrap();
        let (repaired, reached) = faults::inject(fault, || {
            journal.repair(start(), &Default::default(), &[], |_| Ok(()))
        });
        let check = || {
            let both = [
                &journal.path,
                &journal.beside(&crate::ledger::journal::Note::quarantine()),
            ]
            .map(|path| fs::read_to_string(path).unwrap_or_default());
            assert!(both.concat().contains("a bad line"), "{fault:?}");
            assert_eq!(runs(&journal), ["a", "b", "c", "d"], "{fault:?}");
            assert!(repaired.is_err() || is_sound(&journal), "{fault:?}");
        };
        check();
        faults::power_cut(crate::sys::path::parent(&journal.path));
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
        faults::power_cut(crate::sys::path::parent(&path));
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

#[test]
fn arbitrary_bytes_never_panic_and_are_always_repairable() {
    let (_dir, journal, bytes) = small();
    let mut rng = fastrand::Rng::with_seed(4);
    for round in 0..200 {
        let mut garbled = bytes.clone();
        for _ in 0..rng.usize(1..5) {
            let at = rng.usize(..=garbled.len());
            let from = rng.usize(..bytes.len());
            let junk: Vec<_> = match rng.u8(..3) {
                0 => bytes[from..].to_vec(),
                // A run of zeros longer than one of the reader's blocks.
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
        journal
            .repair(start(), &Default::default(), &[], |_| Ok(()))
            .unwrap();
        assert!(
            is_sound(&journal) && runs(&journal).len() == intact,
            "round {round}"
        );
    }
}
