//! The machines of a simulation: their disks and clocks, and the remote between them.
//!
//! One thread runs one world. Whenever a command waits for the network, other clones may run, so
//! every gap between reading the remote and writing to it is raced.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::remote::{Hub, Objects};
use super::setup;
use crate::error::{Error, Result};
use crate::git::{ObjectId, Repo};
use crate::ledger::journal::line::{Signer, Writer};
use crate::ledger::journal::{self, Guard, Journal, Medium, SideFile, Stat, Storage};
use crate::ledger::policy::Policy;
use crate::ledger::{Ledger, Link};
use crate::time::{Clock, HostClock, Instant, Span};
use crate::workspace::{Listener, Workspace};

const TIMEOUT: Duration = Duration::from_secs(30);

/// The number of the last commit.
pub(super) const NEWEST_COMMIT: i64 = 101;

/// Everything outside the commands.
#[derive(Default)]
pub(super) struct World {
    pub rng: fastrand::Rng,
    /// The chance that any one thing goes wrong.
    pub fault_rate: f64,
    pub time: Instant,
    elapsed: Duration,
    pub machines: Vec<Machine>,
    pub hub: Hub,
    pub trace: Vec<String>,
}

/// One clone, on a machine that runs one command at a time.
#[derive(Clone, Default)]
pub(super) struct Machine {
    pub objects: Objects,
    /// The range of the command's upcoming appends that find the disk full, and whether any append has done so.
    pub full_for: std::ops::Range<u32>,
    pub has_been_full: bool,
    pub journal: Option<Vec<u8>>,
    /// How much of the journal would survive a power cut.
    synced: usize,
    /// The machine's caches and notes.
    pub files: BTreeMap<SideFile, Vec<u8>>,
    /// Whether the machine's config has been loosened since the seal.
    pub is_tampered: bool,
    /// Whether the machine's config gives each slot more grace than the other clones' configs do.
    pub is_lenient: bool,
    /// The machine's clock skew: the time ahead, and the time behind.
    pub skew: (Span, Span),
    pub is_cut_off: bool,
    /// The number of calls left before the machine's command is killed.
    pub fuse: Option<u32>,
}

thread_local! {
    static WORLD: RefCell<World> = RefCell::default();
    /// The repository that all the clones share, and a journal's place that exists only because a workspace needs one.
    static REPO: (tempfile::TempDir, Repo, Arc<Journal>) = {
        let dir = tempfile::tempdir().unwrap();
        let repo = Repo::create_bare(dir.path());
        let journal = Arc::new(Journal::usual(&repo));
        (dir, repo, journal)
    };
    /// That repository's commits, oldest first.
    pub(super) static HISTORY: Vec<ObjectId> = REPO.with(|(_, repo, _)| repo.write_history(NEWEST_COMMIT as usize + 1));
}

/// Works on this thread's world. `change` must not call into a ledger.
pub(super) fn world<T>(change: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(change)
}

impl World {
    pub(super) fn goes_wrong(&mut self) -> bool {
        self.rng.f64() < self.fault_rate
    }

    pub(super) fn pass(&mut self, time: Duration) {
        self.elapsed += time;
        self.time = self.time + Span::from(time);
    }

    /// Lets the pushes that are still under way reach the remote.
    pub(super) fn land_late_pushes(&mut self) {
        let landed = self.hub.land_late_pushes();
        self.trace
            .extend(landed.then(|| "a push arrives late".into()));
    }
}

impl Machine {
    /// Counts one call by the machine's command, and returns whether the command is still alive to make it.
    pub(super) fn survives(&mut self) -> bool {
        self.fuse = self.fuse.map(|calls| calls.saturating_sub(1));
        self.fuse != Some(0)
    }

    pub(super) fn cut_power(&mut self) {
        if let Some(journal) = &mut self.journal {
            journal.truncate(self.synced);
        }
    }
}

/// A command's handle on the machine with this index.
#[derive(Clone, Copy)]
pub(super) struct On(pub usize);

impl On {
    /// The workspace that a command opens on this machine.
    pub(super) fn workspace(self) -> Workspace {
        self.signing(None)
    }

    pub(super) fn signing(self, signer: Option<Signer>) -> Workspace {
        let writer = Writer {
            signer,
            ..Writer::default()
        };
        let ledger = Ledger::new(
            Arc::new(self),
            Arc::new(self),
            Some(self.link()),
            writer,
            |_| {},
        );
        let (repo, journal) = REPO.with(|(_, repo, journal)| (repo.clone(), journal.clone()));
        let found = world(|world| {
            let machine = &world.machines[self.0];
            setup::found(machine.is_tampered, machine.is_lenient)
        });
        let policy = Policy::with_config(&repo, Arc::new(self), found);
        let clock = Arc::new(HostClock::new(None));
        let workspace = Workspace::of_parts(repo, journal, clock, ledger, policy, Arc::new(self));
        // No commit has the config, and git is not started to find that out.
        workspace.config_committed_at.get_or_init(|| None);
        workspace
    }

    pub(super) fn link(self) -> Link {
        Link {
            remote: Box::new(self),
            timeout: TIMEOUT,
            may_create: true,
        }
    }

