//! The commit gate, which checks the queue in a commit or in the staged changes. The gate writes nothing.

use crate::config::{self, Config, Queue};
use crate::error::{Error, Result};
use crate::git::{Node, ObjectId, Objects, Repo, Staged, UNSHALLOW, looks_like_id};
use crate::queue::Document;
use crate::queue::past::versions::VersionReader;
use crate::queue::rules::checks::judgement::Judgement;
use crate::sys::limit;
use crate::time::Instant;

/// An existing or staged commit, and the base commits that it is compared with.
pub struct Change {
    repo: Repo,
    objects: Objects,
    new: New,
    bases: Vec<ObjectId>,
    /// Whether the requested base commit is missing from this clone, as after a force push.
    pub is_base_gone: bool,
    at: Instant,
}

enum New {
    Staged(Staged),
    Commit(ObjectId),
}

impl Change {
    /// The commit that `git commit` would make now.
    pub fn staged(repo: &Repo, now: Instant) -> Result<Self> {
        Ok(Self {
            repo: repo.clone(),
            objects: repo.objects(),
            new: New::Staged(repo.staged()?),
            bases: repo.next_parents()?,
            is_base_gone: false,
            at: now,
        })
    }

    /// The commit at `revision`, compared with `base` if given, or else with each of its parents.
    pub fn commit(repo: &Repo, revision: &str, base: Option<&str>) -> Result<Self> {
        let mut objects = repo.objects();
        let id = repo.resolve(revision)?;
        let commit = objects.commit(id)?;
        let mut is_base_gone = false;
        let bases = match base {
            // CI services pass an all-zero id as the base of a branch's first push.
            Some(base) if base.len() >= 40 && base.bytes().all(|digit| digit == b'0') => {
                commit.parents
            }
            // Only a commit id is allowed to be missing. An unknown name is more likely a typo, and stays an error.
            Some(base) if looks_like_id(base) && base.bytes().any(|digit| digit != b'0') => {
                let found = repo.find(base)?;
                is_base_gone = found.is_none();
                Vec::from_iter(found)
            }
            Some(base) => vec![repo.resolve(base)?],
            None => commit.parents,
        };
        if repo.shallow_boundary().contains(&id) && !bases.iter().all(|base| repo.has(*base)) {
            let error = Error::new(format!("the parent of {revision} is not in this clone"));
            return Err(error.hint(UNSHALLOW));
        }
        Ok(Self {
            repo: repo.clone(),
            objects,
            new: New::Commit(id),
            bases,
            is_base_gone,
            at: commit.time,
        })
    }

    fn new_file(&mut self, path: &str) -> Result<Option<ObjectId>> {
        match &self.new {
            New::Staged(staged) => staged.file(&mut self.objects, path),
            New::Commit(commit) => self.objects.file(*commit, path),
        }
    }

    /// The config in the new commit, if the commit has a config file.
    pub fn config(&mut self) -> Result<Option<Config>> {
        let origin = match self.new {
            New::Staged(_) => format!("the staged {}", config::FILE_NAME),
            New::Commit(commit) => format!("{}:{}", commit.to_hex_with_len(12), config::FILE_NAME),
        };
        self.new_file(config::FILE_NAME)?
            .map(|blob| self.read_config(blob, &origin))
            .transpose()
    }

    /// Whether the change is staged and its config file is the same as HEAD's.
    pub fn keeps_config(&mut self) -> Result<bool> {
        let (New::Staged(_), Some(&head)) = (&self.new, self.bases.first()) else {
            return Ok(false);
        };
        Ok(self.objects.file(head, config::FILE_NAME)? == self.new_file(config::FILE_NAME)?)
    }

    /// Whether the new commit has the queue, and has it as one of its bases does.
    pub fn leaves_as_it_is(&mut self, queue: &Queue) -> Result<bool> {
        let Some(new) = self.new_node(&queue.path)? else {
            return Ok(false);
        };
        for base in &self.bases {
            if self.objects.node(*base, &queue.path)?.as_ref() == Some(&new) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn new_node(&mut self, path: &str) -> Result<Option<Node>> {
        match &self.new {
            New::Staged(staged) => staged.node(&mut self.objects, path),
            New::Commit(commit) => self.objects.node(*commit, path),
        }
    }

    fn read_config(&mut self, blob: ObjectId, origin: &str) -> Result<Config> {
        Config::parse(
            self.objects
                .content(blob, config::FILE_NAME, limit::CONFIG)?
                .map_err(|error| error.within(origin))?,
            origin,
        )
    }

    /// The queue in a base commit, under its old path if this change moves it.
    fn old_node(&mut self, base: ObjectId, name: &str, queue: &Queue) -> Result<Option<Node>> {
        if let Some(node) = self.objects.node(base, &queue.path)? {
            return Ok(Some(node));
        }
        let config = self
            .objects
            .file(base, config::FILE_NAME)?
            .and_then(|blob| self.read_config(blob, "").ok());
        let former = config
            .and_then(|mut config| config.queues.remove(name))
            .unwrap_or_default();
        self.objects.node(base, &former.path)
    }

    /// The queue's violations after the change. Only those that the change introduces are blocking. Returns `None` if
    /// the queue is missing, except that staged changes pass silently if no base had the queue either.
    pub fn judge(
        &mut self,
        name: &str,
        queue: &Queue,
        sent_from: &dyn Fn(&Document) -> Vec<crate::queue::Sent>,
    ) -> Result<Option<Judgement>> {
        let mut olds = Vec::new();
        for base in self.bases.clone() {
            olds.extend(self.old_node(base, name, queue)?);
        }
        let new = self.new_node(&queue.path)?;
        let at = self.at;
        let nothing = || {
            Judgement::of(
                Ok(Document::default()),
                queue,
                at,
                &|_| Vec::new(),
                &mut |_| false,
            )
        };
        let Some(new) = new else {
            // Git does not track empty folders, so a queue folder disappears when its last post is sent.
            let was_folder = olds.iter().any(|old| matches!(old, Node::Folder(_)));
            let never_was = olds.is_empty() && matches!(self.new, New::Staged(_));
            return Ok(if was_folder || never_was {
                Some(nothing())
            } else {
                None
            });
        };
        if olds.contains(&new) {
            return Ok(Some(nothing()));
        }
        // Both versions are read against the new list of sent ids, so that recording a send violates no rule.
        let sent = queue
            .sent
            .as_ref()
            .map(|list| self.new_file(&list.path))
            .transpose()?
            .flatten();
        let mut reader = VersionReader::new(&self.repo, queue);
        let mut judgement = Judgement::of(
            reader.read(&new, sent)?,
            queue,
            at,
            sent_from,
            &mut |path| !matches!(self.new_file(path), Ok(None)),
        );
        for old in olds {
            if judgement.count(true) > 0 {
                judgement.forgive(&reader.read(&old, sent)?, queue);
            }
        }
        Ok(Some(judgement))
    }
}
