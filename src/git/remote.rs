//! The journal's ref on a remote: a line of commits that each hold one file of records.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use gix::objs::tree::{Entry, EntryKind};

use super::incoming::Incoming;
use super::objects::Commit;
use super::{ObjectId, Objects, Repo, program};
use crate::error::{Context, Error, Result};
use crate::sys::{digest, parallel, secrets};
use crate::time::Instant;

/// Where the journal is kept on a remote, unless `sync_ref` says otherwise.
pub const DEFAULT_REF: &str = "refs/kittyclaw/journal";
const FILE: &str = "records.jsonl";
/// How many commits a thread reads at a time.
const PORTION: usize = 1024;
/// Hooks are the user's, and so is the choice of when to collect garbage.
const SETTINGS: [&str; 3] = [
    "core.hooksPath=/dev/null",
    "gc.auto=0",
    "maintenance.auto=false",
];

/// Whether `name` is the full name of a ref that a journal can be pushed to.
pub fn is_ref_name(name: &str) -> bool {
    let is_full = name.starts_with("refs/") && name.split('/').count() > 2;
    is_full && gix::refs::FullName::try_from(name).is_ok()
}

/// One commit of the journal's ref.
pub struct RemoteCommit {
    pub id: ObjectId,
    pub parent: Option<ObjectId>,
    /// The lines that it adds; `None` if it has other files in their place.
    pub records: Option<Vec<u8>>,
}

fn records(objects: &mut Objects, tree: ObjectId) -> Result<Option<Vec<u8>>> {
    match objects
        .entry(tree, FILE.into())?
        .filter(|entry| entry.mode.is_blob())
    {
        Some(file) => Ok(Some(objects.read(file.id, "blob")?.to_vec())),
        None => Ok(tree.is_empty_tree().then(Vec::new)),
    }
}

/// One ref on one remote. The caller holds a lock that keeps other users of the same journal away.
pub struct RemoteRef {
    repo: Repo,
    /// A remote's name, a URL or a path.
    address: String,
    reference: String,
    incoming: PathBuf,
}

impl RemoteRef {
    /// The ref `reference` at `address`, which is fetched through the folder `incoming`.
    pub fn new(repo: &Repo, address: &str, reference: &str, incoming: PathBuf) -> Self {
        Self {
            repo: repo.clone(),
            address: address.into(),
            reference: reference.into(),
            incoming,
        }
    }

    /// The address in a form that is safe to print.
    pub fn name(&self) -> String {
        secrets::mask_url(&self.address)
    }

    /// The full name of the ref.
    pub fn reference(&self) -> &str {
        &self.reference
    }

    /// Stands for the address and the ref in the name of a file or of a local ref.
    pub fn key(&self) -> String {
        match self.reference.as_str() {
            DEFAULT_REF => digest::short(&self.address),
            other => digest::short(&format!("{} {other}", self.address)),
        }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        // Git will not push a single ref to a remote that is set up as a mirror.
        let mirror = format!("remote.{}.mirror", self.address);
        let not_a_mirror = self
            .repo
            .setting(&mirror)
            .map(|_| format!("{mirror}=false"));
        let settings = SETTINGS.into_iter().chain(not_a_mirror.as_deref());
        let settings: Vec<_> = settings.flat_map(|setting| ["-c", setting]).collect();
        self.repo.git.command(&[&settings, arguments].concat())
    }

    fn run(&self, mut command: Command, limit: Duration) -> Result<Vec<u8>> {
        let mut output = program::run(&mut command, limit)?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        output.stderr = complaint.replace(&self.address, &self.name()).into_bytes();
        program::succeeded(output)
    }

