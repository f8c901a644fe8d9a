//! Deciding which of the candidates is the queue, or that only its owner can say.

use super::flags;
use super::study::Study;
use crate::error::{Error, Result};
use crate::sys::text::{count, visible};

/// The commits that must have sent rows for a history to count. One deletion is as likely an edit by hand.
const LEAST_SENDS: usize = 2;
/// The same, for a file that nothing but its history speaks for.
pub(super) const LEAST_SENDS_WITHOUT_HINT: usize = 3;
const MOST_LISTED: usize = 10;

/// What suggests that a file is a queue, apart from its rows and its history. The weakest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hint {
    None,
    /// A scheduled workflow names it, as it does each of the bot's data files.
    Mentioned,
    /// Its path has a word such as "posts".
    NamedForPosts,
    /// Its own name has a word such as "queue" or "scheduled".
    NamedForWaiting,
}

/// A file or folder whose rows have texts, and which is no log.
pub(super) struct Candidate {
    pub study: Study,
    pub hint: Hint,
}

impl Candidate {
    fn path(&self) -> &str {
        &self.study.sample.path
    }

    fn shows_sends(&self) -> bool {
        let least = match self.hint {
            Hint::None => LEAST_SENDS_WITHOUT_HINT,
            _ => LEAST_SENDS,
        };
        self.study.past.draining_commits() >= least
    }

    fn has_dates_or_flags(&self) -> bool {
        let sample = &self.study.sample;
        !sample.label.is_empty() || flags::has_any(sample)
    }

    fn looks_like_a_queue(&self) -> bool {
        self.hint > Hint::None && self.has_dates_or_flags()
    }

    fn is_worth_asking_about(&self) -> bool {
        if self.study.sample.is_bare_list {
            // A bot's scripts name its lists of tags and banned words too.
            self.hint > Hint::Mentioned
        } else {
            self.hint > Hint::None
        }
    }

    /// A line for the list from which the owner chooses.
    fn describe(&self) -> String {
        let evidence = if self.shows_sends() {
            let commits = count(self.study.past.draining_commits(), "commit");
            format!("{commits} sent rows")
        } else if self.has_dates_or_flags() {
            "texts with a date or a status".into()
        } else {
            "texts with no date or status".into()
        };
        format!("{}: {evidence}", visible(self.path()))
    }
}

/// The one candidate whose history shows rows being sent, or else the one that looks like a queue. `None` if nothing
/// suggests a queue, and an error that lists the candidates if the evidence does not single one out.
pub(super) fn choose(mut candidates: Vec<Candidate>) -> Result<Option<Study>> {
    for is_clear in [Candidate::shows_sends, Candidate::looks_like_a_queue] {
        let mut clear = Vec::from_iter(candidates.extract_if(.., |it| is_clear(it)));
        // What lies inside a queue's folder is a part of that queue.
        let folders = Vec::from_iter(clear.iter().map(|it| format!("{}/", it.path())));
        clear.retain(|it| !folders.iter().any(|folder| it.path().starts_with(folder)));
        if clear.len() > 1 {
            return Err(question(&clear));
        }
        if let Some(only) = clear.pop() {
            return Ok(Some(only.study));
        }
    }
    candidates.retain(Candidate::is_worth_asking_about);
    match &mut candidates[..] {
        [] => Ok(None),
        [only] if only.hint == Hint::NamedForWaiting && !only.study.sample.is_bare_list => {
            let settings = &mut only.study.settings;
            settings.doubt("path", "only its name says that it is a queue");
            Ok(candidates.pop().map(|only| only.study))
        }
        unclear => Err(question(unclear)),
    }
}

fn question(candidates: &[Candidate]) -> Error {
    let mut lines = Vec::from_iter(candidates.iter().take(MOST_LISTED).map(Candidate::describe));
    if candidates.len() > MOST_LISTED {
        lines.push(format!("and {} more", candidates.len() - MOST_LISTED));
    }
    Error::new("cannot tell which file is the queue, if any is")
        .details(lines)
        .hint("name it with `kittyclaw init --file PATH`, or pass --no-queue")
}
