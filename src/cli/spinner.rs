//! A sign of life on a terminal, for work whose size is not known and that is nearly always quick.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::Ui;

const DELAY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

/// Work inside other work shows nothing of its own.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// It appears after a second, and is gone when it is dropped.
pub struct Spinner(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Spinner {
    pub fn start(ui: Ui, doing: &'static str) -> Self {
        if ui.quiet || !std::io::stderr().is_terminal() || IS_TAKEN.swap(true, Ordering::Relaxed) {
            return Self(None);
        }
        let (stop, stopped) = mpsc::channel();
        let drawing = thread::spawn(move || {
            let mut bar = None;
            let mut wait = DELAY;
            while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                bar.get_or_insert_with(|| {
                    ui.progress(&format!("{{spinner}} {doing}: {{elapsed}}"))
                        .with_elapsed(DELAY)
                })
                .tick();
                wait = TICK;
            }
        });
        Self(Some((stop, drawing)))
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        if let Some((stop, drawing)) = self.0.take() {
            drop(stop);
            let _ = drawing.join();
            IS_TAKEN.store(false, Ordering::Relaxed);
        }
    }
}
