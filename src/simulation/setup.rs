//! The configs and the queue that the clones of a simulation have.

use std::sync::LazyLock;

use crate::config::Config;
use crate::ledger::policy::FoundConfig;
use crate::queue::Document;
use crate::time::Span;

pub(super) const GRACE: Span = Span::minutes(20);
pub(super) const MAX_RUNS: u32 = 2;

static USUAL: LazyLock<(String, Config)> = LazyLock::new(|| parse(GRACE, MAX_RUNS));
static LENIENT: LazyLock<(String, Config)> = LazyLock::new(|| parse(Span::minutes(50), MAX_RUNS));
static TAMPERED: LazyLock<(String, Config)> =
    LazyLock::new(|| parse(Span::minutes(9 * 24 * 60), 99));

fn parse(grace: Span, max_runs: u32) -> (String, Config) {
    let text = format!(
        r#"
        channel.site = {{ schedule = "@hourly", grace = "{grace}", timeout = "10m", command = ["true"], targets = ["eu", "us"], retry = {{ max_runs = {max_runs}, backoff = "1s" }} }}
        queue.posts = {{ slots = "@hourly", similarity = false }}
        notify.ops = {{ type = "command", command = ["true"] }}
        "#
    );
    let config = Config::parse(text.as_bytes(), "").unwrap();
    (text, config)
}

/// The config that most clones have, and that is sealed.
pub(super) fn config() -> &'static Config {
    &USUAL.1
}

/// The config of a clone that may have loosened it.
pub(super) fn found(is_tampered: bool, is_lenient: bool) -> FoundConfig {
    let (text, config) = if is_tampered {
        &*TAMPERED
    } else if is_lenient {
        &*LENIENT
    } else {
        &*USUAL
    };
    FoundConfig::of_text(text, config)
}

/// The queue. Clones never receive each other's changes to it, so only the journal keeps a row from being posted twice.
pub(super) fn queue() -> &'static Document {
    thread_local! {
        static QUEUE: &'static Document = {
            let row = |n| format!("{{\"id\":\"p{n}\",\"plannedFor\":\"2026-08-28\",\"text\":\"post {n}\"}}\n");
            let rows: String = (0..24).map(row).collect();
            Box::leak(Box::new(Document::parse(rows.as_bytes(), &config().queues["posts"]).unwrap()))
        };
    }
    QUEUE.with(|queue| *queue)
}
