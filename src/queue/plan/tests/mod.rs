//! Seeded property tests of the planner.

use fastrand::Rng;

use super::*;
use crate::config::{Config, Queue};
use crate::model::PostKey;
use crate::queue::posting::{self, Referent};
use crate::queue::{Label, Post, Sent};
use crate::time::{Instant, Span};

fn now() -> Instant {
    Instant::from_unix(1_788_655_320)
}

fn queue(settings: &str) -> Queue {
    let config = format!(
        "[queue.q]\ntimezone = \"Asia/Tokyo\"\nslots = [\"23:00\", \"03:00\", \"08:30\"]\n{settings}"
    );
    Config::parse(config.as_bytes(), "test")
        .unwrap()
        .queues
        .remove("q")
        .unwrap()
}

fn at<'a>(queue: &'a Queue, document: &'a Document) -> Planner<'a> {
    Planner(Situation {
        queue,
        document,
        sent: &[],
        now: now(),
    })
}

fn words(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    (0..24).map(|_| rng.lowercase()).collect()
}

/// `odd` is the chance in sixteen of each oddity: a draft, a twin, an embargo, a repost.
fn random_rows(rng: &mut Rng, count: usize, odd: u8) -> Vec<String> {
    let row = |number: usize| {
        let time = |rng: &mut Rng| {
            (now() + Span::minutes(rng.u32(..400) * 30) - Span::days(4)).to_string()
        };
        let text = match (rng.u8(..16) < odd, rng.bool()) {
            (true, true) => format!("TODO {}", words(number as u64)),
            (true, false) => words(rng.u64(..3)),
            (false, _) => words(number as u64),
        };
        let mut row = format!(
            r#"{{"id":"p{number}","plannedFor":"{}","text":"{text}""#,
            time(rng)
        );
        row.extend(rng.bool().then_some(r#","media":["a.png"]"#));
        row.extend((rng.u8(..16) < odd).then(|| format!(r#","notBefore":"{}""#, time(rng))));
        row.extend((rng.u8(..16) < odd).then_some(r#","repost":true"#));
        row.extend((rng.u8(..6) == 0).then(|| {
            format!(
                r#","sourcePublishedAt":"{}""#,
                now() - Span::hours(rng.u32(..9))
            )
        }));
        row + "}"
    };
    (0..count).map(row).collect()
}

fn parse(text: &str, queue: &Queue) -> Document {
    Document::parse(text.as_bytes(), queue).unwrap()
}

#[test]
fn the_projection_is_what_next_and_done_do_slot_by_slot() {
    let queues = [
        queue("recent = \"2d\""),
        queue("recent = \"2d\"\nposted = { sent = [true] }\nmark = { sent = true }"),
    ];
    for seed in 0..300 {
        let (mut rng, queue) = (Rng::with_seed(seed), &queues[seed as usize % 2]);
        let mut document = parse(
            &(random_rows(&mut rng, seed as usize % 14, 4).join("\n") + "\nbroken"),
            queue,
        );
        let mut sent = vec![Sent::posted(
            PostKey::default(),
            words(0),
            now() - Span::days(1),
        )];
        let projection = Situation {
            sent: &sent,
            ..*at(queue, &document)
        }
        .project()
        .entries;
        let expected: Vec<_> = projection
            .iter()
            .filter_map(|entry| Some((entry.row.id().to_owned(), entry.at?.0)))
            .collect();
        let mut posted = Vec::new();
        for slot in queue.slots.as_ref().unwrap().coming(now()).take(90) {
            let situation = Situation {
                queue,
                document: &document,
                sent: &sent,
                now: slot,
            };
            let Some((_, offered)) = situation.next() else {
                continue;
            };
            let Referent::Unrecorded(post) = posting::referent(&situation, &offered.id, None)
            else {
                panic!("seed {seed}: done does not know the row")
            };
            posted.push((post.key.id.clone(), slot));
            sent.push(post);
            document = posting::without_sent(&Situation {
                queue,
                document: &document,
                sent: &sent,
                now: slot,
            })
            .unwrap()
            .unwrap();
        }
        assert_eq!(posted, expected, "seed {seed}");
    }
}

fn by_id(document: &Document) -> Vec<&Post> {
    let mut posts: Vec<_> = document.posts().map(|(_, post)| post).collect();
    posts.sort_by_key(|post| &post.id);
    posts
}

#[test]
fn realign_keeps_every_row_and_embargo_and_changes_nothing_the_second_time() {
    let queue = &queue("timely_max_age = \"100d\"");
    let mut realigned = 0;
    for seed in 0..1500 {
        let before = parse(
            &random_rows(&mut Rng::with_seed(seed), seed as usize % 12, 2).join("\n"),
            queue,
        );
        let after = match at(queue, &before).realign() {
            Ok(plan) => plan.document,
            Err(error) => {
                assert_eq!(
                    error.refusal,
                    Some(crate::error::Refusal::Alternation),
                    "seed {seed}"
                );
                assert!(
                    before.posts().any(|(_, post)| post.embargo > Some(now())),
                    "seed {seed}"
                );
                continue;
            }
        };
        assert_eq!(before.rows.len(), after.rows.len());
        for (old, new) in by_id(&before).into_iter().zip(by_id(&after)) {
            assert_eq!(
                (&old.id, &old.text, old.has_media),
                (&new.id, &new.text, new.has_media),
                "seed {seed}"
            );
            assert!(
                if old.embargo > Some(now()) {
                    new.label == old.label
                } else {
                    new.label > Some(Label(now()))
                },
                "seed {seed}"
            );
        }
        assert!(
            after.posts().is_sorted_by_key(|(_, post)| post.due()),
            "seed {seed}"
        );
        assert_eq!(
            at(queue, &after).realign().unwrap().document.text,
            after.text,
            "seed {seed}"
        );
        realigned += 1;
    }
    assert!(realigned > 1200);
}

fn some_order_alternates(rest: &[bool], follows_text: bool) -> bool {
    let works = |first: usize| {
        (rest[first] || !follows_text)
            && some_order_alternates(&[&rest[..first], &rest[first + 1..]].concat(), !rest[first])
    };
    rest.is_empty() || (0..rest.len()).any(works)
}

#[test]
fn realign_alternates_whenever_a_brute_force_search_can() {
    let queue = &queue("timely_max_age = \"100d\"");
    let mut outcomes = [0, 0];
    for seed in 0..1500 {
        let before = parse(
            &random_rows(&mut Rng::with_seed(seed), seed as usize % 9, 0).join("\n"),
            queue,
        );
        let possible = some_order_alternates(
            &Vec::from_iter(before.posts().map(|(_, post)| post.has_media)),
            false,
        );
        let after = at(queue, &before).realign().unwrap().document;
        assert_eq!(
            rules::faults(*at(queue, &after)).is_empty(),
            possible,
            "seed {seed}"
        );
        assert!(
            at(queue, &after)
                .project()
                .entries
                .iter()
                .all(|entry| entry.drift() == Some(Span::ZERO)),
            "seed {seed}"
        );
        outcomes[usize::from(possible)] += 1;
    }
    assert!(outcomes.iter().all(|count| *count > 200));
}

/// A row as a careless program might write it, with `LABEL` where its label goes.
fn awkward_row(rng: &mut Rng, number: u64, line_end: &str) -> String {
    let mut members = vec![
        format!(r#""id":"p{number}""#),
        r#""planned\u0046or" : "LABEL""#.into(),
        format!(r#""text":"{} \u00e9\/\ud83d\ude00 é""#, words(number)),
        r#""price":1.10"#.into(),
        r#""big":123456789012345678901234567890e-0"#.into(),
        r#""nested":{"plannedFor":"leave me", "z":[ ], "a":-0.0}"#.into(),
    ];
    members.extend(
        number
            .is_multiple_of(2)
            .then(|| r#""image":"a\\b.png""#.into()),
    );
    rng.shuffle(&mut members);
    format!(
        "{{{}}}",
        members.join(rng.choice([",", " ,\t", &format!(",{line_end}")]).unwrap())
    )
}

#[test]
fn every_byte_outside_the_changed_values_survives() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (is_array, end) = (rng.bool(), rng.choice(["\n", "\r\n"]).unwrap());
        let queue = &queue(if is_array {
            "path = \"q.json\"\nrows = \"posts\""
        } else {
            ""
        });
        let rows: Vec<_> = (0..rng.u64(2..7))
            .map(|number| awkward_row(&mut rng, number, if is_array { end } else { " " }))
            .collect();
        let (bom, last_end, utf16) = (rng.bool(), rng.bool(), rng.u8(..4) == 0);
        let file = |rows: &[String], from: Instant| {
            let labels = queue
                .slots
                .as_ref()
                .unwrap()
                .coming(from)
                .map(|slot| slot.in_zone(queue.zone).rfc3339());
            let rows: Vec<_> = rows
                .iter()
                .zip(labels)
                .map(|(row, label)| row.replace("LABEL", &label))
                .collect();
            let body = match is_array {
                true => {
                    format!(
                        "{{\"v\":1.0,{end} \"posts\" :[{end}\t{} ],\"z\":[]}}",
                        rows.join(&format!(" ,{end}\t"))
                    )
                }
                false => format!("{end}  {}", rows.join(&format!(" {end}"))),
            };
            let text = [
                if bom || utf16 { "\u{feff}" } else { "" },
                &body,
                if last_end { end } else { "" },
            ]
            .concat();
            if utf16 {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            } else {
                text.into_bytes()
            }
        };
        let realigned = at(
            queue,
            &Document::parse(&file(&rows, now() - Span::days(3)), queue).unwrap(),
        )
        .realign()
        .unwrap()
        .document;
        assert_eq!(realigned.bytes(), file(&rows, now()), "seed {seed}");

        let news = News {
            text: "News \"now\"",
            published: now(),
            url: Some("u"),
            media: Some(Media::Replace(&["1".into(), "2".into()])),
        };
        let swapped = at(queue, &realigned).swap("p1", &news, "").unwrap();
        let DisplacedLog::WriteFirst(ledger) = &swapped.ledger else {
            panic!("the ledger comes first")
        };
        assert_eq!(
            at(queue, &swapped.document)
                .restore("p1", ledger, "")
                .unwrap()
                .document
                .bytes(),
            realigned.bytes(),
            "seed {seed}"
        );

        let added = at(queue, &realigned)
            .add(&NewRows::One {
                text: "new",
                media: &["a".into()],
            })
            .unwrap()
            .document;
        let dropped = at(queue, &added)
            .drop_row(&format!("@{}", rows.len() + 1))
            .unwrap()
            .document;
        assert_eq!(
            dropped.text.trim_end(),
            realigned.text.trim_end(),
            "seed {seed}"
        );
    }
}

#[test]
fn arbitrary_bytes_never_panic_a_reader_or_a_writer() {
    let queues = [
        queue(""),
        queue("path = \"q.json\"\nmark = { a.b = 1 }\nposted = { a.b = 1 }"),
    ];
    let mut rng = Rng::with_seed(5);
    let mut readable = 0;
    for round in 0..4000 {
        let (queue, rows) = (&queues[round % 2], random_rows(&mut rng, 3, 4));
        let mut bytes = if round % 2 == 1 {
            format!("[{}]", rows.join(","))
        } else {
            rows.join("\n")
        }
        .into_bytes();
        for _ in 0..rng.usize(..4) {
            let (at, any) = (rng.usize(..bytes.len()), rng.u8(..));
            bytes.splice(
                at..at + rng.usize(..2),
                [*rng.choice(b"\"\\{}[],:\n\xff\xfe\0").unwrap(), any]
                    .into_iter()
                    .take(rng.usize(..3)),
            );
        }
        let Ok(document) = Document::parse(&bytes, queue) else {
            continue;
        };
        let situation = at(queue, &document);
        assert_eq!(
            situation.project().lag().figures.bad_rows,
            rules::check(*situation)
                .iter()
                .filter(|v| v.rule == Rule::Parse)
                .count()
        );
        if let Ok(plan) = situation.realign() {
            assert_eq!(plan.document.posts().count(), document.rows.len());
        }
        assert_eq!(
            situation
                .drop_row("@1")
                .map_or(0, |plan| plan.document.rows.len() + 1),
            document.rows.len()
        );
        readable += 1;
    }
    assert!(readable > 2000);
}

/// `send` is played as the operation plays it: while the slot has room, the next row gets a receipt.
#[test]
fn the_projection_is_what_repeated_sends_do_under_any_settings() {
    let choices: [&[&str]; 6] = [
        &[
            "",
            "order = ['file']",
            "order = ['-label']",
            "order = ['rank', 'label']",
            "order = ['-rank']",
        ],
        &["", "per_slot = 2", "per_slot = 'all'"],
        &["", "expire_after = '30h'", "expire_after = 'day'"],
        &["", "undated = 'now'", "undated = 'last'"],
        &["", "fields.expires = 'until'"],
        &["", "slots_timezone = 'America/New_York'"],
    ];
    let mut total = 0;
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let queue = &queue(
            &(choices
                .map(|choice| *rng.choice(choice).unwrap())
                .join("\n")
                + "\nrecent = '2d'"),
        );
        let vary = |row: &String| {
            let until = (now() + Span::hours(rng.u32(..200)))
                .in_zone(queue.zone)
                .format(rng.choice(["%F", "%F %R", ""]).unwrap());
            let row = row.replacen(
                '{',
                &format!(r#"{{"rank":{},"until":"{until}","#, rng.u8(8..12)),
                1,
            );
            if rng.u8(..5) == 0 {
                row.replace("plannedFor", "note")
            } else {
                row
            }
        };
        let rows = random_rows(&mut Rng::with_seed(seed), seed as usize % 14, 3);
        let document = &parse(&Vec::from_iter(rows.iter().map(vary)).join("\n"), queue);
        let projected = at(queue, document).project().entries;
        let projected: Vec<_> = projected
            .iter()
            .filter_map(|entry| Some((entry.at?.0, entry.row.id().to_owned())))
            .collect();

        let mut sent = Vec::new();
        for now in queue.slots.as_ref().unwrap().coming(now()).take(90) {
            loop {
                let situation = Situation {
                    queue,
                    document,
                    sent: &sent,
                    now,
                };
                let Some((_, post)) = situation.next().filter(|_| situation.used_slot().is_none())
                else {
                    break;
                };
                sent.push(Sent::posted(situation.key_of(post), post.text.clone(), now));
            }
        }
        total += sent.len();
        assert_eq!(
            Vec::from_iter(sent.into_iter().map(|sent| (sent.at, sent.key.id))),
            projected,
            "seed {seed}"
        );
    }
    assert!(total > 1000);
}
