//! The remote of a simulation, and each machine's cache of it. The objects are real git objects.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use super::world::{On, world};
use crate::error::{Error, Result};
use crate::git::raw::{self, HashKind, ObjectKind, RawCommit, RawEntry};
use crate::git::{ObjectId, ObjectReader, PushFailure, Reach};
use crate::ledger::Remote;
use crate::time::Instant;

const HASH: HashKind = HashKind::Sha1;

/// Every object that anyone has made, and the one ref.
#[derive(Default)]
pub(super) struct Hub {
    objects: BTreeMap<ObjectId, (ObjectKind, Rc<[u8]>)>,
    /// The ref's commits, oldest first.
    line: Vec<ObjectId>,
    /// The record lines of all the ref's commits.
    pub published: String,
    /// Pushes that their senders have given up on, each with the tip that it expects.
    in_flight: Vec<(ObjectId, Option<ObjectId>)>,
    /// How often a clone has opened the first volume.
    pub volumes_read: usize,
    first_volumes: BTreeSet<ObjectId>,
}

/// The commits that a machine has, with all of their files.
#[derive(Clone, Default)]
pub(super) struct Objects {
    commits: BTreeSet<ObjectId>,
    has_fetched: bool,
}

impl Hub {
    fn write(&mut self, kind: ObjectKind, bytes: &[u8]) -> ObjectId {
        let id = raw::id_of(HASH, kind, bytes).unwrap();
        self.objects.insert(id, (kind, bytes.into()));
        id
    }

    fn commit(&self, id: ObjectId) -> RawCommit<'_> {
        RawCommit::parse(&self.objects[&id].1).unwrap()
    }

    fn entries(&self, tree: ObjectId) -> Vec<RawEntry> {
        raw::entries(&self.objects[&tree].1, HASH).collect()
    }

    /// Moves the ref to `commit` if it is still at `tip` (compare-and-swap).
    fn swap(&mut self, commit: ObjectId, tip: Option<ObjectId>) -> bool {
        if self.line.last().copied() != tip {
            return false;
        }
        let new: Vec<_> = std::iter::successors(Some(commit), |id| self.commit(*id).parent)
            .take_while(|id| Some(*id) != tip)
            .collect();
        assert_eq!(
            self.commit(*new.last().unwrap()).parent,
            tip,
            "a push is no fast-forward"
        );
        for id in new.into_iter().rev() {
            let files = self.entries(self.commit(id).tree);
            self.published += str::from_utf8(&self.objects[&files[0].id].1).unwrap();
            self.first_volumes.extend(
                files
                    .get(1)
                    .and_then(|folder| Some(self.entries(folder.id).first()?.id)),
            );
            self.line.push(id);
        }
        true
    }

    /// Delivers the pushes that are still in flight, and returns whether any was accepted.
    pub(super) fn land_late_pushes(&mut self) -> bool {
        std::mem::take(&mut self.in_flight)
            .into_iter()
            .any(|(commit, tip)| self.swap(commit, tip))
    }

    /// Pushes a commit whose volumes hide one record, by blanking it so that every length still fits.
    pub(super) fn spoil_volumes(&mut self, rng: &mut fastrand::Rng) -> Option<()> {
        let tip = *self.line.last()?;
        let mut root = self.entries(self.commit(tip).tree);
        let mut files = self.entries(root.get(1)?.id);
        let file = rng.choice(&mut files)?;
        let mut bytes = self.objects[&file.id].1.to_vec();
        let start = memchr::memmem::rfind(&bytes, crate::ledger::journal::line::START)?;
        let len = memchr::memchr(b'\n', &bytes[start..])?;
        bytes[start..start + len].fill(b'\n');
        file.id = self.write(ObjectKind::Blob, &bytes);
        root[0].id = self.write(ObjectKind::Blob, b"");
        root[1].id = self.write(ObjectKind::Tree, &raw::tree(files));
        let tree = self.write(ObjectKind::Tree, &raw::tree(root));
        let commit = self.write(
            ObjectKind::Commit,
            &RawCommit {
                tree,
                parent: Some(tip),
                rest: &raw::authored("Spoil", None, Instant::default()),
            }
            .encode(),
        );
        self.swap(commit, Some(tip)).then_some(())
    }
}

impl Remote for On {
    fn name(&self) -> String {
        "origin".into()
    }

    fn reference(&self) -> String {
        "journal".into()
    }

    fn key(&self) -> String {
        "origin".into()
    }

    fn hash_kind(&self) -> HashKind {
        HASH
    }

    fn fetch(&self, reach: Reach, limit: Duration) -> Result<Option<ObjectId>> {
        self.dial(limit)?;
        world(|world| {
            let line = world.hub.line.iter().rev();
            let held = &mut world.machines[self.0].objects;
            let count = match reach {
                Reach::Recent(_) if held.has_fetched => line
                    .clone()
                    .take_while(|id| !held.commits.contains(*id))
                    .count(),
                Reach::Recent(depth) => depth,
                Reach::All => usize::MAX,
            };
            held.commits.extend(line.clone().take(count));
            held.has_fetched = !world.hub.line.is_empty();
            Ok(world.hub.line.last().copied())
        })
    }

    fn push(
        &self,
        commit: ObjectId,
        tip: Option<ObjectId>,
        limit: Duration,
    ) -> Result<(), PushFailure> {
        self.dial(limit).map_err(|error| PushFailure {
            error,
            may_land: true,
        })?;
        world(|world| {
            let is_late = world.goes_wrong();
            world.hub.in_flight.extend(is_late.then_some((commit, tip)));
            let is_taken = !is_late && world.hub.swap(commit, tip);
            let is_answered = !is_late && !world.goes_wrong();
            world.trace.push(format!(
                "{} pushes; taken: {is_taken}, answered: {is_answered}",
                self.0
            ));
            if is_late && world.rng.bool() {
                world.pass(limit);
            }
            if is_taken && is_answered {
                return Ok(());
            }
            Err(PushFailure {
                error: Error::new("not accepted"),
                may_land: !is_answered,
            })
        })
    }

    fn read(&self, id: ObjectId) -> Result<Option<ObjectReader>> {
        world(|world| {
            let (kind, bytes) = world.hub.objects[&id].clone();
            world.hub.volumes_read += usize::from(world.hub.first_volumes.contains(&id));
            let is_held =
                kind != ObjectKind::Commit || world.machines[self.0].objects.commits.contains(&id);
            Ok(is_held.then(|| {
                (
                    bytes.len() as u64,
                    Box::new(std::io::Cursor::new(bytes)) as _,
                )
            }))
        })
    }

    fn write(&self, kind: ObjectKind, bytes: &[u8]) -> Result<ObjectId> {
        let id = world(|world| world.hub.write(kind, bytes));
        self.call(|machine| {
            machine
                .objects
                .commits
                .extend((kind == ObjectKind::Commit).then_some(id))
        })
        .map_err(|_| Error::new("killed"))?;
        Ok(id)
    }

    fn pack(&self, oldest: &dyn Fn() -> Result<Option<ObjectId>>) {
        if world(|world| world.rng.u8(..4) == 0)
            && let Some(oldest) = oldest().unwrap()
        {
            world(|world| {
                for id in world.hub.line.iter().take_while(|id| **id != oldest) {
                    world.machines[self.0].objects.commits.remove(id);
                }
            });
        }
    }

    fn forget(&self) {
        world(|world| world.machines[self.0].objects = Objects::default());
    }
}
