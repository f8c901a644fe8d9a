//! Near-duplicate texts: Jaccard similarity over character trigrams, which needs no word breaks.

use std::sync::OnceLock;

use foldhash::HashMap;
use unicode_normalization::UnicodeNormalization;

/// The maximum number of near-duplicates reported for one text. A text that reaches the cap is not indexed, because its
/// matches represent it. Without the cap, n copies would produce n² pairs.
const MOST_TWINS: usize = 8;
/// The number of rare trigrams that two texts must share before they are compared in full. It is more than a single
/// rare word would give them in common.
const SHARED_TRIGRAMS: usize = 12;
/// A tolerance for floating-point error, so that a similarity exactly at the threshold counts as a match.
const ROUNDING: f64 = 1e-9;

/// A text as a set of character trigrams, for similarity comparisons.
#[derive(Debug)]
pub struct Shingles {
    /// The text after NFKC normalisation and lower-casing.
    folded: String,
    /// A bit set in which each trigram sets one hashed bit. Two sketches differ in no more bits than their trigram sets
    /// differ in members, so the sketches decide nearly every comparison without building the sets.
    sketch: [u64; 8],
    /// An upper bound on the number of distinct trigrams.
    at_most: usize,
    set: OnceLock<Vec<u64>>,
}

/// Visits each trigram of `text`, packed at 21 bits per character. A run of white space counts as one space, and a text
/// of fewer than three characters yields a single trigram.
fn for_each_trigram(text: &str, mut visit: impl FnMut(u64)) {
    let mut window = 0;
    let mut seen = 0_usize;
    let mut after_space = false;
    for c in text.trim().chars() {
        let is_space = c.is_whitespace();
        if !(std::mem::replace(&mut after_space, is_space) && is_space) {
            window = (window << 21 | u64::from(if is_space { ' ' } else { c })) & (u64::MAX >> 1);
            seen += 1;
            if seen >= 3 {
                visit(window);
            }
        }
    }
    if seen < 3 {
        visit(window);
    }
}

impl Shingles {
    /// Normalises `text` and computes its sketch. The trigram set is built on first use.
    pub fn of(text: &str) -> Self {
        let folded = if text.is_ascii() {
            text.to_lowercase()
        } else {
            text.nfkc().collect::<String>().to_lowercase()
        };
        let mut sketch = [0; 8];
        let mut at_most = 0;
        for_each_trigram(&folded, |trigram| {
            let bit = trigram.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 55;
            sketch[bit as usize / 64] |= 1 << (bit % 64);
            at_most += 1;
        });
        Self {
            folded,
            sketch,
            at_most,
            set: OnceLock::new(),
        }
    }

    /// The text's trigrams, sorted and deduplicated.
    fn trigrams(&self) -> &[u64] {
        self.set.get_or_init(|| {
            let mut trigrams = Vec::with_capacity(self.at_most);
            for_each_trigram(&self.folded, |trigram| trigrams.push(trigram));
            trigrams.sort_unstable();
            trigrams.dedup();
            trigrams
        })
    }

    /// Whether the similarity of the two texts is at least `threshold`, where 1 means identical.
    pub fn resembles(&self, other: &Self, threshold: f64) -> bool {
        // shared / (total - shared) ≥ t, solved for the members that are not shared.
        let allowed = |total: usize| {
            (total as f64 * ((1.0 - threshold) / (1.0 + threshold)) + ROUNDING) as usize
        };
        let spend =
            |left: usize, (a, b): (&u64, &u64)| left.checked_sub((a ^ b).count_ones() as usize);
        if self
            .sketch
            .iter()
            .zip(&other.sketch)
            .try_fold(allowed(self.at_most + other.at_most), spend)
            .is_none()
        {
            return false;
        }
        let ours = self.trigrams();
        let theirs = other.trigrams();
        let shared = ours
            .iter()
            .filter(|trigram| theirs.binary_search(trigram).is_ok())
            .count();
        ours.len() + theirs.len() - 2 * shared <= allowed(ours.len() + theirs.len())
    }
}

