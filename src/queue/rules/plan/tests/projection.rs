//! Tests that the projection matches what sending really does.

use super::*;
use crate::queue::rules::admission::{self, Allowance};

#[test]
fn the_projection_is_what_next_and_done_do_slot_by_slot() {
    let queues = [
        queue("recent = \"2d\""),
        queue("recent = \"2d\"\nposted = { sent = [true] }\nmark = { sent = true }"),
    ];
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let queue = &queues[seed as usize % 2];
        let mut document = parse(
            &(random_rows(&mut rng, seed as usize % 14, 4).join("\n") + "\nbroken"),
            queue,
        );
        let mut sent = vec![Sent::posted(
            PostKey::default(),
            words(0),
            now() - Span::days(1),
        )];
        let projection = at(queue, &document).with_posts(&sent).project().entries;
        let expected: Vec<_> = projection
            .iter()
            .filter_map(|entry| Some((entry.row.id().to_owned(), entry.at?.0)))
            .collect();
        let mut posted = Vec::new();
        for slot in queue.slots.as_ref().unwrap().coming(now()).take(90) {
            let state = QueueState::of_file(queue, &document, slot).with_posts(&sent);
            let Some((_, offered)) = state.next() else {
                continue;
            };
            let NamedPost::Unrecorded(post) = posting::post_named(&state, &offered.id, None) else {
                panic!("seed {seed}: done does not know the row")
            };
            posted.push((post.key.id.clone(), slot));
            sent.push(*post);
            let state = QueueState::of_file(queue, &document, slot).with_posts(&sent);
            document =
                crate::queue::rules::sending::retire::rows(&state, &state.unsent_and_sent().1)
                    .unwrap();
        }
        assert_eq!(posted, expected, "seed {seed}");
    }
}

/// The test simulates `queue send`: while the slot has room, the next row gets a receipt.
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
                .map(|selector| *rng.choice(selector).unwrap())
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
                let state = QueueState::of_file(queue, document, now).with_posts(&sent);
                let Ok((_, post)) = admission::choose(&state, Allowance::Slot) else {
                    break;
                };
                sent.push(Sent::posted(state.key_of(post), post.text.clone(), now));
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
