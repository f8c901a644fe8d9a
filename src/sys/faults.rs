//! Fault injection for tests: fails the nth storage call of this thread, and simulates a power cut.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;

/// Which storage call fails, and how.
#[derive(Debug, Clone, Copy)]
pub struct Fault {
    pub nth: usize,
    /// Whether every later call fails too, which on disk also simulates a killed process.
    pub lasting: bool,
    pub errno: Errno,
    /// How much of a failing write gets through, in percent.
    pub written: usize,
}

impl Fault {
    /// Every kind of fault at the nth call.
    pub fn all_at(nth: usize) -> impl Iterator<Item = Self> {
        let kinds = [(Errno::EIO, 0), (Errno::ENOSPC, 40), (Errno::ENOSPC, 99)];
        let lastings = [false, true].into_iter();
        lastings.flat_map(move |lasting| {
            kinds.map(|(errno, written)| Self {
                nth,
                lasting,
                errno,
                written,
            })
        })
    }
}

#[derive(Default)]
struct Disk {
    fault: Option<Fault>,
    calls: usize,
    /// What a power cut would leave of each inode.
    contents: HashMap<u64, Vec<u8>>,
    /// What a power cut would leave of each folder. The open handles keep inode numbers from being reused.
    folders: HashMap<PathBuf, Vec<(PathBuf, File)>>,
    pinned: Vec<File>,
}

thread_local! {
    static DISK: RefCell<Disk> = RefCell::default();
}

/// Runs `action` under `fault`, and says whether the fault was reached.
pub fn inject<T>(fault: Fault, action: impl FnOnce() -> T) -> (T, bool) {
    DISK.with_borrow_mut(|disk| (disk.fault, disk.calls) = (Some(fault), 0));
    let result = action();
    DISK.with_borrow_mut(|disk| disk.fault = None);
    (result, DISK.with_borrow(|disk| disk.calls > fault.nth))
}

/// Leaves in `dir` only the names that were synced, each with only the bytes that were synced.
pub fn power_cut(dir: &Path) {
    let mut disk = DISK.take();
    for entry in fs::read_dir(dir).unwrap() {
        let path = entry.unwrap().path();
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(path))
            .unwrap();
    }
    for (path, file) in disk.folders.remove(dir).unwrap_or_default() {
        fs::write(
            path,
            disk.contents
                .remove(&file.metadata().unwrap().ino())
                .unwrap_or_default(),
        )
        .unwrap();
    }
}

fn next_fault() -> Option<Fault> {
    DISK.with_borrow_mut(|disk| {
        disk.calls += 1;
        disk.fault
            .filter(|fault| disk.calls == fault.nth + 1 || fault.lasting && disk.calls > fault.nth)
    })
}

/// Counts a storage call, and fails it if the injected fault applies to it.
pub fn call() -> io::Result<()> {
    next_fault().map_or(Ok(()), |fault| Err(fault.errno.into()))
}

/// As [`call`], but a failing write lets some of its bytes through.
pub fn write(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    let Some(fault) = next_fault() else {
        return Ok(());
    };
    file.write_all(&bytes[..bytes.len() * fault.written / 100])?;
    Err(fault.errno.into())
}

/// As [`call`], but a successful sync also records what a power cut would leave of the file.
pub fn sync(file: &File) -> io::Result<()> {
    call()?;
    let metadata = file.metadata()?;
    let mut bytes = vec![0; metadata.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    DISK.with_borrow_mut(|disk| {
        disk.contents.insert(metadata.ino(), bytes);
        file.try_clone().map(|file| disk.pinned.push(file))
    })
}

/// As [`call`], but a successful sync also records what a power cut would leave of the folder.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    call()?;
    let paths = fs::read_dir(dir)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_file());
    let names = paths
        .filter_map(|path| File::open(&path).ok().map(|file| (path, file)))
        .collect();
    DISK.with_borrow_mut(|disk| disk.folders.insert(dir.to_owned(), names));
    Ok(())
}
