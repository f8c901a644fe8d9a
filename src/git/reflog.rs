//! What this clone's reflogs show: who moved HEAD, and which commits were rewritten.

use super::{ObjectId, Repo};

/// The most entries that are read of HEAD's reflog, and of all reflogs together.
const MOST_ENTRIES: &str = "--max-count=5000";

/// One move of a ref.
struct Move {
    reference: String,
    to: ObjectId,
    message: String,
}

/// Where a command has left HEAD.
pub struct Moved {
    pub to: ObjectId,
    /// The commit that the command made `to` on, if it made that commit itself.
    pub made_on: Option<ObjectId>,
}

/// A commit that an amend or a rebase replaced with another.
pub struct RewrittenCommit {
    pub old: ObjectId,
    pub new: ObjectId,
}

impl Repo {
    /// Where HEAD was moved to by the last of the git commands whose reflog messages contain `mark`.
    pub fn head_moved_by(&self, mark: &str) -> Option<Moved> {
        let mut moves = self.moves("HEAD");
        moves.drain(..moves.iter().position(|it| it.message.contains(mark))?);
        let mut objects = self.objects();
        let to = moves[0].to;
        let mut base = to;
        for [last, before] in moves.array_windows() {
            if last.to != base || !last.message.contains(mark) {
                break;
            }
            // Git ends the entry of a new commit with its subject, and that of a pull or a checkout with other words.
            let message = objects.message(last.to).ok()?;
            let subject = message.lines().next().unwrap_or_default().trim();
            if last.to == before.to || last.message.ends_with(&format!(": {subject}")) {
                base = before.to;
            } else if last.message.contains(": Merge made by") {
                base = *objects.commit(last.to).ok()?.parents.last()?;
            } else {
                break;
            }
        }
        Some(Moved {
            to,
            made_on: (base != to).then_some(base),
        })
    }

    /// The amends and rebases that were made in this clone.
    pub fn rewrites(&self) -> Vec<RewrittenCommit> {
        let mut moves = self.moves("--all");
        moves.sort_by(|one, other| one.reference.cmp(&other.reference));
        let mut rewrites = Vec::new();
        for of_one_ref in moves.chunk_by(|one, other| one.reference == other.reference) {
            // HEAD moves at each step of a rebase, and a branch only at its end.
            let mut before_rebase = None;
            for [last, before] in of_one_ref.array_windows().rev() {
                let action = last.message.split(": ").next().unwrap_or_default();
                let old = if action.ends_with("(start)") {
                    before_rebase = Some(before.to);
                    continue;
                } else if action.ends_with("(finish)") {
                    before_rebase.take().unwrap_or(before.to)
                } else if action.ends_with("(amend)") {
                    before.to
                } else {
                    continue;
                };
                rewrites.push(RewrittenCommit { old, new: last.to });
            }
        }
        rewrites
    }

    /// The entries of the reflogs that `which` names, newest first.
    fn moves(&self, which: &str) -> Vec<Move> {
        let arguments = [
            "log",
            "--walk-reflogs",
            "--no-show-signature",
            MOST_ENTRIES,
            "--format=%gD %H %gs",
            which,
            "--",
        ];
        let listing = self.git.command(&arguments).line().unwrap_or_default();
        let read = |line: &str| {
            let mut words = line.splitn(3, ' ');
            Some(Move {
                reference: words.next()?.rsplit_once("@{")?.0.into(),
                to: words.next()?.parse().ok()?,
                message: words.next().unwrap_or_default().into(),
            })
        };
        listing.lines().filter_map(read).collect()
    }
}
