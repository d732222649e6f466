//! Builds an object from its base and a delta.

use std::io::{self, BufRead, Read, Write};

use super::entry::bytes;
use super::error::{corrupt, too_large};
use super::scratch::{Extent, Scratch};

/// The base that deltas are being applied to.
pub(super) struct Base {
    extent: Extent,
    /// Its content, if it is small.
    content: Option<Vec<u8>>,
    /// How many more bytes of bases may be read. Deltas can be made to cost far more than they yield.
    allowance: u64,
}

impl Base {
    pub(super) fn new(allowance: u64) -> Self {
        Self { extent: Extent::default(), content: None, allowance }
    }

    /// Makes the object at `extent` the base.
    pub(super) fn select(&mut self, scratch: &Scratch, extent: Extent) -> io::Result<()> {
        (self.extent, self.content) = (extent, None);
        if extent.length <= IN_MEMORY {
            self.spend(extent.length)?;
            self.content = Some(scratch.load(extent)?);
        }
        Ok(())
    }

    /// Carries out a delta's instructions, which must yield `left` bytes.
    pub(super) fn apply(
        &mut self,
        scratch: &Scratch,
        mut delta: impl BufRead,
        mut left: u64,
        output: &mut impl Write,
    ) -> io::Result<()> {
        let misfit = || corrupt("a delta does not fit its base");
        while !delta.fill_buf()?.is_empty() {
            let [instruction] = bytes(&mut delta)?;
            if instruction & COPY == 0 {
                let literal = &mut [0; 127][..instruction.into()];
                left = left.checked_sub(instruction.into()).filter(|_| instruction > 0).ok_or_else(misfit)?;
                delta.read_exact(literal)?;
                output.write_all(literal)?;
                continue;
            }
            let start = operand(&mut delta, instruction & 0x0f)?;
            let length =
                Some(operand(&mut delta, instruction >> 4 & 7)?).filter(|&it| it > 0).unwrap_or(0x10000);
            left = left
                .checked_sub(length)
                .filter(|_| start + length <= self.extent.length)
                .ok_or_else(misfit)?;
            if let Some(content) = &self.content {
                output.write_all(&content[start as usize..][..length as usize])?;
            } else {
                self.spend(length.max(PAGE))?;
                io::copy(&mut scratch.reader(Extent { start: self.extent.start + start, length }), output)?;
            }
        }
        if left == 0 { Ok(()) } else { Err(misfit()) }
    }

    fn spend(&mut self, bytes: u64) -> io::Result<()> {
        let exhausted = || too_large("has deltas that take too long to unpack".into());
        self.allowance = self.allowance.checked_sub(bytes).ok_or_else(exhausted)?;
        Ok(())
    }
}

/// A little-endian number, of which only the bytes named in `present` are there.
fn operand(delta: &mut impl Read, present: u8) -> io::Result<u64> {
    let mut value = 0;
    for place in (0..4).filter(|place| present & 1 << place != 0) {
        let [byte] = bytes(delta)?;
        value |= u64::from(byte) << (8 * place);
    }
    Ok(value)
}

const COPY: u8 = 0x80;
const IN_MEMORY: u64 = 4 << 20;
const PAGE: u64 = 4096;
