//! The process that passes a command's output on, and keeps a copy.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::excerpt::Excerpt;
use super::{FAILED, Orders, OutputMode};
use crate::sys::secrets::Masker;

/// The name of the hidden subcommand that runs the relay.
pub const RELAY: &str = "relay";
/// The size of the read buffer. It is as large as a pipe can be, so that one read empties the pipe.
const BUFFER: usize = 1 << 20;
/// The most bytes of an unfinished line that are buffered. A line is logged only when it ends, so that output from the
/// other stream cannot split it.
const LONGEST_LINE: usize = 64 << 10;
/// How many bytes of an overlong line stay buffered, since they may hold the start of a secret.
const OVERLAP: usize = 8 << 10;
/// The shortest interval between rewrites of a full log. Once the log is full, each update rewrites all its output.
const REWRITE_EVERY: Duration = Duration::from_secs(1);

/// One of the command's two streams.
struct Stream {
    pipe: File,
    /// Where the stream's output is passed on to; `None` once nobody reads that output any more.
    out: Option<File>,
    unfinished_line: Vec<u8>,
    /// What has not been shown, while the output is withheld.
    withheld: Option<Excerpt>,
    is_masked: bool,
    is_open: bool,
}

/// The copy of both streams. If the log file cannot be written, only the file is lost.
struct Log {
    excerpt: Excerpt,
    /// The log file, and the offset at which the output begins in it.
    file: Option<(File, u64)>,
    /// When the file first fell behind the excerpt.
    stale_since: Option<Instant>,
}

/// Runs the relay as `orders` describe, until every writer has closed the pipes.
pub fn relay(orders: &str) -> io::Result<()> {
    let Orders { pipes, log, mode } = serde_json::from_str(orders)?;

    // SIGXFSZ is caught, so that exceeding a file size limit loses only the log and does not kill the relay.
    signal_hook::flag::register(
        signal_hook::consts::SIGXFSZ,
        std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false)),
    )?;
    let own = |stream: BorrowedFd<'_>| stream.try_clone_to_owned().map(File::from);
    let mut control = own(io::stdin().as_fd()).ok();
    let outs = [own(io::stdout().as_fd()), own(io::stderr().as_fd())];
    // A reader of the standard streams waits until every copy is closed, so only the copies in use stay open.
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null)
        .and(nix::unistd::dup2_stdout(&null))
        .and(nix::unistd::dup2_stderr(&null))?;

    #[expect(unsafe_code)]
    // SAFETY: `run` left this descriptor open for this process, in which nothing else owns it.
    let adopt = |pipe| unsafe { File::from_raw_fd(pipe) };
    let stream = |(pipe, out): (Option<i32>, io::Result<File>)| {
        Some(Stream {
            pipe: adopt(pipe?),
            out: out.ok(),
            unfinished_line: Vec::new(),
            withheld: (mode == OutputMode::OnFailure).then(Excerpt::default),
            is_masked: mode == OutputMode::Masked,
            is_open: true,
        })
    };
    let mut streams: Vec<_> = pipes.into_iter().zip(outs).filter_map(stream).collect();
    let file = log.and_then(|path| File::options().write(true).open(path).ok());
    let file =
        file.and_then(|mut file| file.seek(SeekFrom::End(0)).ok().map(|start| (file, start)));
    let mut log = Some(Log {
        excerpt: Excerpt::default(),
        file,
        stale_since: None,
    });

    let mut buffer = vec![0; BUFFER];
    while control.is_some() || streams.iter().any(|stream| stream.is_open) {
        let open = streams
            .iter()
            .filter(|stream| stream.is_open)
            .map(|stream| &stream.pipe);
        let is_stale = log.as_ref().is_some_and(|log| log.stale_since.is_some());
        wait(
            open.chain(&control),
            if is_stale {
                PollTimeout::from(250_u8)
            } else {
                PollTimeout::NONE
            },
        );
        // The control socket is polled first, so that the reads below get all the output written before `run`'s
        // message.
        let word = control.take_if(|control| wait([&*control], PollTimeout::ZERO));
        streams
            .iter_mut()
            .for_each(|stream| stream.pump(&mut buffer, log.as_mut()));
        log.iter_mut()
            .filter(|log| {
                log.stale_since
                    .is_some_and(|since| since.elapsed() >= REWRITE_EVERY)
            })
            .for_each(Log::rewrite);
        // If `run` was killed it sends no message, and logging continues until the command ends.
        if let Some(mut control) = word
            && let Ok(1) = control.read(&mut buffer[..1])
        {
            let kept = conclude(&mut streams, log.take(), buffer[0] == FAILED);
            let _ = control.write_all(&kept);
        }
    }
    conclude(&mut streams, log, true);
    Ok(())
}

