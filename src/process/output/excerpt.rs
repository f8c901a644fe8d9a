//! The beginning and the end of some output, in a fixed amount of memory.

use std::collections::VecDeque;

use crate::sys::secrets::Masker;
use crate::sys::text::visible;

/// How many bytes of the output's start (`HEAD`) and end (`TAIL`) are kept. Together with a log's first line and the
/// marker between the two parts, they stay within 1 MiB.
const HEAD: usize = 256 << 10;
const TAIL: usize = (768 - 16) << 10;

#[derive(Default)]
pub(super) struct Excerpt {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: u64,
}

impl Excerpt {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend(first);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(TAIL);
        self.tail.drain(..excess);
        self.left_out += excess as u64;
    }

    /// Whether the excerpt holds all of the output.
    pub(super) fn is_whole(&self) -> bool {
        self.left_out == 0
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        let mark = if self.is_whole() {
            String::new()
        } else {
            format!("\n[kittyclaw: {} bytes are left out]\n", self.left_out)
        };
        let (older, newer) = self.tail.as_slices();
        [&self.head, mark.as_bytes(), older, newer].concat()
    }
}

/// The last lines of `output` as plain text, in at most `most` bytes, with its secrets masked.
pub fn last_lines(output: &[u8], most: usize) -> String {
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(output)).to_string();
    // Masking comes before truncation, which might otherwise leave the end of a secret visible.
    let text = Masker::current().printed(&text);
    let mut kept = Vec::new();
    let mut room = most + 1;
    for line in text.trim_end().lines().rev() {
        // A progress bar redraws its line after each carriage return, so only the last version is kept.
        let line = line
            .trim_end()
            .rsplit('\r')
            .next()
            .unwrap_or_default()
            .replace('\t', "    ");
        let line = visible(&line);
        if line.len() >= room {
            kept.extend(
                kept.is_empty()
                    .then(|| line[line.ceil_char_boundary(line.len() - most)..].to_owned()),
            );
            break;
        }
        room -= line.len() + 1;
        kept.push(line.into_owned());
    }
    kept.reverse();
    kept.join("\n")
}
