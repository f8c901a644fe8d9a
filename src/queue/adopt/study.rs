//! Working out how one file's rows are read, and which of its commits sent rows.

use super::rule::Past;
use super::sample::Sample;
use super::workflow::{self, Workflow};
use super::{Worktree, fields, flags, sent, times};
use crate::config::draft::Settings;
use crate::config::{Queue, Undated};
use crate::error::Result;
use crate::queue::past::replay;
use crate::queue::past::versions::{Revision, VersionReader};

/// The maximum total of rows that are kept from the commits that sent something.
const MOST_ROWS: usize = 50_000;

/// A file that may be a queue, with the settings that read its rows, and its history under those settings.
pub(super) struct Study {
    pub sample: Sample,
    /// The scheduled workflow that seems to post the rows.
    pub workflow: Option<Workflow>,
    pub settings: Settings,
    pub revisions: Vec<Revision>,
    pub past: Past,
}

impl Study {
    pub(super) fn of(
        worktree: &Worktree<'_>,
        sample: Sample,
        workflows: &[Workflow],
    ) -> Result<Self> {
        let workflow = workflow::sender(workflows.to_vec(), &sample.path);
        let mut settings = sample.settings.clone();
        fields::describe(&sample, workflow.as_ref(), &mut settings);
        times::guess(&sample, workflow.as_ref(), worktree.now, &mut settings);

        // The history is read with undated rows as pending, to see whether the bot sends them.
        let with_undated = |settings: &Settings| {
            sample.queue_with(settings).map(|queue| Queue {
                undated: Undated::Last,
                ..queue
            })
        };
        flags::guess(worktree, &sample, &with_undated(&settings)?, &mut settings)?;
        sent::guess(worktree, &with_undated(&settings)?, &mut settings);
        let queue = with_undated(&settings)?;
        let revisions = worktree.revisions(&queue)?;
        let mut reader = VersionReader::new(worktree.repo, &queue);
        let mut past = Past::default();
        for departure in replay::departures(&mut reader, &revisions) {
            past.add(departure?, MOST_ROWS);
        }
        Ok(Self {
            sample,
            workflow,
            settings,
            revisions,
            past,
        })
    }
}
