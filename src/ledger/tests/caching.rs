//! The checkpoint against the definition of the fold.

use std::fs;

use super::{at, scratch, start};
use crate::journal::{Journal, Storage, line, scan};
use crate::ledger::replay::{self, Fold};
use crate::ledger::{Consistency, Transaction, checkpoint};
use crate::model::*;
use crate::time::{Instant, Span};

/// A record of any kind, about so few names that it often bears on earlier ones.
fn random_draft(
    rng: &mut fastrand::Rng,
    now: Instant,
    ids: &[RecordId],
) -> (Body, Option<Instant>) {
    let mut name = |prefix: &str, of: u8| format!("{prefix}{}", rng.u8(..of));
    let (channel, run, subject, version, target) = (
        name("c", 2),
        name("r", 6),
        name("s", 2),
        name("v", 2),
        name("t", 2),
    );
    let claim = ClaimId::from(name("k", 3));
    let (subject, version) = rng
        .bool()
        .then_some((WorkSubject::from(subject), version))
        .unzip();
    let (id, later) = (
        rng.choice(ids).copied().unwrap_or_default(),
        Some(now + Span::minutes(rng.u32(..600))),
    );
    let receipt = Receipt {
        channel: channel.as_str().into(),
        run: run.into(),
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
        work: Work {
            targets: Vec::from_iter(rng.bool().then_some(Target {
                name: target,
                url: None,
            })),
            subject: subject.clone(),
            version,
            ..Work::default()
        },
        observed: Observed {
            cause: rng
                .choice([None, Some(Cause::ProbeFailed), Some(Cause::ProbesOnly)])
                .unwrap(),
            ..Observed::default()
        },
        timing: Timing {
            started_at: rng.bool().then(|| now - Span::minutes(rng.u32(..600))),
            ..Timing::default()
        },
        origin: Origin {
            claim: rng.bool().then(|| claim.clone()),
            ..Origin::default()
        },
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
            subject: Subject::Channel(channel.into()),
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
                channel: channel.into(),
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
                details: None,
                subject: Subject::Channel(channel.into()),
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
                notice: id.to_string().into(),
                event,
                ticket: Some(id.short()),
                available_at: None,
            })
        }
        22 => Body::Sighting(Sighting {
            channel: channel.into(),
        }),
        23..26 => {
            let claimed = SendEvent::Claimed {
                post: PostKey::default(),
                text: String::new(),
                deadline: now,
                replaces: None,
            };
            let event = rng
                .choice([
                    claimed,
                    SendEvent::Failed {
                        message: String::new(),
                    },
                    SendEvent::Released,
                ])
                .unwrap();
            Body::Send(SendChange {
                queue: channel.into(),
                claim,
                event,
            })
        }
        _ => Body::Receipt(receipt),
    };
    (
        body,
        (rng.u8(..8) == 0).then(|| now - Span::hours(rng.u32(..400))),
    )
}

/// The definition: sort every record, and fold them in that order.
fn by_definition(journal: &Journal, now: Instant) -> crate::state::State {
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
        .for_each(|(record, place)| fold.push(record, *place, 0, now));
    fold.state
}

#[test]
fn a_checkpoint_gives_the_same_answers_as_a_full_replay_whatever_state_it_is_in() {
    let mut resumed = 0;
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let ((_ours, journal), (_theirs, other)) = (scratch(), scratch());
        let checkpoint = journal.beside("checkpoint");
        let (mut ids, mut old_checkpoint) = (Vec::new(), Vec::new());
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
            resumed += usize::from(checkpoint::load(&journal, &*file, len, now).is_some());
            let snapshot = at(&journal, now).read(Consistency::Local).unwrap();
            assert_eq!(
                snapshot.all_damage().unwrap(),
                None,
                "seed {seed}, step {step}"
            );
            let fold = snapshot.fold;
            assert_eq!(
                fold,
                replay::replay(&*file, len, &Fold::default(), 0, now)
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
