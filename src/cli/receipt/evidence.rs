//! `kittyclaw receipt consume|audit`

use crate::cli::{Context, Exit, values};
use crate::error::Result;
use crate::receipt::evidence::{Advice, Evidence};
use crate::views::terminal::{Cell, Text, Tone, table};

/// Accept a successful run's result, exactly once
///
/// Refusals: no_receipt, not_successful, already_consumed, stale_context.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kittyclaw receipt consume r-17 --version 2026-08-31T09:15:02.1234567Z --by closer"
)]
pub struct Consume {
    /// The run's id
    run: String,
    /// The run's channel, if its id is used on several
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
    /// The subject's version now; needed if the receipt has one
    #[arg(long, value_name = "CURRENT", value_parser = values::name)]
    version: Option<String>,
    /// Who consumes it; only the same key may repeat the call
    #[arg(long, value_name = "KEY", value_parser = values::name)]
    by: Option<String>,
}

/// Say whether a run's work completed, was recorded, and was consumed
///
/// Exits 0 if all three hold, 1 if only consumption is missing, and otherwise 2.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw receipt audit r-17")]
pub struct Audit {
    /// The run's id
    run: String,
    /// The run's channel, if its id is used on several
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
}

impl Consume {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let config = context.config()?;
        context.sync(&config)?;
        let mut writer = context.journal.lock()?;
        let evidence = Evidence::gather(&writer, &self.run, self.channel.as_deref())?;
        let written = evidence.consume(&mut writer, self.version.as_deref(), self.by.as_deref())?;
        drop(writer);
        let again = if written.repeat {
            " before, by the same consumer"
        } else {
            ""
        };
        context.ui.confirm(&written.stored, || {
            Text::of(format!("consumed run {}{again}", self.run))
        });
        context.try_sync(&config);
        Ok(Exit::OK)
    }
}

impl Audit {
    pub fn run(self, context: &Context) -> Result<Exit> {
        context.sync_to_judge(&context.config()?)?;
        let audit =
            Evidence::gather(&context.journal.read()?, &self.run, self.channel.as_deref())?.audit();
        let row = |question: &str, answer| {
            let (word, tone) = match answer {
                Some(true) => ("yes", Tone::Good),
                Some(false) => ("no", Tone::Bad),
                None => ("unknown", Tone::Warn),
            };
            [question.into(), Cell::from(word).tone(tone)]
        };
        let rows = [
            row("work completed", audit.work_completed),
            row("receipt written", Some(audit.receipt_written)),
            row("consumed once", Some(audit.consumed)),
        ];
        context
            .ui
            .show(&audit, || table(["", ""], rows).line(&audit.message))?;
        Ok(match audit.advice {
            Advice::Nothing => Exit::OK,
            Advice::Consume => Exit::WARN,
            Advice::FixEvidence | Advice::RerunWork => Exit::ALERT,
        })
    }
}
