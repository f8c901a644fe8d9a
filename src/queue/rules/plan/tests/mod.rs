//! Seeded property tests of the planner, and the queues that they share.

mod bytes;
mod projection;
mod realigning;

use fastrand::Rng;

use super::*;
use crate::config::{Config, Queue};
use crate::model::PostKey;
use crate::queue::rules::sending::posting::{self, NamedPost};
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
    Planner(QueueState::of_file(queue, document, now()))
}

fn words(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    (0..24).map(|_| rng.lowercase()).collect()
}

/// Generates rows. `odd` is the chance in sixteen of each special case: a placeholder or duplicate
/// text, an embargo, and a repost.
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
