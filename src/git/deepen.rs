//! Fetching commits that the clone lacks, without moving any of its refs or its shallow boundary.
//!
//! The commits go into the user's object store, where nothing refers to them and `git gc` may drop them. In a shallow
//! clone git would not look past the shallow boundary, so it is given a temporary boundary file instead.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::program::{Boundary, Git, GitCommand};
use super::store::ObjectCache;
use super::{ObjectId, Repo, settings};
use crate::error::{Context, Result};

const FETCH: [&str; 7] = [
    "fetch",
    "--progress",
    "--no-tags",
    "--no-prune",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
    "--refmap=",
];
/// The shortest timeout for a fetch that reports no progress. Git prints nothing while it checks a fetched pack.
const SHORTEST_SILENCE: Duration = Duration::from_secs(10);

/// How much more history a shallow clone fetches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FetchDepth {
    /// Enough history for most questions about recent deploys.
    Recent,
    Whole,
}

/// Which commits a server may be asked for by id.
#[derive(Clone, Copy)]
enum Wants {
    AnyCommit,
    OnlyTips,
}

impl Repo {
    /// Whether git's view of the history is cut off.
    pub fn is_shallow(&self) -> bool {
        !self.shallow_boundary().is_empty()
    }

    /// A view of this repository in which the history of HEAD and of `tips` continues past the shallow boundary, and
    /// ends only where commits are really missing.
    pub fn past_boundary(&self, tips: &[ObjectId]) -> Result<Self> {
        let mut objects = self.objects();
        let mut seen = HashSet::default();
        let mut commits = Vec::new();
        let mut pending = Vec::from_iter(
            tips.iter()
                .copied()
                .chain(self.head()?)
                .filter(|id| self.has(*id)),
        );
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                let parents = objects.commit(id)?.parents;
                if parents.iter().all(|parent| self.has(*parent)) {
                    pending.extend(parents)
                } else {
                    commits.push(id)
                }
            }
        }
        let list = || {
            let mut file = tempfile::NamedTempFile::new()?;
            file.write_all(
                String::from_iter(commits.iter().map(|id| format!("{id}\n"))).as_bytes(),
            )?;
            Ok::<_, std::io::Error>(file)
        };
        let file = list().context(|| "cannot write a temporary file")?;
        let mut view = self.clone();
        view.git = Git {
            boundary: Some(Arc::new(Boundary { commits, file })),
            ..view.git
        };
        Ok(view)
    }

    /// Whether this clone has every object that a checkout of `commit` could read, including its history.
    pub fn is_whole(&self, commit: ObjectId) -> bool {
        let arguments = [
            "rev-list",
            "--quiet",
            "--objects",
            "--missing=allow-promisor",
            &commit.to_string(),
            "--not",
            "--all",
        ];
        self.has(commit) && self.git.command(&arguments).output().is_ok()
    }

    /// Runs `git gc --auto`, as git does after a fetch of its own. Another user's repository is skipped, since gc could
    /// leave files there that the owner cannot replace.
    fn collect_garbage(&self) {
        if self
            .common_dir()
            .metadata()
            .is_ok_and(|folder| folder.uid() == nix::unistd::geteuid().as_raw())
        {
            let _ = self.git.command(&["gc", "--auto", "--quiet"]).output();
        }
    }

    /// Fetches the `wanted` commits from `address`. A shallow clone also gets more of their history and of HEAD's.
    /// `earlier` is a commit that an earlier call fetched. `limit` is how long the fetch may run without progress.
    pub fn fetch_commits(
        &self,
        address: &str,
        wanted: &[ObjectId],
        earlier: Option<ObjectId>,
        depth: FetchDepth,
        limit: Duration,
    ) -> Result<()> {
        let began = std::time::Instant::now();
        let refused = match self.fetch_ids(address, wanted, earlier, depth, limit, Wants::AnyCommit)
        {
            Err(error) if began.elapsed() < limit => error,
            done => return done,
        };
        // A server that speaks protocol v0 gives only the commits that its refs point at, with their history.
        let tips = Vec::from_iter(
            self.remote_branches(address, limit)
                .map_err(|_| refused)?
                .tips
                .into_values(),
        );
        self.fetch_ids(address, &tips, earlier, depth, limit, Wants::OnlyTips)
    }

    fn fetch_ids(
        &self,
        address: &str,
        wanted: &[ObjectId],
        earlier: Option<ObjectId>,
        depth: FetchDepth,
        limit: Duration,
        reach: Wants,
    ) -> Result<()> {
        let missing = wanted.iter().copied().filter(|id| !self.has(*id));
        let earlier = earlier.filter(|id| self.has(*id));
        let fetch = |command: GitCommand, wanted: Vec<ObjectId>| {
            if wanted.is_empty() {
                return Ok(());
            }
            command
                .args(["--", address])
                .args(wanted.iter().map(ObjectId::to_string))
                .silence_limit(limit.max(SHORTEST_SILENCE))
                .output()?;
            self.collect_garbage();
            Ok(())
        };
        if !self.is_shallow() {
            // The objects stay in a pack, since loose objects could add a folder that another user cannot write to.
            let settings = [
                "-c",
                "fetch.unpackLimit=1",
                "-c",
                "gc.auto=0",
                "-c",
                "maintenance.auto=false",
                "-c",
                "fetch.writeCommitGraph=false",
            ];
            let command = self.git.command(&settings).args(FETCH);
            // No ref points to the commits fetched earlier, so without a negotiation tip git would fetch them again.
            let command = command.args(earlier.iter().flat_map(|id| {
                [
                    format!("--negotiation-tip={id}"),
                    "--negotiation-tip=refs/*".into(),
                ]
            }));
            return fetch(command, missing.collect());
        }

        // `git fetch --depth` rewrites the `shallow` file, so the fetch runs in a temporary git directory.
        let boundary = self
            .past_boundary(&[wanted, earlier.as_slice()].concat())?
            .shallow_boundary();
        let folder = tempfile::tempdir().context(|| "cannot make a temporary folder")?;
        let scratch = ObjectCache::new(self, folder.path().into());
        scratch.prepare()?;
        let listed = String::from_iter(boundary.iter().map(|id| format!("{id}\n")));
        std::fs::write(folder.path().join("shallow"), listed)
            .context(|| "cannot write a temporary file")?;
        // A partial clone advertises no tip, or the remote would send deltas against files that the clone lacks.
        let is_partial = self
            .setting(&format!("remote.{address}.promisor"))
            .is_some();
        let filter = self
            .setting(&format!("remote.{address}.partialclonefilter"))
            .map(|(filter, _)| format!("--filter={filter}"));
        if !is_partial && let Some(tip) = earlier.or(self.head()?) {
            scratch.set_tip(tip);
        }
        let settings =
            settings::as_environment(self.git.command::<&str>(&[]), scratch.command(&[]))?;
        let command = scratch
            .command(&FETCH)
            .args(filter)
            .envs(settings)
            .env("GIT_OBJECT_DIRECTORY", self.common_dir().join("objects"))
            .arg(match depth {
                FetchDepth::Recent => "--depth=100",
                FetchDepth::Whole => "--depth=2147483647",
            });
        match reach {
            Wants::AnyCommit => fetch(command, missing.chain(boundary).collect()),
            Wants::OnlyTips => fetch(command, wanted.to_vec()),
        }
    }
}
