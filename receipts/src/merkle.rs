//! The Merkle tree of RFC 6962, built from a stream of leaves in logarithmic memory.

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

/// A hasher that has taken the first bytes of a leaf.
pub fn leaf_hasher(bytes: &[u8]) -> Sha256 {
    Sha256::new_with_prefix([0]).chain_update(bytes)
}

fn node(left: &Hash, right: &Hash) -> Hash {
    Sha256::new_with_prefix([1]).chain_update(left).chain_update(right).finalize().into()
}
