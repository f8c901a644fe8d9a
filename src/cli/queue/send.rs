//! `kittyclaw queue next|done`: the posting job's two calls.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::value::RawValue;

use super::Chosen;
use crate::cli::{Exit, values};
use crate::error::{Context, Error, Result};
use crate::journal::load_cache;
use crate::model::PostKey;
use crate::model::record::{Body, Id};
use crate::queue::posting::{self, Offer, Referent};
use crate::queue::{Document, Sent, Situation, Store};
use crate::receipt::{self, post};
use crate::sys::digest;
use crate::time::{Instant, Zoned};
use crate::views::terminal::Text;

/// Print the row to send now; exits 1 if none is ready
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kittyclaw queue next --json\n  kittyclaw queue next --output /tmp/post.json"
)]
pub struct Next {
    /// Write the JSON to FILE, and print only the id
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Record that a post has gone out, then remove or mark its row
///
/// It is harmless to repeat. If only one of the two can be written, it exits 1, and `next` still
/// does not offer the row again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw queue done p41")]
pub struct Done {
    /// The id that `queue next` gave
    #[arg(value_parser = values::name, allow_hyphen_values = true)]
    id: String,
    /// Say what would be recorded, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Offered<'a> {
    id: &'a str,
    planned_for: Zoned,
    text: &'a str,
    row: &'a RawValue,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Recorded<'a> {
    id: &'a str,
    planned_for: Option<Zoned>,
    posted_at: Option<Zoned>,
    receipt: Option<Id>,
    repeated: bool,
    written: bool,
}

impl Next {
    pub(super) fn run(self, chosen: &Chosen<'_>) -> Result<Exit> {
        let (queue, ui) = (&chosen.queue, chosen.context.ui);
        chosen.context.try_sync(&chosen.config);
        let loaded = chosen.read()?;
        chosen.store()?.check_writable(&loaded.document)?;
        let situation = loaded.situation(queue);
        if let Some((row, cause)) = loaded.document.bad_rows().next() {
            ui.warn(format!("skipping {}:{}: {cause}", queue.path, row.line));
        }
        let Some((index, post)) = situation.next() else {
            ui.show(&(), Text::default)?;
            ui.note("no row is ready");
            return Ok(Exit::WARN);
        };
        posting::retire(&situation, &[index]).map_err(|error| {
            Error::refused(
                "read_only",
                format!("`done` could not mark {}: {error}", post.id),
            )
        })?;
        let row = serde_json::from_str(loaded.document.source(index))
            .context(|| "cannot read the row")?;
        let offer = Offered {
            id: &post.id,
            planned_for: post.label.0.in_zone(queue.zone),
            text: &post.text,
            row,
        };
        chosen.context.journal.save_cache(
            &offer_path(chosen),
            &serde_json::to_vec(&Offer::of(&situation, post)).unwrap_or_default(),
        );
        if let Some(path) = &self.output {
            let json = serde_json::to_vec(&offer).context(|| "cannot encode the row")?;
            std::fs::write(path, json).context(|| format!("cannot write {}", path.display()))?;
            if !ui.json {
                return ui
                    .raw(format!("{}\n", offer.id).as_bytes())
                    .map(|()| Exit::OK);
            }
        }
        ui.show(&offer, || {
            Text::of(format!("{}  {}", offer.id, offer.planned_for)).lines(offer.text.lines())
        })?;
        Ok(Exit::OK)
    }
}

impl Done {
    /// The post has gone out, so each step is tried whatever became of the one before.
    pub(super) fn run(self, chosen: &Chosen<'_>) -> Result<Exit> {
        let (context, queue, store) = (chosen.context, &chosen.queue, chosen.store()?);
        let lock = (!self.dry_run).then(|| store.lock());
        let document = store.read();
        let now = context.journal.clock.now();
        let sent = context
            .journal
            .read()
            .and_then(|snapshot| post::sent_since(&snapshot, &chosen.name, Instant::default()));
        let mut sent = sent.unwrap_or_default();
        let new = self.identify(chosen, document.as_ref().ok(), &sent, now)?;
        sent.extend(new.clone());

        let receipt = new
            .as_ref()
            .filter(|_| !self.dry_run)
            .map(|new| record(chosen, new))
            .transpose();
        let rewritten = match (&document, lock) {
            (_, None) => Ok(false),
            (Ok(document), Some(lock)) => lock.and_then(|_held| {
                retire(
                    &store,
                    Situation {
                        queue,
                        document,
                        sent: &sent,
                        now,
                    },
                )
            }),
            (Err(error), _) => Err(error.clone()),
        };
        let exit = match (&receipt, &rewritten) {
            (Err(error), Err(_) | Ok(false)) => {
                return Err(error.clone().hint(format!(
                    "the post is recorded nowhere: run `kittyclaw queue done {}` again before `next`",
                    self.id
                )));
            }
            (Err(error), Ok(true)) => {
                context.ui.warn_of(
                    &error
                        .clone()
                        .within("the row is out of the queue, but has no receipt"),
                );
                Exit::WARN
            }
            (Ok(_), Err(error)) => {
                context.ui.warn_of(
                    &error
                        .clone()
                        .within("the post is recorded, but its row stays in the file for now"),
                );
                // Another row's fault is no failure of this call.
                Exit::WARN.unless(document.is_err() || error.refusal.is_some())
            }
            (Ok(_), Ok(_)) => Exit::OK,
        };
        let post = sent.iter().rfind(|sent| sent.key.id == self.id);
        let recorded = Recorded {
            id: &self.id,
            planned_for: post
                .and_then(|post| post.key.label)
                .map(|label| label.in_zone(queue.zone)),
            posted_at: post.map(|post| post.at.in_zone(queue.zone)),
            receipt: receipt.ok().flatten(),
            repeated: new.is_none(),
            written: rewritten.unwrap_or(false),
        };
        let verb = if recorded.repeated {
            "was recorded as sent before"
        } else if self.dry_run {
            "would be recorded as sent"
        } else {
            "is recorded as sent"
        };
        context
            .ui
            .confirm(&recorded, || Text::of(format!("{} {verb}", self.id)));
        if !self.dry_run {
            context.try_sync(&chosen.config);
        }
        Ok(exit)
    }

