//! Finding the GitHub Actions workflow that runs a bot, and its schedule.

use super::Worktree;
use crate::queue::format::yaml;
use crate::sys::json::{self, Object};
use crate::time::Schedule;

const SENDING: [&str; 5] = ["post", "tweet", "toot", "publish", "send"];
const STOCKING: [&str; 8] = [
    "generat", "fill", "stock", "draft", "fetch", "collect", "metric", "analy",
];
const SCRIPT_ENDINGS: [&str; 7] = [".py", ".js", ".mjs", ".ts", ".sh", ".rb", ".go"];
const MOST_SCRIPTS: usize = 20;

/// A scheduled workflow.
#[derive(Clone)]
pub(super) struct Workflow {
    pub path: String,
    pub crons: Vec<String>,
    /// The zone of the cron lines, if the workflow names one.
    pub zone: Option<String>,
    /// The text of the workflow file, followed by the text of the scripts that it names.
    pub text: String,
    /// Whether `text` names the queue or runs `queue send`, and no other workflow is as likely to be the sender.
    pub is_sure: bool,
}

/// Every workflow that has a schedule.
pub(super) fn all(worktree: &Worktree<'_>) -> Vec<Workflow> {
    worktree
        .tracked
        .iter()
        .filter(|path| path.starts_with(".github/workflows/"))
        .filter_map(|path| read(worktree, path))
        .collect()
}

/// The workflow in `all` that most likely sends the queue at the path `queue`.
pub(super) fn sender(mut all: Vec<Workflow>, queue: &str) -> Option<Workflow> {
    let name = queue.rsplit('/').next()?;
    let rank = |workflow: &Workflow| {
        let has = |words: &[&str]| {
            words
                .iter()
                .any(|word| workflow.path.to_lowercase().contains(word))
        };
        (
            workflow.text.contains(name) || workflow.text.contains("queue send"),
            !has(&STOCKING),
            has(&SENDING),
        )
    };

    all.sort_by_key(rank);
    let best = all.pop()?;
    let (names_queue, is_no_stocker, is_sender) = rank(&best);
    let is_sure = names_queue && all.last().is_none_or(|second| rank(second) < rank(&best));
    (is_no_stocker && (names_queue || is_sender)).then_some(Workflow { is_sure, ..best })
}

fn read(worktree: &Worktree<'_>, path: &str) -> Option<Workflow> {
    let mut text = worktree.text(path)?;
    let whole = yaml::to_json(&text).ok()?;
    let entries = json::elements(Object::parse(&whole).ok()?.get("on.schedule")?).ok()?;
    let values = |key| {
        entries
            .iter()
            .filter_map(move |entry| Some(Object::parse(entry).ok()?.text(key)?.into_owned()))
    };
    let crons: Vec<_> = values("cron").collect();
    Schedule::any_of(&crons).ok()?;
    let is_script = |script: &&String| {
        let name = script.rsplit('/').next().unwrap_or_default();
        SCRIPT_ENDINGS.iter().any(|ending| script.ends_with(ending)) && text.contains(name)
    };
    let scripts: Vec<_> = worktree
        .tracked
        .iter()
        .filter(is_script)
        .take(MOST_SCRIPTS)
        .filter_map(|script| worktree.text(script))
        .collect();
    text.extend(scripts);
    Some(Workflow {
        path: path.into(),
        crons,
        zone: values("timezone").next(),
        text,
        is_sure: false,
    })
}
