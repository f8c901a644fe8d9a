//! Fetching and pushing the journal's ref, with the user's credentials and none of their objects.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Output;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::program::{self, Git, GitCommand};
use super::raw::{HashKind, ObjectKind};
use super::store::{ObjectCache, ObjectReader, TIP};
use super::{Branches, ObjectId, Repo, settings};
use crate::error::{Context, Error, Result};
use crate::sys::{digest, secrets};

/// Where the journal is kept on a remote, unless `sync_ref` says otherwise.
pub const DEFAULT_REF: &str = "refs/kittyclaw/journal";
/// The shortest timeout once git has begun to report progress. Git reports about once a second, so a shorter silence
/// does not indicate a stall.
const SHORTEST_SILENCE: Duration = Duration::from_secs(3);
/// The extra time allowed for each MiB of a received pack, since git prints nothing while it checks the pack.
const CHECK_PER_MIB: Duration = Duration::from_secs(2);

/// Whether `name` is the full name of a ref that a journal can be pushed to.
pub fn is_ref_name(name: &str) -> bool {
    let is_full = name.starts_with("refs/") && name.split('/').count() > 2;
    is_full && gix::refs::FullName::try_from(name).is_ok()
}

/// How far back a fetch goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Fetch back to the commits that are already cached or, if there are none, fetch this many commits.
    Recent(usize),
    All,
}

/// Why a push did not succeed.
#[derive(Debug)]
pub struct PushFailure {
    pub error: Error,
    /// Whether the remote may have accepted the commit, or may still accept it.
    pub may_land: bool,
}

/// One ref on one remote. The caller must hold a lock that excludes other users of the same journal.
pub struct RemoteRef {
    /// The `git` program, run in the user's repository.
    git: Git,
    cache: ObjectCache,
    /// A remote's name, a URL or a path.
    address: String,
    reference: String,
    /// The user's git identity, as `Name <address>`.
    pub identity: Option<String>,
    settings: OnceCell<Vec<(String, OsString)>>,
    /// The request for the remote's branches, shared with any caller that may want them.
    pub listing: Arc<Mutex<Listing>>,
}

/// A request for the remote's branches, which the next fetch also answers.
#[derive(Debug, Default)]
pub enum Listing {
    #[default]
    Unwanted,
    Wanted,
    Heard(Branches),
}

