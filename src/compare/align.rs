//! Pairs the members of two lists, by the strictest of several keys on which they agree.

use std::{collections::VecDeque, time::Instant};

use rustc_hash::FxHashMap;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::{both, text::PATIENCE};
use crate::event::Hash;

/// Takes the side that a member is on. A member without a key is left for the next one.
pub type Key<'a, T> = &'a dyn Fn(usize, &T) -> Option<Hash>;

/// Keeps the order of both lists. What no key pairs is paired by position.
pub fn in_order<'a, T>(lists: [&'a [T]; 2], keys: &[&dyn Fn(&T) -> Hash]) -> Vec<[Option<&'a T>; 2]> {
    let by_position = |[a, b]: [&'a [T]; 2]| (0..a.len().max(b.len())).map(move |at| [a.get(at), b.get(at)]);
    let Some((key, weaker)) = keys.split_first() else { return by_position(lists).collect() };
    let [old, new] = lists.map(|list| list.iter().map(key).collect::<Vec<_>>());
    let mut pairs = Vec::new();
    for op in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE)) {
        let (tag, old, new) = op.as_tag_tuple();
        let parts = [&lists[0][old], &lists[1][new]];
        match tag {
            DiffTag::Replace => pairs.extend(in_order(parts, weaker)),
            _ => pairs.extend(by_position(parts)),
        }
    }
    pairs
}

/// Follows the order of the first list. A member that only the second has comes after its neighbour there.
pub fn in_any_order<'a, T>(lists: [&'a [T]; 2], keys: &[Key<T>]) -> Vec<[Option<&'a T>; 2]> {
    let mut partners = both(|side| vec![None; lists[side].len()]);
    for key in keys {
        let single = |side: usize| {
            let single = (0..lists[side].len()).filter(|&at| partners[side][at].is_none());
            single.filter_map(|at| Some((at, key(side, &lists[side][at])?))).collect::<Vec<_>>()
        };
        let (first, mut waiting) = (single(0), FxHashMap::<Hash, VecDeque<usize>>::default());
        single(1).into_iter().for_each(|(at, key)| waiting.entry(key).or_default().push_back(at));
        for (at, key) in first {
            if let Some(other) = waiting.get_mut(&key).and_then(VecDeque::pop_front) {
                (partners[0][at], partners[1][other]) = (Some(other), Some(at));
            }
        }
    }
    let extras_from = |from: usize| {
        let extras = (from..lists[1].len()).take_while(|&at| partners[1][at].is_none());
        extras.map(|at| [None, lists[1].get(at)])
    };
    let mut pairs: Vec<_> = extras_from(0).collect();
    for (member, partner) in lists[0].iter().zip(&partners[0]) {
        pairs.push([Some(member), partner.map(|at| &lists[1][at])]);
        pairs.extend(partner.iter().flat_map(|at| extras_from(at + 1)));
    }
    pairs
}
