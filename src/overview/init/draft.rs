//! Drafts a first `kittyclaw.toml` from the journal and the repository's files.

use std::collections::BTreeSet;

use crate::config::draft::Settings;
use crate::config::{DEFAULT_CHANNEL, DEFAULT_QUEUE};
use crate::error::Result;
use crate::git::Repo;
use crate::ledger::Snapshot;
use crate::model::ChannelName;
use crate::queue::adopt::Learned;
use crate::sys::text::count;
use crate::time::{Instant, Span};

const LOOK_BACK: Span = Span::days(90);

const HEAD: &str = "\
# kittyclaw's config. Check each line that says \"guessed\".

# Share the journal between clones and CI runners through this remote. Begin it there once,
# with `kittyclaw journal sync --create`.

";
const NO_CHANNEL: &str = "
# To watch a deploy too, follow it with `kittyclaw receipt write --exit-code $?`, and say when it is due.
# [channel.deploy]
# schedule = \"@daily\"
# grace = \"8h\"
";
const DEPLOY_COMMAND: &str =
    "# command = [\"./deploy.sh\"]  # for `kittyclaw run` and `kittyclaw rollback`\n";
const POST_COMMAND: &str =
    "# command = [\"./post.sh\"]  # for `kittyclaw queue send`, which gives it the row as JSON\n";
const TAIL: &str = "
# Without a notifier, incidents reach you only through cron's mail.
# [notify.ops]
# type = \"slack\"
# url_env = \"SLACK_WEBHOOK_URL\"
";

/// The text of a guessed config, and what it watches.
pub struct FirstConfig {
    pub text: String,
    pub channels: Vec<ChannelName>,
    pub queue: Option<Learned>,
    pub guesses: usize,
    /// Whether the config enables `sync`, as it does for a bot that runs on GitHub Actions.
    pub syncs: bool,
}

/// Drafts the config, with a table for `queue` if there is one.
pub fn draft(repo: &Repo, snapshot: &Snapshot, queue: Option<Learned>) -> Result<FirstConfig> {
    let seen = snapshot
        .known_state()
        .channels
        .iter()
        .filter(|(_, state)| state.has_deploys);
    let mut channels: Vec<_> = seen.map(|(name, _)| name.clone()).collect();
    if channels.is_empty() && queue.is_none() {
        channels.push(DEFAULT_CHANNEL.into());
    }
    let mut body = String::new();
    let mut guesses = 0;
    for (name, successes) in channels.iter().zip(habits(snapshot, &channels)?) {
        let settings = channel(successes);
        body += &settings.table("channel", name);
        body += DEPLOY_COMMAND;
        guesses += settings.count();
    }
    if let Some(Learned { settings, .. }) = &queue {
        body += &settings.table("queue", DEFAULT_QUEUE);
        body += POST_COMMAND;
        guesses += settings.count();
    }
    let is_on_ci = queue.as_ref().is_some_and(|found| found.workflow.is_some());
    let remote = if is_on_ci {
        repo.default_remote()
    } else {
        None
    };
    let sync = remote
        .as_ref()
        .map_or("# sync = \"origin\"\n".into(), |name| {
            format!("sync = {}\n", crate::sys::json::quote(name))
        });
    let text = [
        HEAD.trim_end(),
        "\n",
        &sync,
        &body,
        if channels.is_empty() { NO_CHANNEL } else { "" },
        TAIL,
    ]
    .concat();
    Ok(FirstConfig {
        text,
        channels,
        queue,
        guesses,
        syncs: remote.is_some(),
    })
}

/// The times and targets of a channel's recent successes.
#[derive(Clone, Default)]
struct RecentSuccesses {
    times: BTreeSet<Instant>,
    targets: BTreeSet<String>,
}

fn habits(snapshot: &Snapshot, channels: &[ChannelName]) -> Result<Vec<RecentSuccesses>> {
    let since = |name| {
        snapshot
            .known_state()
            .channel(name)
            .successes
            .last()
            .unwrap_or(snapshot.now)
            - LOOK_BACK
    };
    let periods: Vec<_> = channels.iter().map(|name| (name, since(name))).collect();
    let mut habits = vec![RecentSuccesses::default(); channels.len()];
    for (habit, outcomes) in habits.iter_mut().zip(snapshot.results(&periods)?) {
        for outcome in outcomes
            .into_iter()
            .filter(|it| it.covers_slot() && it.at <= snapshot.now)
        {
            habit.times.insert(outcome.at);
            habit.targets.extend(outcome.touched);
        }
    }
    Ok(habits)
}

/// A channel's table. It always gives a rule, so that the file itself says how the channel is watched.
fn channel(RecentSuccesses { times, targets }: RecentSuccesses) -> Settings {
    let mut gaps: Vec<_> = times
        .iter()
        .zip(times.iter().skip(1))
        .map(|(earlier, later)| *later - *earlier)
        .collect();
    // Short gaps are ignored: receipts for the targets of one deploy come minutes apart, and do not show its cadence.
    gaps.retain(|gap| *gap >= Span::minutes(10));
    gaps.sort();
    let mut settings = Settings::default();
    if gaps.len() >= 2 {
        let usual = gaps[gaps.len() * 9 / 10];
        // The margin turns a daily rhythm into 26 hours.
        let hours = (usual.in_hours().0 * 1.08).ceil();
        let deploys = count(times.len(), "deploy");
        settings.guess(
            "max_age",
            format!("{hours}h"),
            format_args!("of {deploys}, most came within {usual} of the last"),
        );
    } else {
        settings.guess("schedule", "@daily", "too few receipts to show a rhythm");
        settings.guess("grace", "8h", "so it is due by 08:00 UTC");
    }
    if !targets.is_empty() {
        settings.guess(
            "targets",
            Vec::from_iter(targets),
            "named in its receipts; each will need a success",
        );
    }
    settings
}