impl RemoteRef {
    /// The ref `reference` at `address`. `folder` maps the ref's [`Self::key`] to the folder that caches its objects.
    pub fn new(
        repo: &Repo,
        address: &str,
        reference: &str,
        folder: impl FnOnce(&str) -> PathBuf,
    ) -> Self {
        Self {
            git: repo.git.clone(),
            cache: ObjectCache::new(repo, folder(&key(address, reference))),
            address: address.into(),
            reference: reference.into(),
            identity: repo.identity(),
            settings: OnceCell::new(),
            listing: Arc::default(),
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

    /// A short digest of the address and the ref, for use in file names.
    pub fn key(&self) -> String {
        key(&self.address, &self.reference)
    }

    /// The hash algorithm of the ref's object ids.
    pub fn hash_kind(&self) -> HashKind {
        self.cache.hash
    }

    fn command(&self, arguments: &[&str]) -> Result<GitCommand> {
        self.cache.prepare().or_else(|_| {
            self.cache.clear();
            self.cache.prepare()
        })?;
        if self.settings.get().is_none() {
            let as_environment =
                settings::as_environment(self.git.command::<&str>(&[]), self.cache.command(&[]))?;
            self.settings.get_or_init(|| as_environment);
        }
        let settings = self.settings.get().into_iter().flatten().cloned();
        Ok(self.cache.command(arguments).envs(settings))
    }

    /// Runs git until it ends, or has made no progress for `limit`.
    fn transfer(&self, command: GitCommand, limit: Duration) -> Result<Output> {
        let earlier = self.cache.packs();
        let timeout = |has_spoken| {
            let arrived = self
                .cache
                .packs()
                .into_iter()
                .filter(|pack| !earlier.contains(pack));
            let mebibytes = arrived
                .filter_map(|pack| pack.metadata().ok())
                .map(|file| (file.len() >> 20) as u32)
                .sum::<u32>();
            CHECK_PER_MIB * mebibytes
                + if has_spoken {
                    limit.max(SHORTEST_SILENCE)
                } else {
                    limit
                }
        };
        let output = command.raw_while_busy(timeout);
        self.cache.adopt();
        match output {
            Err(cause) if cause.kind() == ErrorKind::TimedOut => Err(Error::new(
                "git did not finish in time: it made no progress for `sync_timeout`",
            )),
            output => output.context(|| "cannot run git"),
        }
    }

    /// Git's standard output or, if git failed, its error message with the address masked.
    fn stdout_of(&self, mut output: Output) -> Result<Vec<u8>> {
        let said = String::from_utf8_lossy(&output.stderr).replace(&self.address, &self.name());
        output.stderr = said.into_bytes();
        program::stdout_of(output)
    }

    /// Fetches the ref in one connection, and returns its newest commit; `None` if the ref does not exist. If the
    /// remote's branches are wanted, the refs are listed first, and the fetch happens only if this ref has moved.
    pub fn fetch(&self, reach: Reach, limit: Duration) -> Result<Option<ObjectId>> {
        if let Ok(mut listing) = self.listing.lock()
            && matches!(*listing, Listing::Wanted)
        {
            let (tip, branches) = self.list(limit)?;
            *listing = Listing::Heard(branches);
            if tip.is_none() || tip == self.cache.tip() {
                return Ok(tip);
            }
        }
        let command = self.command(&[
            "fetch",
            "--progress",
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
        ])?;
        let (depth, limit) = match reach {
            Reach::Recent(depth) => (self.cache.tip().is_none().then_some(depth), limit),
            Reach::All => (Some(i32::MAX as usize), limit.max(SHORTEST_SILENCE)),
        };
        let command = command
            .args(depth.map(|depth| format!("--depth={depth}")))
            .args(["--no-recurse-submodules", "--refmap=", "--", &self.address])
            .arg(format!("+{}:{TIP}", self.reference));
        let began = Instant::now();
        let had_objects = self.cache.has_fetched();
        let error = match self.stdout_of(self.transfer(command, limit)?) {
            Ok(_) => {
                return self
                    .cache
                    .tip()
                    .map(Some)
                    .ok_or_else(|| Error::new("git fetched nothing"));
            }
            Err(error) => error,
        };
        // Only listing the refs can distinguish a missing ref or a corrupt cache from an unreachable remote.
        match self
            .list(limit.saturating_sub(began.elapsed()))
            .map(|(tip, _)| tip.is_some())
        {
            Ok(false) => Ok(None),
            Ok(true) if had_objects => {
                self.cache.clear();
                if self.cache.has_fetched() {
                    Err(error)
                } else {
                    self.fetch(reach, limit)
                }
            }
            _ => Err(error),
        }
    }

    /// The ref's tip if it exists, and the remote's branches.
    fn list(&self, limit: Duration) -> Result<(Option<ObjectId>, Branches)> {
        let command = self.command(&[
            "ls-remote",
            "--symref",
            "--",
            &self.address,
            &self.reference,
            "HEAD",
            "refs/heads/*",
        ])?;
        let listing =
            String::from_utf8_lossy(&self.stdout_of(self.transfer(command, limit)?)?).into_owned();
        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        let tip = refs
            .find(|(_, name)| *name == self.reference)
            .and_then(|(tip, _)| tip.parse().ok());
        Ok((tip, Branches::from_listing(&listing)))
    }

    /// Pushes `commit`, which descends from `tip`, as the new tip. The remote accepts the push only if its ref is still
    /// at `tip`, so the ref only ever moves forward.
    pub fn push(
        &self,
        commit: ObjectId,
        tip: Option<ObjectId>,
        limit: Duration,
    ) -> Result<(), PushFailure> {
        let lease = format!(
            "--force-with-lease={}:{}",
            self.reference,
            tip.map(|tip| tip.to_string()).unwrap_or_default()
        );
        let arguments = [
            "push",
            "--progress",
            "--porcelain",
            "--no-verify",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
            &lease,
            "--",
            &self.address,
        ];
        let command = self.command(&arguments).map_err(|error| PushFailure {
            error,
            may_land: false,
        })?;
        let command = command.arg(format!("{commit}:{}", self.reference));
        let mut output = self.transfer(command, limit).map_err(|error| PushFailure {
            error,
            may_land: true,
        })?;
        let report = String::from_utf8_lossy(&output.stdout);
        let verdict = report
            .lines()
            .filter_map(|line| line.strip_prefix("!\t")?.split('\t').nth(1))
            .next();
        let is_rejected = verdict.is_some_and(|verdict| {
            verdict.starts_with("[rejected]") || verdict.starts_with("[remote rejected]")
        });
        // Git prints a progress meter while it writes the pack, so no meter means that nothing was sent.
        let was_sent = output.stderr.contains(&b'\r');
        // A remote may have several URLs, of which one takes the push and another rejects it.
        let is_taken_somewhere = report
            .lines()
            .any(|line| line.starts_with(" \t") || line.starts_with("*\t"));
        let may_land = is_taken_somewhere || was_sent && !is_rejected;
        output.stderr.splice(
            ..0,
            format!("{}\n", verdict.unwrap_or_default()).into_bytes(),
        );
        self.stdout_of(output)
            .map_err(|error| PushFailure { error, may_land })?;
        self.cache.set_tip(commit);
        Ok(())
    }

    /// Reads an object that has been fetched or written.
    pub fn read(&self, id: ObjectId) -> Result<Option<ObjectReader>> {
        self.cache.read(id)
    }

    /// Stores an object that is to be pushed.
    pub fn write(&self, kind: ObjectKind, bytes: &[u8]) -> Result<ObjectId> {
        self.cache.write(kind, bytes)
    }

    /// Repacks the cache if needed, dropping the commits before the one that `oldest` returns.
    pub fn pack(&self, oldest: &dyn Fn() -> Result<Option<ObjectId>>) {
        if self.cache.is_untidy() && oldest().and_then(|oldest| self.cache.pack(oldest)).is_err() {
            self.forget();
        }
    }

    /// Deletes every cached object.
    pub fn forget(&self) {
        self.cache.clear();
    }
}

fn key(address: &str, reference: &str) -> String {
    match reference {
        DEFAULT_REF => digest::short(address),
        other => digest::short(&format!("{address} {other}")),
    }
}
