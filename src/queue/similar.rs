//! Near-duplicate texts: Jaccard similarity over character trigrams, which needs no word breaks.

use foldhash::HashMap;
use unicode_normalization::UnicodeNormalization;

/// A text is reported beside at most this many earlier ones, or n copies would make n² findings.
const MOST_TWINS: usize = 8;
/// Keeps a similarity of exactly the threshold on the right side of it.
const ROUNDING: f64 = 1e-9;

#[derive(Debug)]
pub struct Shingles {
    /// Three characters each, 21 bits apiece. Sorted and distinct.
    trigrams: Vec<u64>,
    /// One bit for each trigram. Two sketches differ in no more bits than their sets do in members.
    sketch: [u64; 8],
}

impl Shingles {
    pub fn of(text: &str) -> Self {
        let folded = if text.is_ascii() { text.to_lowercase() } else { text.nfkc().collect::<String>().to_lowercase() };
        let spaced = folded.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
        let mut trigrams = Vec::with_capacity(folded.len());
        let mut window = 0;
        for (index, c) in spaced.enumerate() {
            window = (window << 21 | u64::from(c)) & (u64::MAX >> 1);
            if index >= 2 {
                trigrams.push(window);
            }
        }
        if trigrams.is_empty() {
            trigrams.push(window);
        }
        trigrams.sort_unstable();
        trigrams.dedup();
        let mut sketch = [0; 8];
        for bit in trigrams.iter().map(|trigram| trigram.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 55) {
            sketch[bit as usize / 64] |= 1 << (bit % 64);
        }
        Self { trigrams, sketch }
    }

    pub fn resembles(&self, other: &Self, threshold: f64) -> bool {
        let total = self.trigrams.len() + other.trigrams.len();
        // shared / (total - shared) ≥ t, solved for the members that are not shared.
        let allowed = (total as f64 * ((1.0 - threshold) / (1.0 + threshold)) + ROUNDING) as usize;
        let at_least: u32 = self.sketch.iter().zip(&other.sketch).map(|(a, b)| (a ^ b).count_ones()).sum();
        let shared = || self.trigrams.iter().filter(|trigram| other.trigrams.binary_search(trigram).is_ok()).count();
        at_least as usize <= allowed && total - 2 * shared() <= allowed
    }
}

/// Pairs (earlier, later) of texts that resemble each other.
///
/// Two such texts must share one of the few rarest trigrams of each, so only texts that do are
/// compared.
pub fn twins(texts: &[&Shingles], threshold: f64) -> Vec<(usize, usize)> {
    let mut frequency = HashMap::<u64, u32>::default();
    for trigram in texts.iter().flat_map(|text| &text.trigrams) {
        *frequency.entry(*trigram).or_default() += 1;
    }
    let mut holders = HashMap::<u64, Vec<usize>>::default();
    let mut compared_with = vec![usize::MAX; texts.len()];
    let mut pairs = Vec::new();
    for (later, text) in texts.iter().enumerate() {
        let mut rarest: Vec<_> = text.trigrams.iter().map(|trigram| (frequency[trigram], *trigram)).collect();
        let must_share = ((rarest.len() as f64 * threshold - ROUNDING).ceil() as usize).max(1);
        let last = rarest.len() - must_share;
        rarest.select_nth_unstable(last);
        let mut found = Vec::new();
        for (_, trigram) in rarest[..=last].iter().filter(|(frequency, _)| *frequency > 1) {
            let earlier = holders.entry(*trigram).or_default();
            let unseen =
                earlier.iter().rev().copied().filter(|at| std::mem::replace(&mut compared_with[*at], later) != later);
            let room = MOST_TWINS - found.len();
            found.extend(unseen.filter(|at| texts[*at].resembles(text, threshold)).take(room));
            earlier.push(later);
        }
        found.sort_unstable();
        pairs.extend(found.into_iter().map(|earlier| (earlier, later)));
    }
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
        assert!(!alike("今日は新しいリリースの内容を紹介します", "明日は古い設計の問題点を振り返ります"));
        assert!(alike("a", "A") && !alike("a", "b"));
    }

    #[test]
    fn the_filters_find_exactly_the_pairs_that_the_definition_does() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut total = 0;
        for _ in 0..300 {
            let base: Vec<char> = (0..rng.usize(4..60)).map(|_| rng.char('a'..='f')).collect();
            let mutate = |_| base.iter().map(|c| if rng.u8(..30) == 0 { 'z' } else { *c }).collect();
            let texts: Vec<Vec<char>> = (0..MOST_TWINS).map(mutate).collect();
            let percent = [50, 80, 100][rng.usize(..3)];
            let sets: Vec<BTreeSet<_>> = texts.iter().map(|text| text.windows(3).collect()).collect();
            let similar = |&(a, b): &(usize, usize)| {
                sets[a].intersection(&sets[b]).count() * 100 >= percent * sets[a].union(&sets[b]).count()
            };
            let expected: Vec<_> = (0..texts.len()).flat_map(|b| (0..b).map(move |a| (a, b))).filter(similar).collect();
            let shingles: Vec<_> = texts.iter().map(|text| Shingles::of(&String::from_iter(text))).collect();
            assert_eq!(twins(&Vec::from_iter(&shingles), percent as f64 / 100.0), expected);
            total += expected.len();
        }
        assert!(total > 1000);
    }
}
