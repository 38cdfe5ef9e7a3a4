//! A longest common subsequence in O(n log n), after Hunt and Szymanski.

use crate::engine::json::{Room, TreeError};

/// A token's k-th occurrence may match the other side's (k ± WINDOW)-th. This is what bounds the
/// time; the result is exact unless a token repeats more often than this.
const WINDOW: usize = 16;
/// Each candidate match can take memory until the end, so in long arrays the window shrinks.
const MAX_CANDIDATES: usize = 1 << 18;

/// Index pairs of equal tokens, ascending on both sides.
pub fn common_subsequence(
    left: &[u64],
    right: &[u64],
    room: &Room,
) -> Result<Vec<(usize, usize)>, TreeError> {
    let radius = WINDOW.min(MAX_CANDIDATES / 2 / (left.len() + 1));
    let mut occurrences: Vec<(u64, usize)> = right.iter().copied().zip(0..).collect();
    occurrences.sort_unstable();
    // Indexed by a token's first place in `occurrences`.
    let mut seen = vec![0_usize; right.len() + 1];

    let mut links: Vec<Link> = Vec::new();
    // For each length, the right index and link that end the best subsequence so far.
    let mut tails: Vec<(usize, usize)> = Vec::new();
    for (left_index, &token) in left.iter().enumerate() {
        let first = occurrences.partition_point(|&(other, _)| other < token);
        if occurrences.get(first).is_none_or(|&(other, _)| other != token) {
            continue;
        }
        let nth = seen[first];
        seen[first] += 1;
        let window = occurrences.get(first + nth.saturating_sub(radius)..).unwrap_or_default();
        let candidates = window.iter().take(2 * radius + 1).take_while(|it| it.0 == token).count();

        // Descending, so that one left token never extends its own match.
        for &(_, right_index) in window[..candidates].iter().rev() {
            let length = tails.partition_point(|&(tail, _)| tail < right_index);
            if tails.get(length).is_some_and(|&(tail, _)| tail == right_index) {
                continue;
            }
            let previous = length.checked_sub(1).map(|shorter| tails[shorter].1);
            let tail = (right_index, links.len());
            room.spend(2 * size_of::<Link>())?;
            links.push(Link { pair: (left_index, right_index), previous });
            match tails.get_mut(length) {
                Some(slot) => *slot = tail,
                None => tails.push(tail),
            }
        }
    }

    let last = tails.last().map(|&(_, link)| &links[link]);
    let chain = std::iter::successors(last, |link| link.previous.map(|it| &links[it]));
    let mut pairs: Vec<_> = chain.map(|link| link.pair).collect();
    pairs.reverse();
    Ok(pairs)
}

struct Link {
    pair: (usize, usize),
    previous: Option<usize>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::json::UNLIMITED;

    fn longest_by_table(left: &[u64], right: &[u64]) -> usize {
        let mut table = vec![vec![0; right.len() + 1]; left.len() + 1];
        for (i, a) in left.iter().enumerate() {
            for (j, b) in right.iter().enumerate() {
                table[i + 1][j + 1] =
                    if a == b { table[i][j] + 1 } else { table[i][j + 1].max(table[i + 1][j]) };
            }
        }
        table[left.len()][right.len()]
    }

    #[test]
    fn is_as_long_as_the_quadratic_table_says() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let alphabet = random.u64(1..12);
            let mut tokens = || -> Vec<u64> {
                (0..random.usize(..=WINDOW)).map(|_| random.u64(..alphabet)).collect()
            };
            let (left, right) = (tokens(), tokens());
            let pairs = common_subsequence(&left, &right, UNLIMITED).unwrap();
            assert_eq!(pairs.len(), longest_by_table(&left, &right), "{left:?} {right:?}");
            assert!(pairs.iter().all(|&(i, j)| left[i] == right[j]));
            assert!(pairs.is_sorted_by(|a, b| a.0 < b.0 && a.1 < b.1));
        }
    }
}
