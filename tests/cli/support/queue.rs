//! Queues on five slots a day in Tokyo.

use chrono::{DateTime, TimeDelta, Timelike};
use serde_json::{Value, json};

use super::Repo;

pub const STOCK: &str = "content/posts-drafts/stock.jsonl";
pub const CONFIG: &str = r#"[queue.posts]
path = "content/posts-drafts/stock.jsonl"
timezone = "Asia/Tokyo"
slots = ["23:00", "01:00", "03:00", "06:00", "08:00"]
"#;
/// The morning on which the 28 rows are 75.7 hours behind.
pub const MORNING: &str = "2026-09-06T09:42:00+09:00";

/// Consecutive slots from `first`, given as `2026-09-03T06`.
pub fn slots(first: &str) -> impl Iterator<Item = String> {
    let first = DateTime::parse_from_rfc3339(&format!("{first}:00:00+09:00")).unwrap();
    let hours = (0..).map(move |hour| first + TimeDelta::hours(hour));
    hours
        .filter(|time| [23, 1, 3, 6, 8].contains(&time.hour()))
        .map(|time| time.to_rfc3339())
}

/// A text that resembles no other number's.
pub fn text(number: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(number as u64);
    (0..40)
        .map(|at| if at % 7 == 6 { ' ' } else { rng.lowercase() })
        .collect()
}

/// Rows `p1`, `p2`, …; an `m` in `kinds` has media, and a `t` does not.
pub fn rows(first: &str, kinds: &str) -> Vec<Value> {
    let row = |((number, kind), label)| {
        let mut row =
            json!({ "id": format!("p{number}"), "plannedFor": label, "text": text(number) });
        if kind == 'm' {
            row["media"] = json!([format!("{number}.png")]);
        }
        row
    };
    (1..)
        .zip(kinds.chars())
        .zip(slots(first))
        .map(row)
        .collect()
}

pub fn alternating(first: &str, count: usize) -> Vec<Value> {
    rows(first, &"mt".repeat(count)[..count])
}

pub fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

impl Repo {
    /// With the config and these rows committed, on [`MORNING`].
    pub fn stocked(rows: &[Value]) -> Self {
        let repo = Self::configured(CONFIG).at(MORNING);
        repo.stock(rows);
        repo.commit("Stock");
        repo
    }

    pub fn stock(&self, rows: &[Value]) {
        self.write(STOCK, lines(rows));
    }

    pub fn rows(&self) -> Value {
        self.rows_of(STOCK)
    }

    pub fn rows_of(&self, path: &str) -> Value {
        self.read(path)
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .collect()
    }
}
