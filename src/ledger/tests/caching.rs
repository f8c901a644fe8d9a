//! Tests that compare the checkpoints and the index with reference implementations.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::drafts::random_draft;
use super::{at, scratch, start};
use crate::error::Result;
use crate::ledger::checkpoint::Checkpoints;
use crate::ledger::journal::{Appender, Cache, Journal, Lineage, LineageId, Storage, line, scan};
use crate::ledger::replay::{self, Fold};
use crate::ledger::{Consistency, Filter, Snapshot, Stored, Transaction};
use crate::model::*;
use crate::sys::disk;
use crate::time::{Instant, Span};

/// Every intact record, once, in fold order.
fn sorted_records(journal: &Journal) -> Vec<(Record, scan::Place)> {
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
    records
}

/// Asserts that each search gives what going through all the records would.
fn assert_searches(snapshot: &Snapshot, journal: &Journal, rng: &mut fastrand::Rng, case: &str) {
    let records: Vec<_> = sorted_records(journal)
        .into_iter()
        .map(|(record, _)| record)
        .collect();
    let Some(some) = rng.choice(&records) else {
        return;
    };
    let expect = |found: Result<Vec<Stored>>, keep: &dyn Fn(&Record) -> bool| {
        let mut found: Vec<_> = found
            .unwrap()
            .iter()
            .map(|stored| stored.record.key())
            .collect();
        found.sort();
        assert_eq!(
            found,
            Vec::from_iter(
                records
                    .iter()
                    .filter(|record| keep(record))
                    .map(Record::key)
            ),
            "{case}"
        );
    };
    let run = RunId::from(format!("r{}", rng.u8(..7)));
    let prefix = &some.id.to_string()[..rng.usize(1..20)];
    expect(snapshot.run(&run), &|record| {
        matches!(&record.body, Body::Receipt(r) | Body::Step(r) if r.run == run)
            && !snapshot.known_state().is_withdrawn(record)
    });
    expect(snapshot.with_id_prefix(prefix), &|record| {
        matches!(record.body, Body::Receipt(_) | Body::Step(_)) && record.id.starts_with(prefix)
    });
    expect(snapshot.incident_records(), &|record| {
        matches!(record.body, Body::Incident(_))
    });
    let remarked = |record: &Record| match &record.body {
        Body::Consumed(remark) | Body::Voided(remark) => Some(remark.receipt),
        _ => None,
    };
    let id = rng
        .choice(Vec::from_iter(records.iter().filter_map(remarked)))
        .unwrap_or(some.id);
    expect(snapshot.remarks_on(id), &|record| {
        remarked(record) == Some(id)
            && !snapshot.known_state().is_void(record)
            && !snapshot.known_state().is_withdrawn(record)
    });

    let filter = Filter {
        channel: rng.bool().then(|| "c1".into()),
        status: rng.bool().then_some(Status::Started),
        dates: *rng.choice(&[Instant::default(), some.at]).unwrap()
            ..=*rng
                .choice(&[Instant::MAX, some.at + Span::hours(9)])
                .unwrap(),
        limit: rng.bool().then(|| rng.usize(..9)),
    };
    let matches = |record: &&Record| {
        record.receipt().is_some_and(|receipt| {
            filter.dates.contains(&record.at)
                && filter
                    .channel
                    .iter()
                    .all(|channel| *channel == receipt.channel)
                && filter.status.is_none_or(|status| {
                    status == receipt.status && !snapshot.known_state().is_void(record)
                })
        })
    };
    let mut expected: Vec<_> = records
        .iter()
        .filter(matches)
        .map(|record| (record.at, record.key()))
        .collect();
    expected.sort();
    expected.drain(
        ..expected
            .len()
            .saturating_sub(filter.limit.unwrap_or(usize::MAX)),
    );
    let mut listed = Vec::new();
    snapshot
        .list(&filter, |Stored { record, .. }| {
            listed.push((record.at, record.key()));
            Ok(ControlFlow::Continue(()))
        })
        .unwrap();
    assert_eq!(listed, expected, "{case}");
}

/// Removes, cuts, garbles or misplaces one of the caches in `folder`.
fn spoil(folder: &Path, rng: &mut fastrand::Rng) {
    let mut files: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    let Some((file, another)) = rng.choice(&files).zip(rng.choice(&files)) else {
        return;
    };
    let mut bytes = fs::read(file).unwrap();
    let at = rng.usize(..bytes.len());
    match rng.u8(..5) {
        0 => return fs::remove_file(file).unwrap(),
        1 => bytes.truncate(at + 1),
        2 => bytes = fs::read(another).unwrap(),
        _ => bytes[at] ^= 1 << rng.u8(..8),
    }
    fs::write(file, bytes).unwrap();
}

