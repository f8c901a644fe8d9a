//! Orders posts so that no two text-only posts are adjacent.

use std::collections::VecDeque;

/// A position in the send order, which is either free or already taken by a post.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Free,
    Taken { has_media: bool },
}

/// Assigns one post to each free position. `has_media` has an entry per post, most preferred first, and there must be
/// as many posts as free positions. Returns the posts' indices in position order, or `None` if no order alternates.
///
/// Each position gets the most preferred post that still leaves a valid order for the rest. Checking only the
/// neighbouring position is not enough, because a media post used too early may be needed at the end.
pub fn arrange(positions: &[Position], has_media: &[bool]) -> Option<Vec<usize>> {
    // `room[i]` counts the text-only posts that fit from position i on: (after a media post, after a text-only post).
    let mut room = vec![(0, 0); positions.len() + 1];
    let text_may_precede =
        |at: usize| positions.get(at) != Some(&Position::Taken { has_media: false });
    for (at, position) in positions.iter().enumerate().rev() {
        let (after_media, after_text) = room[at + 1];
        room[at] = match position {
            Position::Taken { has_media: true } => (after_media, after_media),
            Position::Taken { has_media: false } => (after_text, after_text),
            Position::Free if text_may_precede(at + 1) => {
                (after_media.max(after_text + 1), after_media)
            }
            Position::Free => (after_media, after_media),
        };
    }
    let (mut media, mut text): (VecDeque<_>, VecDeque<_>) =
        (0..has_media.len()).partition(|post| has_media[*post]);
    let mut order = Vec::with_capacity(has_media.len());
    let mut follows_text = false;
    for (at, position) in positions.iter().enumerate() {
        if let Position::Taken { has_media } = position {
            follows_text = !has_media;
            continue;
        }
        let (after_media, after_text) = room[at + 1];
        let media_fits = text.len() <= after_media;
        let text_fits = !follows_text && text_may_precede(at + 1) && text.len() <= after_text + 1;
        let post = match (media_fits, text_fits) {
            (true, true) => *media.front().into_iter().chain(text.front()).min()?,
            (true, false) => *media.front()?,
            (false, true) => *text.front()?,
            (false, false) => return None,
        };
        follows_text = !has_media[post];
        order.extend(if follows_text {
            text.pop_front()
        } else {
            media.pop_front()
        });
    }
    Some(order)
}
