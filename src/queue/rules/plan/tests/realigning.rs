//! Tests that `realign` keeps every row, and finds an alternating order whenever one exists.

use super::*;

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
