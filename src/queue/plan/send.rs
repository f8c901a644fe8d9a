//! The posting job's side: which row `done` means, and taking sent rows out of the queue.

use crate::error::Result;
use crate::queue::edit::{self, Edits};
use crate::queue::projection::SAME_ID_GAP;
use crate::queue::{Document, Post, Situation};

/// What `done ID` refers to.
pub enum Done<'a> {
    Row(&'a Post),
    /// It has been recorded before.
    Repeat,
    /// No readable row has that id, but an unreadable one might.
    Unseen,
    NoSuchRow,
}

impl<'a> Situation<'a> {
    pub fn done(&self, id: &str) -> Done<'a> {
        let last_sent = self.sent.iter().filter(|sent| sent.id == id).map(|sent| sent.at).max();
        let offered = self.next().filter(|(_, post)| post.id == id);
        let row = offered.or_else(|| self.pending().into_iter().find(|(_, post)| post.id == id));
        match (row, last_sent) {
            // A row with a used id counts only if it could have been offered since.
            (Some((_, post)), Some(at)) if post.due() <= self.now && at + SAME_ID_GAP <= self.now => Done::Row(post),
            (Some((_, post)), None) => Done::Row(post),
            (_, Some(_)) => Done::Repeat,
            (None, None) if self.document.bad_rows().next().is_some() => Done::Unseen,
            (None, None) => Done::NoSuchRow,
        }
    }

    /// The file with every row that has a receipt removed or marked; `None` if there is no such row.
    pub fn without_sent(&self) -> Result<Option<Document>> {
        let sent = self.pending_and_sent().1;
        (!sent.is_empty()).then(|| self.retire(&sent)).transpose()
    }

    pub fn retire(&self, rows: &[usize]) -> Result<Document> {
        let mark = |index| {
            let source = self.document.source(index).to_owned();
            self.queue
                .mark
                .iter()
                .try_fold(source, |source, (field, value)| edit::set(&source, field, &value.to_string()))
        };
        let retired = |index: &usize| Ok((*index, (!self.queue.mark.is_empty()).then(|| mark(*index)).transpose()?));
        self.edited(&Edits { rows: rows.iter().map(retired).collect::<Result<_>>()?, ..Edits::default() })
    }
}
