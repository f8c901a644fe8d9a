//! The journal's ref on a remote: a line of commits that each hold one file of records.

use std::process::Output;
use std::time::Duration;

use gix::objs::tree::{Entry, EntryKind};

use super::{ObjectId, Repo, program};
use crate::error::{Context, Error, Result};
use crate::sys::{digest, http};
use crate::time::Instant;

const REF: &str = "refs/kittyclaw/journal";
const FILE: &str = "records.jsonl";
/// Hooks are the user's, and so is the choice of when to collect garbage.
const QUIETLY: [&str; 6] = [
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "gc.auto=0",
    "-c",
    "maintenance.auto=false",
];

pub struct Remote<'a> {
    repo: &'a Repo,
    /// A remote's name, a URL or a path.
    address: &'a str,
    deadline: std::time::Instant,
}

pub enum Pushed {
    Accepted(ObjectId),
    /// Someone else pushed first, or the remote will not have it.
    Rejected(Error),
}

impl<'a> Remote<'a> {
    /// Everything done through it shares one time limit.
    pub fn new(repo: &'a Repo, address: &'a str, limit: Duration) -> Self {
        Self {
            repo,
            address,
            deadline: std::time::Instant::now() + limit,
        }
    }

    pub fn time_left(&self) -> Duration {
        self.deadline
            .saturating_duration_since(std::time::Instant::now())
    }

    /// Safe to print.
    pub fn name(&self) -> String {
        http::without_credentials(self.address)
    }

    /// Safe in a file or ref name.
    pub fn key(&self) -> String {
        digest::short(self.address)
    }

    /// Keeps fetched commits from being collected, and lets git send only what is new.
    fn tracking_ref(&self) -> String {
        format!("refs/kittyclaw/remotes/{}", self.key())
    }

    fn git(&self, arguments: &[&str]) -> Result<Output> {
        let mut output = program::run(&[&QUIETLY, arguments].concat(), self.time_left())?;
        output.stderr = String::from_utf8_lossy(&output.stderr)
            .replace(self.address, &self.name())
            .into_bytes();
        Ok(output)
    }

    /// The remote's newest commit, without fetching it.
    pub fn tip(&self) -> Result<Option<ObjectId>> {
        let listing = program::succeeded(self.git(&["ls-remote", "--", self.address, REF])?)?;
        let listing = String::from_utf8_lossy(&listing);
        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs
            .find(|(_, name)| *name == REF)
            .and_then(|(id, _)| id.parse().ok()))
    }

    /// Makes `tip` and its history readable here.
    pub fn fetch(&self, tip: ObjectId) -> Result<()> {
        let refspec = format!("+{REF}:{}", self.tracking_ref());
        let flags = [
            "--quiet",
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
        ];
        let arguments = [
            &["fetch"],
            &flags[..],
            &["--no-filter", "--refmap=", "--", self.address, &refspec],
        ]
        .concat();
        program::succeeded(self.git(&arguments)?)?;
        if !self.repo.has(tip) {
            return Err(Error::new(format!("{REF} was rewritten during the fetch")));
        }
        Ok(())
    }

    /// The commits after `known` up to `tip`, oldest first, and whether `known` was among the
    /// ancestors at all.
    pub fn commits_since(
        &self,
        known: Option<ObjectId>,
        tip: Option<ObjectId>,
    ) -> Result<(Vec<ObjectId>, bool)> {
        let mut objects = self.repo.objects();
        let mut commits = Vec::new();
        let mut next = tip;
        while let Some(id) = next.filter(|id| Some(*id) != known) {
            commits.push(id);
            next = objects.commit(id)?.parents.first().copied();
        }
        commits.reverse();
        Ok((commits, next == known))
    }

    /// `None` if the commit has no file of records.
    pub fn records(&self, commit: ObjectId) -> Result<Option<Vec<u8>>> {
        let Some(blob) = self.repo.objects().file(commit, FILE)? else {
            return Ok(None);
        };
        let mut blob = self
            .repo
            .gix
            .find_blob(blob)
            .context(|| format!("cannot read {FILE} in {commit}"))?;
        Ok(Some(blob.take_data()))
    }

    /// Offers one commit on top of `parent`. Never forced.
    pub fn push(&self, parent: Option<ObjectId>, records: &[u8], now: Instant) -> Result<Pushed> {
        let commit = self
            .commit(parent, records, now)
            .context(|| "cannot write the commit to push")?;
        let refspec = format!("{commit}:{REF}");
        let flags = [
            "--quiet",
            "--no-verify",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
        ];
        let pushed =
            self.git(&[&["push"], &flags[..], &["--", self.address, &refspec]].concat())?;
        if let Err(error) = program::succeeded(pushed) {
            return Ok(Pushed::Rejected(error));
        }
        // Only a later fetch's economy depends on this.
        let _ = self.git(&["update-ref", &self.tracking_ref(), &commit.to_string()]);
        Ok(Pushed::Accepted(commit))
    }

    /// Signed by a fixed name, so that no git identity is needed.
    fn commit(
        &self,
        parent: Option<ObjectId>,
        records: &[u8],
        now: Instant,
    ) -> gix::Result<ObjectId> {
        let gix = &self.repo.gix;
        let file = Entry {
            mode: EntryKind::Blob.into(),
            filename: FILE.into(),
            oid: gix.write_blob(records)?.detach(),
        };
        let time = gix::date::Time::new(now.unix(), 0);
        let signature = gix::actor::Signature {
            name: "kittyclaw".into(),
            email: "kittyclaw@localhost".into(),
            time,
        };
        let commit = gix::objs::Commit {
            tree: gix
                .write_object(gix::objs::Tree {
                    entries: vec![file],
                })?
                .detach(),
            parents: parent.into_iter().collect(),
            author: signature.clone(),
            committer: signature,
            encoding: None,
            message: "Add journal records\n".into(),
            extra_headers: Vec::new(),
        };
        Ok(gix.write_object(commit)?.detach())
    }
}
