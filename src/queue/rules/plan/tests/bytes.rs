//! Reading and rewriting a file, however awkward its bytes are.

use super::*;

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
        let is_array = rng.bool();
        let end = rng.choice(["\n", "\r\n"]).unwrap();
        let queue = &queue(if is_array {
            "path = \"q.json\"\nrows = \"posts\""
        } else {
            ""
        });
        let rows: Vec<_> = (0..rng.u64(2..7))
            .map(|number| awkward_row(&mut rng, number, if is_array { end } else { " " }))
            .collect();
        let bom = rng.bool();
        let last_end = rng.bool();
        let utf16 = rng.u8(..4) == 0;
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
            let body = if is_array {
                format!(
                    "{{\"v\":1.0,{end} \"posts\" :[{end}\t{} ],\"z\":[]}}",
                    rows.join(&format!(" ,{end}\t"))
                )
            } else {
                format!("{end}  {}", rows.join(&format!(" {end}")))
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
        let DisplacedLog::WriteFirst(displaced_log) = &swapped.displaced_log else {
            panic!("the file of displaced posts comes first")
        };
        assert_eq!(
            at(queue, &swapped.document)
                .restore("p1", displaced_log)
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
        let queue = &queues[round % 2];
        let rows = random_rows(&mut rng, 3, 4);
        let mut bytes = if round % 2 == 1 {
            format!("[{}]", rows.join(","))
        } else {
            rows.join("\n")
        }
        .into_bytes();
        for _ in 0..rng.usize(..4) {
            let at = rng.usize(..bytes.len());
            let any = rng.u8(..);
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
        let state = at(queue, &document);
        assert_eq!(
            state.project().lag().figures.bad_rows,
            rules::check(*state)
                .iter()
                .filter(|v| v.rule == Rule::Parse)
                .count()
        );
        if let Ok(plan) = state.realign() {
            assert_eq!(plan.document.posts().count(), document.rows.len());
        }
        assert_eq!(
            state
                .drop_row("@1")
                .map_or(0, |plan| plan.document.rows.len() + 1),
            document.rows.len()
        );
        readable += 1;
    }
    assert!(readable > 2000);
}