    /// The remote's newest commit, without fetching it; `None` if the ref does not exist.
    pub fn tip(&self, limit: Duration) -> Result<Option<ObjectId>> {
        let listing = self.run(
            self.command(&["ls-remote", "--", &self.address, &self.reference]),
            limit,
        )?;
        let listing = String::from_utf8_lossy(&listing);
        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs
            .find(|(_, name)| *name == self.reference)
            .and_then(|(id, _)| id.parse().ok()))
    }

    /// Makes `tip` and its history readable here.
    pub fn fetch(&self, tip: ObjectId, limit: Duration) -> Result<()> {
        let Self {
            repo,
            address,
            reference,
            ..
        } = self;
        let cannot = || "cannot store what was fetched";
        let incoming =
            Incoming::prepare(&self.incoming, repo.common_dir(), repo.sharing()).context(cannot)?;
        let mut command = self.command(&["fetch", "--quiet", "--no-tags", "--no-prune"]);
        command.args([
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--no-filter",
        ]);
        command.args(["--refmap=", "--", address, reference]);
        incoming.receive_from(&mut command);
        self.run(command, limit)?;
        incoming.accept().context(cannot)?;
        if !repo.has(tip) {
            return Err(Error::new(format!(
                "{reference} was rewritten during the fetch"
            )));
        }
        // A commit on top of a branch of code would replace all of its files.
        let is_foreign = |mut objects: Objects| {
            let tree = objects.commit(tip)?.tree;
            records(&mut objects, tree).map(|records| records.is_none())
        };
        if reference != DEFAULT_REF && is_foreign(repo.objects())? {
            return Err(
                Error::new(format!("{reference} holds files that are not a journal"))
                    .hint("give `sync_ref` a ref of its own, such as refs/heads/ledger"),
            );
        }
        self.remember(tip);
        Ok(())
    }

    /// Points a local ref at `commit`, which keeps it from being collected and lets the next fetch
    /// bring only what is new. Nothing else depends on that ref, so a failure is not reported.
    fn remember(&self, commit: ObjectId) {
        let name = format!("refs/kittyclaw/remotes/{}", self.key());
        // Only a sync writes this ref, so a lock on it was left by one that was killed.
        let _ = std::fs::remove_file(self.repo.common_dir().join(format!("{name}.lock")));
        let command = self.command(&["update-ref", &name, &commit.to_string()]);
        let _ = self.run(command, Duration::from_secs(5));
    }

    /// The fetched commits from `tip` back to `known`, or to the first if that is not among them.
    /// A fresh clone has them all to read, so their files are inflated on every core.
    pub fn commits(&self, tip: ObjectId, known: Option<ObjectId>) -> Result<Vec<RemoteCommit>> {
        let mut next = Some(tip).filter(|tip| Some(*tip) != known);
        if next.is_none() {
            return Ok(Vec::new());
        }
        let mut walker = self.repo.objects();
        let mut line = std::iter::from_fn(|| {
            let id = next.take()?;
            let commit = walker.commit(id);
            next = commit
                .iter()
                .find_map(|commit| commit.parents.first().copied())
                .filter(|parent| Some(*parent) != known);
            Some(commit.map(|commit| (id, commit)))
        })
        .peekable();
        let portions = std::iter::from_fn(|| {
            line.peek()
                .is_some()
                .then(|| line.by_ref().take(PORTION).collect())
        });
        let read = |objects: &mut Objects, portion: Vec<(ObjectId, Commit)>| -> Result<Vec<_>> {
            let one = |(id, commit): (_, Commit)| {
                Ok(RemoteCommit {
                    id,
                    parent: commit.parents.first().copied(),
                    records: records(objects, commit.tree)?,
                })
            };
            portion.into_iter().map(one).collect()
        };
        let mut readers: Vec<_> = (0..parallel::MOST_THREADS)
            .map(|_| self.repo.objects())
            .collect();
        let mut commits = Vec::new();
        parallel::pipeline(&mut readers, portions, read, |portion| {
            commits.append(portion);
            Ok(())
        })?;
        Ok(commits)
    }

    /// Writes a commit of `records` on top of `parent`, under a fixed name, so that no git identity
    /// is needed. No two commits are the same, so a clone can always tell its own from a rival's.
    pub fn commit(
        &self,
        parent: Option<ObjectId>,
        records: &[u8],
        now: Instant,
    ) -> Result<ObjectId> {
        let (gix, cannot) = (&self.repo.gix, || "cannot write the commit to push");
        let file = Entry {
            mode: EntryKind::Blob.into(),
            filename: FILE.into(),
            oid: gix.write_blob(records).context(cannot)?.detach(),
        };
        let tree = gix
            .write_object(gix::objs::Tree {
                entries: vec![file],
            })
            .context(cannot)?;
        let signature = gix::actor::Signature {
            name: "kittyclaw".into(),
            email: "kittyclaw@localhost".into(),
            time: gix::date::Time::new(now.unix(), 0),
        };
        // On a branch, a push would otherwise start CI jobs, which may sync and push again.
        let message = format!(
            "Add journal records [skip ci]\n\nNonce: {:016x}\n",
            digest::random()?
        );
        let commit = gix::objs::Commit {
            tree: tree.detach(),
            parents: parent.into_iter().collect(),
            author: signature.clone(),
            committer: signature,
            encoding: None,
            message: message.into(),
            extra_headers: Vec::new(),
        };
        Ok(gix.write_object(commit).context(cannot)?.detach())
    }

    /// Offers `commit` as the new tip. The push is never forced, so the remote takes it only if
    /// nobody else has pushed since its parent.
    pub fn push(&self, commit: ObjectId, limit: Duration) -> Result<()> {
        let mut command = self.command(&["push", "--quiet", "--no-verify", "--no-follow-tags"]);
        command.args([
            "--no-signed",
            "--recurse-submodules=no",
            "--",
            &self.address,
        ]);
        command.arg(format!("{commit}:{}", self.reference));
        self.run(command, limit)?;
        self.remember(commit);
        Ok(())
    }
}
