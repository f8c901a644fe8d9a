//! Finding records in a snapshot: a few through the index, or a stretch of time by reading it.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, RangeInclusive};

use foldhash::HashMap;

use super::index::entry::{self, IndexEntry, SortKey};
use super::index::{Index, IndexOrder};
use super::{Snapshot, Stored};
use crate::error::Result;
use crate::ledger::journal::{Lineage, scan};
use crate::model::{Body, ChannelName, Receipt, Record, RecordId, RunId, Status};
use crate::sys::secrets::stand_in;
use crate::time::Instant;

/// The JSON text that precedes the channel name in every receipt.
const CHANNEL: &str = r#""channel":"#;

/// Which receipts to list.
pub struct Filter {
    pub channel: Option<ChannelName>,
    /// The status to match. A voided receipt matches no status.
    pub status: Option<Status>,
    pub dates: RangeInclusive<Instant>,
    /// The maximum number of receipts to list. The newest are kept.
    pub limit: Option<usize>,
}

impl Snapshot {
    fn walk(
        &self,
        range: RangeInclusive<SortKey>,
        direction: IndexOrder,
        prefilter: &dyn Fn(IndexEntry) -> bool,
        visit: &mut dyn FnMut(Stored) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        let open = || {
            let _shown = (self.busy)("indexing the journal");
            Index::open(
                self.storage.clone(),
                file.clone(),
                self.lineage.id,
                self.end(),
            )
        };
        let mut index = self.index.take().map_or_else(open, Ok)?;
        index.walk(range, direction, prefilter, &mut |stored| {
            visit(self.hand_out(stored))
        })?;
        if index.has_met_damage && !self.is_damaged() {
            // Ending the lineage makes the next fold read everything, so that the watchdog finds the damage too.
            Lineage::end(&*self.storage);
            self.search_met_damage.set(true);
        }
        self.index.set(Some(index));
        Ok(())
    }

