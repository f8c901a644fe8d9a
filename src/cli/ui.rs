//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::error::{Context, Error, Refusal, Result};
use crate::sys::terminal::{Text, Tone, explain};
use crate::workspace::Listener;

#[derive(Debug, Clone, Copy)]
pub struct Ui {
    pub json: bool,
    pub quiet: bool,
}

impl Ui {
    /// The answer of a command that exists to give one.
    pub fn show(self, json: &impl Serialize, text: impl FnOnce() -> Text) -> Result<()> {
        if self.json {
            let mut document = serde_json::to_vec(json).context(|| "cannot encode the result")?;
            document.push(b'\n');
            self.raw(&document)
        } else if self.quiet {
            Ok(())
        } else {
            written(print(&text()))
        }
    }

    /// Word of something that has been done, which a failure to print cannot undo.
    pub fn confirm(self, json: &impl Serialize, text: impl FnOnce() -> Text) {
        let _ = self.show(json, text);
    }

    /// Output that is for another program to read.
    pub fn raw(self, bytes: &[u8]) -> Result<()> {
        let mut stdout = std::io::stdout().lock();
        written(stdout.write_all(bytes).and_then(|()| stdout.flush()))
    }

    pub fn aside(self, text: &Text) {
        let _ = anstream::stderr()
            .lock()
            .write_all(text.as_str().as_bytes());
    }

    pub fn note(self, message: impl Display) {
        if !self.quiet {
            self.aside(&Text::default().tagged(Tone::Strong, "kittyclaw: ", message));
        }
    }

    pub fn warn(self, message: impl Display) {
        self.aside(&Text::default().tagged(Tone::Warn, "warning: ", message));
    }

    /// An error that does not stop the command.
    pub fn warn_of(self, error: &Error) {
        self.aside(&explain(Tone::Warn, "warning: ", error));
    }

    pub fn error(self, error: &Error) {
        match error.refusal {
            Some(_) if self.json => self.confirm(&Refused::of(error), Text::default),
            Some(reason) => {
                self.aside(&explain(Tone::Bad, &format!("refused ({reason}): "), error))
            }
            None => self.aside(&explain(Tone::Bad, "error: ", error)),
        }
    }

    /// Drawn only on a terminal, and gone when it is dropped.
    pub fn progress(self, template: &str) -> ProgressBar {
        let bar = if self.quiet {
            ProgressBar::hidden()
        } else {
            ProgressBar::no_length()
        };
        bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear)
    }

    /// A bar for reading through the journal, which hears of bytes done and in all.
    pub fn reading(self) -> impl Fn(u64, u64) {
        self.measuring("verifying {wide_bar} {bytes}/{total_bytes}")
    }

    /// A bar that hears how much is done, and of how much.
    pub fn measuring(self, template: &str) -> impl Fn(u64, u64) + use<> {
        let bar = self.progress(template);
        move |done, total| {
            bar.set_length(total);
            bar.set_position(done);
        }
    }

    /// A count of commits looked at.
    pub fn walking(self) -> impl Fn() {
        self.counting("reading the history")
    }

    /// A count of steps, for work whose size is not known beforehand.
    pub fn counting(self, doing: &str) -> impl Fn() + use<> {
        let bar = self.progress(&format!("{{spinner}} {doing}: {{human_pos}}"));
        move || bar.inc(1)
    }
}

impl Listener for Ui {
    fn warn(&self, warning: &Error) {
        self.warn_of(warning);
    }

    fn note(&self, news: &str) {
        Ui::note(*self, news);
    }

    fn busy(&self, doing: &'static str) -> Box<dyn std::any::Any> {
        Box::new(super::spinner::Spinner::start(*self, doing))
    }
}

/// A refusal as `--json` gives it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Refused<'a> {
    refused: Refusal,
    message: String,
    hint: Option<&'a str>,
    /// When the refusal ends, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    available_at: Option<crate::time::Instant>,
}

impl<'a> Refused<'a> {
    /// `None` if the error is no refusal.
    pub fn of(error: &'a Error) -> Option<Self> {
        let message =
            crate::sys::text::join([&error.message].into_iter().chain(&error.details), "\n");
        Some(Self {
            refused: error.refusal?,
            message,
            hint: error.hint.as_deref(),
            available_at: error.available_at.map(Into::into),
        })
    }
}

/// Writes to standard output in one piece, with colours only if they are wanted there.
pub fn print(text: &Text) -> std::io::Result<()> {
    let mut stdout = std::io::stdout().lock();
    match anstream::AutoStream::choice(&stdout) {
        anstream::ColorChoice::Never => stdout.write_all(
            anstream::adapter::strip_str(text.as_str())
                .to_string()
                .as_bytes(),
        ),
        _ => stdout.write_all(text.as_str().as_bytes()),
    }
}

/// A reader that has gone away, as `head` does, must not change the verdict.
pub fn written(result: std::io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context(|| "cannot write the output"),
    }
}
