//! A queue's lag over time, rebuilt from the commits that changed it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use serde::Serialize;

use super::row::Content;
use super::{Document, Figures, Situation};
use crate::config::Queue;
use crate::error::Result;
use crate::git::{FileChange, ObjectId, Objects, Repo};
use crate::sys::{limit, parallel};
use crate::time::{Date, Instant};

/// Neighbouring versions share rows and deltas, so each thread takes a run of them.
const RUN: usize = 128;

/// Which part of a queue's history to measure.
pub struct HistoryRequest {
    pub tip: ObjectId,
    pub dates: RangeInclusive<Date>,
    pub every_commit: bool,
    pub now: Instant,
}

/// A queue's figures over time.
#[derive(Debug, Default)]
pub struct LagHistory {
    /// Oldest first.
    pub points: Vec<Point>,
    /// The clone is shallow, so the start is missing.
    pub truncated: bool,
}

/// A queue's figures on one day, or at one commit.
#[derive(Debug)]
pub struct Point {
    pub date: Date,
    pub measured_at: Instant,
    /// `None` on a day with no commit.
    pub commit: Option<ObjectId>,
    pub subject: Option<String>,
    pub state: FileState,
    pub figures: Option<Figures>,
}

/// What the queue's file was like at a point in its history.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FileState {
    Ok,
    Missing,
    Unreadable,
    /// No commit that day: a dead job commits nothing on its worst days.
    Carried,
}

/// One version of the file, and when to measure it.
#[derive(Clone, Copy)]
struct Sample {
    change: FileChange,
    date: Date,
    carried_to: Option<Instant>,
}

/// `progress` hears of each commit walked and each version read.
pub fn history(
    repo: &Repo,
    queue: &Queue,
    request: &HistoryRequest,
    progress: impl Fn(),
) -> Result<LagHistory> {
    let log = repo.file_history(request.tip, &queue.path, &progress)?;
    let samples = samples(log.changes, queue, request);
    let reader = |_| Reader {
        objects: repo.objects(),
        queue: queue.clone(),
        rows: HashMap::default(),
    };
    let mut readers: Vec<_> = (0..parallel::MOST_THREADS).map(reader).collect();
    let measure = |reader: &mut Reader, run: &[Sample]| -> Result<Vec<Point>> {
        run.iter()
            .rev()
            .map(|sample| reader.measure(sample, request.every_commit))
            .collect()
    };
    let mut points = Vec::with_capacity(samples.len());
    // Newest first, because that is the direction of git's deltas.
    parallel::pipeline(&mut readers, samples.rchunks(RUN).map(Ok), measure, |run| {
        points.extend(run?.into_iter().inspect(|_| progress()));
        Ok(())
    })?;
    points.reverse();
    Ok(LagHistory {
        points,
        truncated: log.truncated,
    })
}

fn samples(mut changes: Vec<FileChange>, queue: &Queue, request: &HistoryRequest) -> Vec<Sample> {
    changes.reverse();
    changes.sort_by_key(|change| change.time);
    let committed = changes.into_iter().map(|change| Sample {
        change,
        date: change.time.in_zone(queue.zone).date(),
        carried_to: None,
    });
    let wanted = |sample: &Sample| request.dates.contains(&sample.date);
    if request.every_commit {
        return committed.filter(wanted).collect();
    }
    let mut days: BTreeMap<Date, Sample> = committed.map(|sample| (sample.date, sample)).collect();
    let Some(mut last) = days.values().next().copied() else {
        return Vec::new();
    };
    let today = request.now.in_zone(queue.zone).date();
    for date in last.date.iter_days().take_while(|date| *date <= today) {
        let carried_to = Some(Instant::end_of(date, queue.zone).min(request.now));
        last = *days.entry(date).or_insert(Sample {
            date,
            carried_to,
            ..last
        });
    }
    days.into_values().filter(wanted).collect()
}

struct Reader {
    objects: Objects,
    queue: Queue,
    /// Most rows are the same from one version to the next.
    rows: HashMap<Box<str>, Content>,
}

impl Reader {
    fn measure(&mut self, sample: &Sample, with_subject: bool) -> Result<Point> {
        let Sample {
            change,
            date,
            carried_to,
        } = *sample;
        let now = carried_to.unwrap_or(change.time);
        let document = change.blob.map(|blob| self.document(blob)).transpose()?;
        let state = match &document {
            _ if carried_to.is_some() => FileState::Carried,
            None => FileState::Missing,
            Some(None) => FileState::Unreadable,
            Some(Some(_)) => FileState::Ok,
        };
        let figures = document.flatten().map(|document| {
            let situation = Situation {
                queue: &self.queue,
                document: &document,
                sent: &[],
                now,
            };
            situation.project().figures()
        });
        let subject = with_subject
            .then(|| self.objects.subject(change.commit))
            .transpose()?;
        Ok(Point {
            date,
            measured_at: now,
            commit: Some(change.commit).filter(|_| carried_to.is_none()),
            subject,
            state,
            figures,
        })
    }

    /// `None` if it is broken.
    fn document(&mut self, blob: ObjectId) -> Result<Option<Document>> {
        let Self {
            objects,
            queue,
            rows,
        } = self;
        let read = |source: &str| match rows.get(source) {
            Some(content) => content.clone(),
            None => rows
                .entry(source.into())
                .or_insert(Content::parse(source, queue))
                .clone(),
        };
        let document = objects
            .blob(blob, limit::QUEUE)?
            .ok()
            .and_then(|bytes| Document::parse_with(bytes, queue, read).ok());
        if rows.len() > 1024 + 4 * document.as_ref().map_or(0, |document| document.rows.len()) {
            rows.clear();
        }
        Ok(document.filter(|document| {
            document.rows.is_empty() || document.rows.iter().any(|row| row.bad().is_none())
        }))
    }
}