/// Whether any of the files can be read, or has been closed, within `timeout`.
fn wait<'a>(files: impl IntoIterator<Item = &'a File>, timeout: PollTimeout) -> bool {
    let mut polled: Vec<_> = files
        .into_iter()
        .map(|file| PollFd::new(file.as_fd(), PollFlags::POLLIN))
        .collect();
    poll(&mut polled, timeout).is_ok_and(|ready| ready > 0)
}

/// Completes the log and, after a failure, shows what was withheld. Returns what the log holds.
fn conclude(streams: &mut [Stream], log: Option<Log>, has_failed: bool) -> Vec<u8> {
    let Some(mut log) = log else {
        return Vec::new();
    };
    for stream in streams {
        stream.keep(Some(&mut log), true);
        match stream.withheld.take() {
            Some(withheld) if has_failed => stream.show(&withheld.bytes()),
            Some(_) => stream.out = None,
            None => {}
        }
    }
    log.rewrite();
    log.excerpt.bytes()
}

impl Stream {
    fn pump(&mut self, buffer: &mut [u8], log: Option<&mut Log>) {
        if !self.is_open || !wait([&self.pipe], PollTimeout::ZERO) {
            return;
        }
        let len = self.pipe.read(buffer).unwrap_or(0);
        let bytes = &buffer[..len];
        self.is_open = len > 0;
        if log.is_some() || self.is_masked {
            self.unfinished_line.extend(bytes);
            self.keep(log, !self.is_open);
        }
        match &mut self.withheld {
            Some(withheld) => withheld.push(bytes),
            None if !self.is_open => self.out = None,
            None if !self.is_masked => self.show(bytes),
            None => {}
        }
    }

    /// Masks the complete lines, or all buffered bytes if `is_end`, and adds them to the log.
    fn keep(&mut self, log: Option<&mut Log>, is_end: bool) {
        let pending = &mut self.unfinished_line;
        let whole = memchr::memrchr(b'\n', pending).map_or(0, |newline| newline + 1);
        let is_too_long = !is_end && pending.len() - whole > LONGEST_LINE;
        let ready = if is_end || is_too_long {
            pending.len()
        } else {
            whole
        };
        let mut masked = Masker::current().output(pending.drain(..ready).as_slice());
        if is_too_long {
            *pending = masked.split_off(masked.len().saturating_sub(OVERLAP));
        }
        log.into_iter().for_each(|log| log.add(&masked));
        if self.is_masked {
            self.show(&masked);
        }
    }

    /// Passes `bytes` on. Waits for a slow reader, even if another process has made the descriptor non-blocking.
    fn show(&mut self, mut bytes: &[u8]) {
        while let Some(out) = self.out.as_mut()
            && !bytes.is_empty()
        {
            match out.write(bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                    ) =>
                {
                    let _ = poll(
                        &mut [PollFd::new(out.as_fd(), PollFlags::POLLOUT)],
                        PollTimeout::NONE,
                    );
                }
                Err(_) => self.out = None,
            }
        }
    }
}

impl Log {
    fn add(&mut self, bytes: &[u8]) {
        self.excerpt.push(bytes);
        if self.excerpt.is_whole() {
            self.file
                .take_if(|(file, _)| file.write_all(bytes).is_err());
        } else {
            self.stale_since.get_or_insert_with(Instant::now);
        }
    }

    fn rewrite(&mut self) {
        if let (Some(_), Some((file, start))) = (self.stale_since.take(), &self.file) {
            let bytes = self.excerpt.bytes();
            let _ = file
                .write_all_at(&bytes, *start)
                .and_then(|()| file.set_len(start + bytes.len() as u64));
        }
    }
}