/// Pairs (earlier, later) of texts that resemble each other.
///
/// This uses prefix filtering. Every text's trigrams are put in one global order, rarest first. If two texts are
/// similar enough, the first few trigrams that they share lie near the front of both lists. So only the fronts are
/// indexed, and two texts are compared only if their fronts share that many trigrams.
pub fn twins(texts: &[&Shingles], threshold: f64) -> Vec<(usize, usize)> {
    let mut frequency = HashMap::<u64, u32>::default();
    for trigram in texts.iter().flat_map(|text| text.trigrams()) {
        *frequency.entry(*trigram).or_default() += 1;
    }
    // Texts are indexed smallest first. A text must share more of its trigrams to match a larger text, so a shorter
    // front is enough for the index.
    let mut order: Vec<_> = (0..texts.len()).collect();
    order.sort_by_key(|at| texts[*at].trigrams().len());
    let mut holders = HashMap::<u64, Vec<u32>>::default();
    let mut shared = vec![0_u8; texts.len()];
    let mut pairs = Vec::new();
    for (rank, &at) in order.iter().enumerate() {
        let mut rarest: Vec<_> = texts[at]
            .trigrams()
            .iter()
            .map(|trigram| (frequency[trigram], *trigram))
            .collect();
        let size = rarest.len();
        let least_shared = |share: f64| ((size as f64 * share - ROUNDING).ceil() as usize).max(1);
        let front_size = |share| size.min(size - least_shared(share) + SHARED_TRIGRAMS);
        // Only the lookup front needs sorting, because the shorter indexed front is a prefix of it.
        let (longer, ..) = rarest.select_nth_unstable(front_size(threshold) - 1);
        longer.sort_unstable();
        let front = |share| {
            rarest[..front_size(share)]
                .iter()
                .map(|(_, trigram)| trigram)
        };
        let needed = least_shared(threshold).min(SHARED_TRIGRAMS) as u8;
        let mut candidates = Vec::new();
        shared[..rank].fill(0);
        for holders in front(threshold).filter_map(|trigram| holders.get(trigram)) {
            for &other in holders {
                let count = &mut shared[other as usize];
                *count = count.saturating_add(1);
                if *count == needed {
                    candidates.push(order[other as usize]);
                }
            }
        }
        let before = pairs.len();
        let alike = candidates
            .into_iter()
            .filter(|other| texts[*other].resembles(texts[at], threshold));
        pairs.extend(
            alike
                .take(MOST_TWINS)
                .map(|other| (other.min(at), other.max(at))),
        );
        if pairs.len() - before < MOST_TWINS {
            front(2.0 * threshold / (1.0 + threshold))
                .for_each(|trigram| holders.entry(*trigram).or_default().push(rank as u32));
        }
    }
    pairs.sort_unstable_by_key(|&(earlier, later)| (later, earlier));
    pairs
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn width_case_and_spacing_are_folded_in_any_script() {
        let alike = |a, b| Shingles::of(a).resembles(&Shingles::of(b), 0.8);
        assert!(alike("Ｒｕｓｔ  1.95\nis OUT", "rust 1.95 is out"));
        assert!(alike(
            "今日は新しいリリースの内容を詳しく紹介します。",
            "今日は新しいリリースの内容を詳しく紹介します！"
        ));
        assert!(!alike(
            "今日は新しいリリースの内容を紹介します",
            "明日は古い設計の問題点を振り返ります"
        ));
        assert!(alike("a", "A") && !alike("a", "b"));
    }

    #[test]
    fn the_filters_find_exactly_the_pairs_that_the_definition_does() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut total = 0;
        for _ in 0..300 {
            let base: Vec<char> = (0..rng.usize(4..200))
                .map(|_| rng.char('a'..='j'))
                .collect();
            let mutate = |cut| {
                base[..base.len() - cut * base.len() / 40]
                    .iter()
                    .map(|c| if rng.u8(..50) == 0 { 'z' } else { *c })
                    .collect()
            };
            let texts: Vec<Vec<char>> = (0..MOST_TWINS).map(mutate).collect();
            let percent = [50, 80, 100][rng.usize(..3)];
            let sets: Vec<BTreeSet<_>> =
                texts.iter().map(|text| text.windows(3).collect()).collect();
            let similar = |&(a, b): &(usize, usize)| {
                sets[a].intersection(&sets[b]).count() * 100
                    >= percent * sets[a].union(&sets[b]).count()
            };
            let expected: Vec<_> = (0..texts.len())
                .flat_map(|b| (0..b).map(move |a| (a, b)))
                .filter(similar)
                .collect();
            let shingles: Vec<_> = texts
                .iter()
                .map(|text| Shingles::of(&String::from_iter(text)))
                .collect();
            assert_eq!(
                twins(&Vec::from_iter(&shingles), percent as f64 / 100.0),
                expected
            );
            total += expected.len();
        }
        assert!(total > 1000);
    }
}
