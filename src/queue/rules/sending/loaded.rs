//! A queue's file, paired with what has gone out of it.

use std::borrow::Borrow;

use super::networks::{on_all_targets, on_target};
use super::sent::Sent;
use crate::config::Queue;
use crate::queue::{Document, QueueState};
use crate::time::Instant;

/// A queue's file, and what the journal says has gone out. `D` is a [`Document`], or a reference to one.
pub struct LoadedQueue<D = Document> {
    pub document: D,
    /// The posts and attempts that count for the network, or the whole queue, that this was loaded for.
    pub sent: Vec<Sent>,
    on_any_network: Vec<Sent>,
    pub now: Instant,
}

impl<D: Borrow<Document>> LoadedQueue<D> {
    /// Pairs `document` with those of `posts` that count for `target` or, without a target, for the whole queue.
    pub fn new(
        queue: &Queue,
        document: D,
        posts: Vec<Sent>,
        target: Option<&str>,
        now: Instant,
    ) -> Self {
        let sent = match target {
            Some(target) => on_target(&posts, target),
            None => on_all_targets(&posts, document.borrow(), queue),
        };
        Self {
            document,
            sent,
            on_any_network: posts,
            now,
        }
    }

    /// The queue at the moment when it was read.
    pub fn state<'a>(&'a self, queue: &'a Queue) -> QueueState<'a> {
        QueueState {
            queue,
            document: self.document.borrow(),
            sent: &self.sent,
            on_any_network: &self.on_any_network,
            now: self.now,
        }
    }
}