    pub(super) fn call<T>(self, action: impl FnOnce(&mut Machine) -> T) -> io::Result<T> {
        world(|world| {
            let machine = &mut world.machines[self.0];
            // Any cache or note may be deleted at any moment.
            if !machine.files.is_empty() && world.rng.f64() < world.fault_rate / 50.0 {
                let lost = machine
                    .files
                    .keys()
                    .nth(world.rng.usize(..machine.files.len()))
                    .cloned();
                machine.files.remove(&lost.unwrap());
            }
            machine
                .survives()
                .then(|| action(machine))
                .ok_or_else(|| io::Error::other("killed"))
        })
    }

    /// Sends a request, which may be lost or overtaken.
    pub(super) fn dial(self, limit: Duration) -> Result<()> {
        super::let_others_run();
        self.call(|_| ()).map_err(|_| Error::new("killed"))?;
        world(|world| {
            let is_lost =
                world.machines[self.0].is_cut_off || limit.is_zero() || world.goes_wrong();
            let hangs = is_lost && world.rng.bool();
            world.pass(if hangs {
                limit
            } else {
                Duration::from_millis(40)
            });
            if world.rng.u8(..4) == 0 {
                world.land_late_pushes();
            }
            if is_lost {
                Err(Error::new("no answer"))
            } else {
                Ok(())
            }
        })
    }
}

impl Listener for On {
    fn warn(&self, _: &Error) {}

    fn note(&self, _: &str) {}
}

impl Clock for On {
    fn now(&self) -> Instant {
        world(|world| {
            let (ahead, behind) = world.machines[self.0].skew;
            (world.time + ahead - behind).to_millis()
        })
    }

    fn elapsed(&self) -> Duration {
        world(|world| world.elapsed)
    }

    fn pause(&self, most: Duration) {
        world(|world| {
            let share = world.rng.f64();
            world.pass(most.mul_f64(share));
        });
    }
}

impl Storage for On {
    fn name(&self) -> String {
        "the journal".into()
    }

    fn open(&self) -> Result<Option<(Arc<dyn Medium>, u64)>> {
        let len = self.call(|machine| machine.journal.as_ref().map(Vec::len));
        let len = len.map_err(|_| Error::new("killed"))?;
        Ok(len.map(|len| (Arc::new(*self) as Arc<dyn Medium>, len as u64)))
    }

    fn create(&self) -> Result<(Arc<dyn Medium>, u64)> {
        let len = self.call(|machine| machine.journal.get_or_insert_default().len());
        Ok((
            Arc::new(*self),
            len.map_err(|_| Error::new("killed"))? as u64,
        ))
    }

    fn lock(&self) -> Result<Guard> {
        Ok(Box::new(()))
    }

    fn lock_within(&self, _: Duration) -> Option<Guard> {
        self.lock().ok()
    }

    fn lock_sync(&self, _: Duration) -> Result<Option<Guard>> {
        Ok(Some(Box::new(())))
    }

    fn quarantine(&self, _: &[u8]) -> Result<()> {
        self.call(|_| ()).map_err(|_| Error::new("killed"))
    }

    fn load(&self, file: &SideFile) -> Option<Vec<u8>> {
        self.call(|machine| machine.files.get(file).cloned()).ok()?
    }

    fn open_cache(&self, cache: &journal::Cache) -> Option<Arc<dyn Medium>> {
        Some(Arc::new(Cache(self.load(cache)?)))
    }

    fn save(&self, file: &SideFile, bytes: &[u8]) {
        let _ = self.call(|machine| machine.files.insert(file.clone(), bytes.into()));
    }

    fn discard(&self, file: &SideFile) {
        let _ = self.call(|machine| machine.files.remove(file));
    }
}

impl Medium for On {
    /// The simulated journal's metadata. A checksum stands in for the file's timestamps.
    fn stat(&self) -> io::Result<Stat> {
        self.call(|machine| {
            let journal = machine.journal.as_deref().unwrap_or_default();
            Stat {
                len: journal.len() as u64,
                changed: (crc32fast::hash(journal).into(), 0),
                ..Stat::default()
            }
        })
    }

    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        self.call(|machine| {
            let rest = machine
                .journal
                .as_ref()
                .and_then(|journal| journal.get(offset as usize..))
                .unwrap_or_default();
            rest[..len.min(rest.len())].into()
        })
    }

    /// Appends in two parts, so that a command can be killed in the middle of a write.
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let (first, second) = bytes.split_at(world(|world| world.rng.usize(..bytes.len())));
        let is_full = self.call(|machine| {
            let is_full = machine.full_for.contains(&0);
            machine.full_for =
                machine.full_for.start.saturating_sub(1)..machine.full_for.end.saturating_sub(1);
            machine.has_been_full |= is_full;
            is_full
        })?;
        if is_full {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.call(|machine| machine.journal.get_or_insert_default().extend(first))?;
        self.call(|machine| machine.journal.get_or_insert_default().extend(second))
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.call(|machine| {
            machine
                .journal
                .get_or_insert_default()
                .truncate(len as usize);
            machine.synced = machine.synced.min(len as usize);
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.call(|machine| machine.synced = machine.journal.as_ref().map_or(0, Vec::len))
    }
}

/// A cache as it was when it was opened.
struct Cache(Vec<u8>);

impl Medium for Cache {
    fn stat(&self) -> io::Result<Stat> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let rest = self.0.get(offset as usize..).unwrap_or_default();
        Ok(rest[..len.min(rest.len())].into())
    }

    fn append(&self, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn truncate(&self, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