/// The reference fold: sorts every record, and folds them in that order.
fn by_definition(journal: &Journal, now: Instant) -> crate::ledger::state::State {
    let records = sorted_records(journal);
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
        .for_each(|(record, place)| fold.push(record, *place, 0, now));
    fold.state
}

#[test]
fn the_checkpoints_and_the_index_change_no_answer_whatever_state_they_are_in() {
    let mut resumed = 0;
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (_ours, journal) = scratch();
        let (_theirs, other) = scratch();
        let [checkpoint, note] =
            [Cache::checkpoint(), Cache::lineage()].map(|cache| journal.beside(&cache));
        let mut ids = Vec::new();
        let mut old_checkpoint = Vec::new();
        let mut old_note = Vec::new();
        for step in 0..60 {
            let skew = Span::minutes(if rng.u8(..12) == 0 { rng.u32(..900) } else { 0 });
            let now = start() + Span::hours(step) + skew;

            let drafts: Vec<_> = (0..rng.usize(1..5))
                .map(|_| random_draft(&mut rng, now, &ids[ids.len().saturating_sub(12)..]))
                .collect();
            let add_all = |transaction: &mut Transaction| {
                drafts
                    .iter()
                    .map(|(body, at)| Ok(transaction.add_dated(body.clone(), *at)?.record.id))
                    .collect::<Result<Vec<_>, _>>()
            };
            let writer = if rng.u8(..5) == 0 { &other } else { &journal };
            ids.extend(
                at(writer, now)
                    .transact(Consistency::Local, add_all)
                    .unwrap(),
            );
            let [ours, theirs] = [&journal, &other]
                .map(|journal| fs::read_to_string(&journal.path).unwrap_or_default());
            match rng.u8(..16) {
                // A sync, which brings records that sort early; and once in a while a repeated one.
                0..4 => {
                    let new: String = theirs
                        .split_inclusive('\n')
                        .filter(|line| !ours.contains(line) || rng.u8(..80) == 0)
                        .collect();
                    Appender::lock(&journal)
                        .and_then(|mut appender| appender.append(new.as_bytes(), None))
                        .unwrap();
                    fs::write(&other.path, ours + &new).ok();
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
                9..12 => spoil(&journal.path.with_added_extension("index"), &mut rng),
                12 => spoil(&journal.path.with_added_extension("checkpoints"), &mut rng),
                13 if seed % 4 == 1 => old_note = fs::read(&note).unwrap_or_default(),
                14 if seed % 4 == 1 => _ = fs::write(&note, &old_note),
                _ => {}
            }
            let Some((file, len)) = journal.open().unwrap() else {
                continue;
            };
            let checkpoints = Checkpoints {
                renames: &Default::default(),
                storage: &journal,
                file: &*file,
                lineage: Lineage::of(&journal, &*file).unwrap().id,
                len,
                now,
            };
            resumed += usize::from(checkpoints.load(&Cache::checkpoint()).is_some());
            let mut snapshot = at(&journal, now).read(Consistency::Local).unwrap();
            assert_searches(
                &snapshot,
                &journal,
                &mut rng,
                &format!("seed {seed}, step {step}"),
            );
            let fold = snapshot.fold.clone();
            snapshot.recheck().unwrap();
            assert_eq!(snapshot.damage(), None, "seed {seed}, step {step}");
            assert_eq!(
                fold,
                replay::replay(&*file, len, &Fold::default(), &[], now)
                    .unwrap()
                    .unwrap()
                    .fold,
                "seed {seed}, step {step}"
            );
            assert_eq!(
                fold.state,
                by_definition(&journal, now),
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
fn the_caches_follow_a_journal_that_is_damaged_mended_reordered_or_cut() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (_dir, journal) = scratch();
    let drafts: Vec<_> = (0..120)
        .map(|_| random_draft(&mut rng, start(), &[]))
        .collect();
    let add_all = |transaction: &mut Transaction| {
        drafts
            .iter()
            .try_for_each(|(body, at)| transaction.add_dated(body.clone(), *at).map(drop))
    };
    at(&journal, start())
        .transact(Consistency::Local, add_all)
        .unwrap();
    let whole = fs::read_to_string(&journal.path).unwrap();
    let mut indexed = 0;
    for round in 0..150 {
        let mut lines: Vec<_> = whole.split_inclusive('\n').map(String::from).collect();
        let one = rng.usize(1..lines.len());
        match rng.u8(..7) {
            0 => lines[one] = lines[one].replace("seq", "qes"),
            1 => lines.swap(one - 1, one),
            2 => lines.truncate(one),
            3 => _ = lines.remove(one),
            4 => rng.shuffle(&mut lines[..one]),
            5 => {
                lines[one - 1] = lines[one - 1].replace("}\n", "##");
                lines[one].replace_range(..9, "#########");
            }
            _ => {}
        }
        fs::write(&journal.path, lines.concat()).unwrap();
        let is_silent = rng.bool();
        if is_silent {
            Lineage::overlook_change(&journal);
        } else {
            // The kernel's clock may not have ticked since the last round.
            let file = fs::File::open(&journal.path).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(round))
                .unwrap();
        }
        let mut snapshot = at(&journal, start()).read(Consistency::Local).unwrap();
        if is_silent {
            snapshot.recheck().unwrap();
        }
        let (file, len) = journal.open().unwrap().unwrap();
        let afresh = replay::replay(&*file, len, &Fold::default(), &[], start());
        assert_eq!(
            snapshot.fold,
            afresh.unwrap().unwrap().fold,
            "round {round}"
        );
        assert_searches(&snapshot, &journal, &mut rng, &format!("round {round}"));
        let segments =
            fs::read_dir(journal.path.with_added_extension("index")).map_or(0, Iterator::count);
        indexed += usize::from(segments > 3);
    }
    assert!(indexed > 75, "only {indexed} rounds left an index");
}

fn add(journal: &Journal, body: Body) -> RecordId {
    let add = |transaction: &mut Transaction| transaction.add(body.clone());
    let stored = at(journal, start()).transact(Consistency::Local, add);
    stored.unwrap().record.id
}

fn add_receipts(journal: &Journal) -> Vec<RecordId> {
    (0..200)
        .map(|_| add(journal, Body::Receipt(Receipt::default())))
        .collect()
}

/// Damages the first line as a failing disk would.
fn rot(journal: &Journal) {
    let text = fs::read_to_string(&journal.path).unwrap();
    fs::write(&journal.path, text.replacen("seq", "qes", 1)).unwrap();
    Lineage::overlook_change(journal);
}

#[test]
fn each_recent_void_resumes_from_an_older_checkpoint() {
    let (_dir, journal) = scratch();
    let ids = add_receipts(&journal);
    let void = |receipt| {
        let by = None;
        let message = None;
        add(
            &journal,
            Body::Voided(Remark {
                receipt,
                by,
                message,
            }),
        );
        at(&journal, start()).read(Consistency::Local).unwrap()
    };
    // These checkpoints are made by a replay that knows of a void at the very end.
    void(ids[190]);
    add(&journal, Body::Receipt(Receipt::default()));
    Lineage::end(&journal);
    at(&journal, start()).read(Consistency::Local).unwrap();

    // Damage the first line: a fold that reports no damage has then not read the start of the file.
    rot(&journal);
    for number in [180, 170] {
        let snapshot = void(ids[number]);
        assert!(
            snapshot.known_state().voided.contains(&ids[number])
                && snapshot.known_state().voided.contains(&ids[190])
        );
        assert_eq!(snapshot.damage(), None, "{number}");
    }
}

#[test]
fn a_search_that_meets_silent_damage_has_the_next_fold_read_everything() {
    let (_dir, journal) = scratch();
    let ids = add_receipts(&journal);
    rot(&journal);
    let read = || at(&journal, start()).read(Consistency::Local).unwrap();
    let snapshot = read();
    assert!(!snapshot.is_damaged());
    let found = snapshot.with_id_prefix(&ids[0].to_string()).unwrap();
    assert!(found.is_empty() && snapshot.is_damaged());
    assert_eq!(read().damage().map(|damage| damage.first_line), Some(1));
}

fn lineage(journal: &Journal) -> LineageId {
    let (file, _) = journal.open().unwrap().unwrap();
    Lineage::of(journal, &*file).unwrap().id
}

#[test]
fn a_lineage_lasts_through_appends_until_someone_else_writes() {
    let (_dir, journal) = scratch();
    add(&journal, Body::Receipt(Receipt::default()));
    let first = lineage(&journal);
    add(&journal, Body::Receipt(Receipt::default()));
    assert_eq!(lineage(&journal), first);

    let file = journal.sharing.open(&journal.path).unwrap();
    disk::write(&file, br#"{"id":"torn"#).unwrap();
    let second = lineage(&journal);
    assert_ne!(second, first);
    // The append truncates the unfinished line.
    add(&journal, Body::Receipt(Receipt::default()));
    assert_eq!(lineage(&journal), second);
}

#[test]
fn a_reader_that_races_a_writer_keeps_the_lineage() {
    let (_dir, journal) = scratch();
    add(&journal, Body::Receipt(Receipt::default()));
    let first = lineage(&journal);
    std::thread::scope(|scope| {
        let writer = scope
            .spawn(|| (0..20).for_each(|_| _ = add(&journal, Body::Receipt(Receipt::default()))));
        while !writer.is_finished() {
            assert_eq!(lineage(&journal), first);
        }
    });
}
