//! Random records.

use crate::model::*;
use crate::time::{Instant, Span};

/// A random record of any kind. It uses so few names that it often relates to earlier records.
pub fn random_draft(
    rng: &mut fastrand::Rng,
    now: Instant,
    ids: &[RecordId],
) -> (Body, Option<Instant>) {
    let mut name = |prefix: &str, of: u8| format!("{prefix}{}", rng.u8(..of));
    let channel = name("c", 2);
    let run = name("r", 6);
    let subject = name("s", 2);
    let version = name("v", 2);
    let target = name("t", 2);
    let claim = ClaimId::from(name("k", 3));
    let (subject, version) = rng
        .bool()
        .then_some((WorkSubject::from(subject), version))
        .unzip();
    let id = rng.choice(ids).copied().unwrap_or_default();
    let later = Some(now + Span::minutes(rng.u32(..600)));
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
            rollback: rng
                .choice([
                    None,
                    None,
                    None,
                    Some(Rollback::Previous),
                    Some(Rollback::Auto),
                ])
                .unwrap(),
            undoes: Vec::from_iter(rng.bool().then(|| rng.u8(..4).to_string())),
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
            commit: Some(rng.u8(..4).to_string()),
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
        2 if rng.u8(..4) == 0 => Body::Confirmed(crate::model::Confirmation { consumption: id }),
        2 if rng.bool() => Body::Withdrawn(Withdrawal { claims: vec![id] }),
        2 => Body::Step(receipt),
        3 => Body::Repair(Repair {
            missing: vec![id],
            quarantined: 0,
        }),
        4..6 => Body::Pause(Pause {
            subject: Subject::Channel(channel.into()),
            until: if later.is_some() && rng.bool() {
                later
            } else {
                None
            },
            ends: rng.bool().then(|| vec![id]),
        }),
        6..10 => {
            let event = rng
                .choice([
                    RetryEvent::Armed,
                    RetryEvent::Stopped,
                    RetryEvent::Reset,
                    RetryEvent::Blocked,
                    RetryEvent::Refused,
                ])
                .unwrap();
            Body::Retry(Retry {
                channel: channel.into(),
                subject,
                targets: Vec::from_iter(rng.bool().then(|| "t0".into())),
                event,
                seen: rng.bool().then(|| SeenAttempts {
                    stops: rng.u64(..3),
                    starts: rng.u64(..9),
                    open: vec![id],
                }),
                available_at: later,
                message: None,
            })
        }
        10..17 => {
            use IncidentEvent::*;
            let event = rng
                .choice([Opened, Updated, Acknowledged, Resolved])
                .unwrap();
            let level = rng.choice([Level::Warn, Level::Alert]);
            Body::Incident(IncidentChange {
                since: None,
                successes: None,
                details: None,
                incident: None,
                subject: Subject::Channel(channel.into()),
                event,
                level,
                reasons: vec![],
                causes: vec![],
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
                key: None,
                post: Box::default(),
                text: String::new(),
                deadline: now,
                replaces: None,
                target: None,
            };
            let event = rng
                .choice([
                    claimed,
                    SendEvent::Failed {
                        deferred: false,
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