    /// The post to record, or `None` if this call repeats an earlier one.
    fn identify(
        &self,
        chosen: &Chosen<'_>,
        file: Option<&Document>,
        sent: &[Sent],
        now: Instant,
    ) -> Result<Option<Sent>> {
        let (id, queue, empty) = (&self.id, &chosen.queue, Document::default());
        let offer = load_cache::<Offer>(&offer_path(chosen));
        let is_position = id
            .strip_prefix('@')
            .is_some_and(|digits| digits.parse::<usize>().is_ok());
        match posting::referent(
            &Situation {
                queue,
                document: file.unwrap_or(&empty),
                sent,
                now,
            },
            id,
            offer.as_ref(),
        ) {
            Referent::Unrecorded(post) => Ok(Some(post)),
            Referent::Recorded => Ok(None),
            Referent::Nothing if is_position => {
                Err(Error::new("`done` takes an id, because positions shift")
                    .hint("use the id that `queue next` gave"))
            }
            Referent::Nothing if file.is_none_or(|file| file.bad_rows().next().is_some()) => {
                chosen.context.ui.warn(format!(
                    "no readable row has the id {id:?}; taking it to be one that cannot be read"
                ));
                Ok(Some(Sent::posted(
                    PostKey {
                        id: id.clone(),
                        ..PostKey::default()
                    },
                    String::new(),
                    now,
                )))
            }
            Referent::Nothing => Err(Error::new(format!(
                "{} has no pending row {id:?}, and none has been sent",
                queue.path
            ))),
        }
    }
}

fn offer_path(chosen: &Chosen<'_>) -> PathBuf {
    chosen
        .context
        .journal
        .beside(&format!("offer-{}", digest::short(&chosen.name)))
}

fn record(
    Chosen {
        context,
        name,
        queue,
        ..
    }: &Chosen<'_>,
    sent: &Sent,
) -> Result<Id> {
    let receipt = post::receipt(receipt::blank(&context.repo, name)?, sent, queue);
    Ok(context
        .journal
        .lock()?
        .append_one(Body::Receipt(receipt))?
        .record
        .id)
}

/// Whether the file changed.
fn retire(store: &Store<'_>, situation: Situation<'_>) -> Result<bool> {
    let Some(document) = posting::without_sent(&situation)? else {
        return Ok(false);
    };
    store.check_writable(situation.document)?;
    store.write(&document).map(|()| true)
}
