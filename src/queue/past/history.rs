//! A queue's lag over time, rebuilt from the commits that changed it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Serialize;

use crate::config::Queue;
use crate::error::Result;
use crate::git::{ObjectId, Repo};
use crate::queue::past::cache::FiguresCache;
use crate::queue::past::versions::{self, Revision, VersionReader};
use crate::queue::{Figures, QueueState, Sent};
use crate::sys::parallel;
use crate::time::{Date, Instant};

/// The number of consecutive versions that a thread reads as a batch. Neighbouring versions share rows and git deltas.
const RUN: usize = 128;

/// Which part of a queue's history to measure.
pub struct HistoryRequest<'a> {
    /// The posts recorded in the journal, oldest first. They are used only for a queue that kittyclaw never rewrites.
    pub sent: &'a [Sent],
    pub tip: ObjectId,
    pub dates: RangeInclusive<Date>,
    pub every_commit: bool,
    pub now: Instant,
}

/// A queue's figures over time.
#[derive(Debug, Default)]
pub struct LagHistory {
    /// The measurements, oldest first.
    pub points: Vec<Point>,
    /// Whether the start of the history is missing because the clone is shallow.
    pub truncated: bool,
}

/// A queue's figures on one day, or at one commit.
#[derive(Debug)]
pub struct Point {
    pub date: Date,
    pub measured_at: Instant,
    /// The commit that was measured. `None` on a day with no commit.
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
    /// The day had no commit, so the previous version was measured again. Such days matter, because a dead job commits
    /// nothing while its lag grows.
    Carried,
}

/// One version of the file, and when to measure it.
#[derive(Clone, Copy)]
struct Sample {
    change: Revision,
    date: Date,
    carried_to: Option<Instant>,
}

/// Measures the queue on each day or at each commit. `progress` is called for each commit walked and version read.
pub fn history(
    repo: &Repo,
    queue: &Queue,
    request: &HistoryRequest<'_>,
    progress: impl Fn(),
) -> Result<LagHistory> {
    let log = versions::revisions(repo, queue, request.tip, usize::MAX, &progress)?;
    let samples = samples(log.all, queue, request);
    let mut readers: Vec<_> = (0..parallel::MOST_THREADS)
        .map(|_| VersionReader::new(repo, queue))
        .collect();
    // The cache is keyed by commit id, so it is not used if the clone is shallow, objects are replaced
    // or a git filter applies.
    readers[0].at(request.tip)?;
    let measured = (repo.has_fixed_history() && !readers[0].objects.has_met_filter())
        .then(|| FiguresCache::load(repo, queue, request.sent, request.every_commit));
    let measure = |reader: &mut VersionReader, run: &[Sample]| -> Result<Vec<Point>> {
        run.iter()
            .rev()
            .map(|sample| measure(reader, sample, request, measured.as_ref()))
            .collect()
    };
    let mut points = Vec::with_capacity(samples.len());
    // Versions are read newest first, because git stores older versions as deltas against newer ones.
    parallel::pipeline(&mut readers, samples.rchunks(RUN).map(Ok), measure, |run| {
        points.extend(run.drain(..).inspect(|_| progress()));
        Ok(())
    })?;
    points.reverse();
    let found = samples.iter().zip(&points);
    if let Some(measured) = measured {
        measured.keep(found.filter_map(|(sample, point)| {
            Some((sample.change.commit, point.measured_at, point.figures?))
        }));
    }
    Ok(LagHistory {
        points,
        truncated: log.truncated,
    })
}

fn samples(changes: Vec<Revision>, queue: &Queue, request: &HistoryRequest<'_>) -> Vec<Sample> {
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

fn measure(
    reader: &mut VersionReader,
    sample: &Sample,
    request: &HistoryRequest<'_>,
    measured: Option<&FiguresCache>,
) -> Result<Point> {
    let Sample {
        change,
        date,
        carried_to,
    } = *sample;
    let now = carried_to.unwrap_or(change.time);
    let read = match measured.and_then(|known| known.get(change.commit, now)) {
        Some(figures) => Ok(figures),
        None => match reader.after(&change)? {
            None => Err(FileState::Missing),
            Some(Ok(document)) if !document.is_all_bad() => {
                let queue = &reader.queue;
                let known = document
                    .why_read_only(queue)
                    .map_or(0, |_| request.sent.partition_point(|sent| sent.at <= now));
                Ok(QueueState::of_file(queue, &document, now)
                    .with_posts(&request.sent[..known])
                    .project()
                    .figures())
            }
            Some(_) => Err(FileState::Unreadable),
        },
    };
    let state = if carried_to.is_some() {
        FileState::Carried
    } else {
        read.err().unwrap_or(FileState::Ok)
    };
    let subject = if request.every_commit {
        Some(reader.objects.subject(change.commit)?)
    } else {
        None
    };
    Ok(Point {
        date,
        measured_at: now,
        commit: if carried_to.is_some() {
            None
        } else {
            Some(change.commit)
        },
        subject,
        state,
        figures: read.ok(),
    })
}
