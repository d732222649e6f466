//! The Merkle tree of RFC 6962, built from a stream of leaves in logarithmic memory.

use std::ops::Range;

use sha2::{Digest, Sha256};

/// A SHA-256 value.
pub type Hash = [u8; 32];

/// A tree that only grows. It keeps the roots of its perfect subtrees, the largest first.
#[derive(Default)]
pub struct Tree {
    peaks: Vec<Hash>,
    size: u64,
}

impl Tree {
    /// Adds the hash of one more leaf.
    pub fn push(&mut self, leaf: Hash) {
        // As in a binary counter, each trailing one carries: two equal subtrees become one.
        let kept = self.peaks.len() - self.size.trailing_ones() as usize;
        let peak = self.peaks.drain(kept..).rfold(leaf, |right, left| node(&left, &right));
        self.peaks.push(peak);
        self.size += 1;
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn root(&self) -> Hash {
        let root = self.peaks.iter().copied().rev().reduce(|right, left| node(&left, &right));
        root.unwrap_or_else(|| Sha256::digest([]).into())
    }
}

/// The subtrees whose roots prove the leaf at `index` in a tree of `size`, the nearest first.
pub fn siblings(index: u64, size: u64) -> Vec<Range<u64>> {
    let (mut rest, mut siblings) = (0..size, Vec::new());
    while rest.end - rest.start > 1 {
        let middle = rest.start + (1 << (rest.end - rest.start - 1).ilog2());
        let (left, right) = (rest.start..middle, middle..rest.end);
        let (own, other) = if index < middle { (left, right) } else { (right, left) };
        rest = own;
        siblings.push(other);
    }
    siblings.reverse();
    siblings
}

/// The root that `path` leads to from a leaf, if it is as long as that leaf's path must be.
pub fn root_from_path(leaf: Hash, index: u64, size: u64, path: &[Hash]) -> Option<Hash> {
    let siblings = siblings(index, size);
    let climb = |own, (range, other): (&Range<u64>, &Hash)| {
        if range.start < index { node(other, &own) } else { node(&own, other) }
    };
    (index < size && siblings.len() == path.len()).then(|| siblings.iter().zip(path).fold(leaf, climb))
}

/// The hash of a leaf.
pub fn leaf(bytes: &[u8]) -> Hash {
    leaf_hasher(bytes).finalize().into()
}

/// A hasher that has taken the first bytes of a leaf.
pub fn leaf_hasher(bytes: &[u8]) -> Sha256 {
    Sha256::new_with_prefix([0]).chain_update(bytes)
}

fn node(left: &Hash, right: &Hash) -> Hash {
    Sha256::new_with_prefix([1]).chain_update(left).chain_update(right).finalize().into()
}