    fn collect(
        &self,
        range: RangeInclusive<SortKey>,
        keep: impl Fn(&Record) -> bool,
    ) -> Result<Vec<Stored>> {
        let mut found = Vec::new();
        self.walk(range, IndexOrder::Forward, &|_| true, &mut |stored| {
            found.extend(Some(stored).filter(|stored| keep(&stored.record)));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(found)
    }

    /// A run's receipts and steps on every channel, void ones too, in fold order. An id that holds a secret may have
    /// been stored as it was typed, or as its stand-in, so both are looked for.
    pub fn run(&self, typed: &RunId) -> Result<Vec<Stored>> {
        let mut found = Vec::new();
        for run in BTreeSet::from([typed.clone(), stand_in(typed).into()]) {
            let is_ours = |record: &Record| {
                matches!(&record.body, Body::Receipt(r) | Body::Step(r) if r.run == run)
                    && !self.known_state().is_withdrawn(record)
            };
            found.extend(self.collect(entry::of_run(&run), is_ours)?);
        }
        found.sort_by_key(|stored| stored.record.key());
        Ok(found)
    }

    /// The records of every incident, in fold order.
    pub fn incident_records(&self) -> Result<Vec<Stored>> {
        self.collect(entry::incidents(), |_| true)
    }

    /// The records in `dates` of incidents and of guards, by date and then in fold order.
    pub fn events(&self, dates: &RangeInclusive<Instant>) -> Result<Vec<Stored>> {
        self.collect(entry::events(dates), |record| {
            !self.known_state().is_void(record)
        })
    }

    /// The records that consume or void a receipt, in fold order.
    pub fn remarks_on(&self, id: RecordId) -> Result<Vec<Stored>> {
        let about = |record: &Record| {
            matches!(&record.body, Body::Consumed(r) | Body::Voided(r) if r.receipt == id)
                && !self.known_state().is_void(record)
                && !self.known_state().is_withdrawn(record)
        };
        self.collect(entry::remarks_on(id), about)
    }

    /// Whether the journal contains the record on `line`. The search reads the whole file.
    pub(super) fn has_line(&self, line: &[u8]) -> Result<bool> {
        let (Some(file), Some(id)) = (
            self.file.as_deref(),
            crate::ledger::journal::line::claimed_id(line),
        ) else {
            return Ok(false);
        };
        let mut is_there = false;
        scan::search(
            file,
            0..self.end(),
            &id.to_string(),
            |_, _| true,
            |record| is_there |= record.id == id,
        )?;
        Ok(is_there)
    }

    /// The receipts and steps whose ids begin with these digits.
    pub fn with_id_prefix(&self, prefix: &str) -> Result<Vec<Stored>> {
        entry::with_id_prefix(prefix).map_or(Ok(Vec::new()), |range| {
            self.collect(range, |record| record.id.starts_with(prefix))
        })
    }

    /// Visits the receipts that match, by date and then in fold order, with only one in memory at a time.
    pub fn list(
        &self,
        filter: &Filter,
        mut visit: impl FnMut(Stored) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let state = self.known_state();
        // The index knows a receipt only by the name that it was written under.
        let channel = if state.renames.is_empty() {
            filter.channel.as_deref()
        } else {
            None
        };
        let prefilter = IndexEntry::prefilter(channel, filter.status);
        let matches = |record: &Record| {
            record.receipt().is_some_and(|receipt| {
                filter.dates.contains(&record.at)
                    && filter
                        .channel
                        .as_ref()
                        .is_none_or(|channel| *state.name_now(channel) == receipt.channel)
                    && filter.status.is_none_or(|status| {
                        status == receipt.status && !self.known_state().is_void(record)
                    })
            })
        };
        let rank = |record: &Record| (record.at.to_millis(), record.key());
        let from = |(at, (seq, _))| entry::dated((at, seq), *filter.dates.end());
        let mut first = (filter.dates.start().to_millis(), Default::default());
        match filter.limit {
            Some(0) => return Ok(()),
            Some(mut left) => self.walk(
                from(first),
                IndexOrder::Backward,
                &prefilter,
                &mut |stored| {
                    if matches(&stored.record) {
                        first = rank(&stored.record);
                        left -= 1;
                    }
                    Ok(if left == 0 {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    })
                },
            )?,
            None => {}
        }
        self.walk(
            from(first),
            IndexOrder::Forward,
            &prefilter,
            &mut |stored| {
                if matches(&stored.record) && rank(&stored.record) >= first {
                    visit(stored)
                } else {
                    Ok(ControlFlow::Continue(()))
                }
            },
        )
    }

    /// Visits, in file order, at least those of each channel's receipts that are dated or labelled at its time or later,
    /// void ones too. Older stretches of the file are not read. `visit` also gets the channel's index in `wanted`.
    pub(super) fn receipts_of_each(
        &self,
        wanted: &[(&ChannelName, Instant)],
        visit: impl FnMut(usize, &Record, &Receipt),
    ) -> Result<()> {
        let state = self.known_state();
        let start = |&(name, since)| {
            (
                state.name_now(name),
                state.channel(name).offset_since(since),
            )
        };
        self.scan_channels(wanted.iter().map(start), visit)
    }

    /// Visits, in file order, the receipts from `offset` on, of one channel or of all. `visit` is told if one is void.
    pub fn receipts_from(
        &self,
        channel: Option<&ChannelName>,
        offset: u64,
        mut visit: impl FnMut(&Record, &Receipt, bool),
    ) -> Result<()> {
        let state = self.known_state();
        let names = state
            .channels
            .keys()
            .filter(|name| channel.is_none_or(|only| state.name_now(only) == *name));
        self.scan_channels(
            names.map(|name| (name, Some(offset))),
            |_, record, receipt| visit(record, receipt, state.is_void(record)),
        )
    }

    /// Visits each channel's receipts from that channel's start offset. A channel with no offset is skipped.
    fn scan_channels<'a>(
        &self,
        channels: impl Iterator<Item = (&'a ChannelName, Option<u64>)>,
        mut visit: impl FnMut(usize, &Record, &Receipt),
    ) -> Result<()> {
        let mut starts: HashMap<&str, _> = channels
            .enumerate()
            .filter_map(|(number, (name, start))| Some((&**name, (number, start?))))
            .collect();
        for (old, name) in &self.known_state().renames {
            starts.extend(starts.get(&**name).map(|start| (&**old, *start)));
        }
        let Some((file, first)) = self
            .file
            .as_deref()
            .zip(starts.values().map(|(_, start)| *start).min())
        else {
            return Ok(());
        };
        let is_wanted = |rest: &[u8], offset| {
            let name = serde_json::Deserializer::from_slice(rest)
                .into_iter::<String>()
                .next();
            name.and_then(|name| starts.get(&*name.ok()?))
                .is_some_and(|(_, start)| offset >= *start)
        };
        let _shown = (self.busy)("reading the journal");
        scan::search(file, first..self.end(), CHANNEL, is_wanted, |mut record| {
            self.rename(&mut record);
            if let Some(receipt) = record.receipt()
                && let Some((number, _)) = starts.get(&*receipt.channel)
            {
                visit(*number, &record, receipt);
            }
        })
    }
}
