//! Calls over time, in a bounded number of bars that widen as the span grows.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::{Call, Decision};

#[derive(Default)]
pub struct Timeline {
    /// Reads, writes and refusals, by the number of their interval since 1970.
    counts: BTreeMap<i64, [u64; 3]>,
    /// An index into `WIDTHS`.
    width: usize,
}

/// One coloured part of a bar, in a drawing that is 1000 wide and 100 high.
pub struct Block {
    pub kind: &'static str,
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
    pub title: String,
}

impl Timeline {
    pub fn add(&mut self, call: &Call) {
        let kind = if call.decision == Decision::Refuse { 2 } else { usize::from(call.write) };
        self.counts.entry(call.time.as_millisecond().div_euclid(WIDTHS[self.width])).or_default()[kind] += 1;
        while self.span().1 > MOST_BARS && self.width + 1 < WIDTHS.len() {
            self.width += 1;
            for (interval, counts) in std::mem::take(&mut self.counts) {
                let wider =
                    self.counts.entry(interval.div_euclid(WIDTHS[self.width] / WIDTHS[self.width - 1]));
                wider.or_default().iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
            }
        }
    }

    pub fn blocks(&self) -> Vec<Block> {
        let ((first, bars), tallest) = (self.span(), self.tallest() as f64);
        let step = 1000.0 / bars as f64;
        let width = (step * 0.85).min(40.0);
        let mut blocks = Vec::new();
        for (&interval, counts) in &self.counts {
            let (x, mut y) = ((interval - first) as f64 * step + (step - width) / 2.0, 100.0);
            for (kind, &count) in
                ["read", "write", "refusal"].into_iter().zip(counts).filter(|(_, count)| **count > 0)
            {
                // One refusal among a million reads must still be seen.
                let height = (count as f64 / tallest * 96.0).max(2.0);
                y -= height;
                let title = format!("{}: {}", self.time(interval), sandbox_common::text::count(count, kind));
                blocks.push(Block { kind, x, y, width, height, title });
            }
        }
        blocks
    }

    /// What stands under the drawing: its start, its scale and its end.
    pub fn captions(&self) -> [String; 3] {
        let ((first, bars), width) = (self.span(), SignedDuration::from_millis(WIDTHS[self.width]));
        let scale = format!(
            "Each bar is {width:#}; the tallest is {}",
            sandbox_common::text::count(self.tallest(), "call")
        );
        [self.time(first), scale, self.time(first + bars)]
    }

    /// The first interval, and how many there are from it to the last.
    fn span(&self) -> (i64, i64) {
        let ends = self.counts.first_key_value().zip(self.counts.last_key_value());
        ends.map_or((0, 1), |((first, _), (last, _))| (*first, last - first + 1))
    }

    fn tallest(&self) -> u64 {
        self.counts.values().map(|counts| counts.iter().sum()).max().unwrap_or(1)
    }

    fn time(&self, interval: i64) -> String {
        let time = Timestamp::from_millisecond(interval * WIDTHS[self.width]).unwrap_or(Timestamp::MAX);
        time.strftime("%F %T UTC").to_string()
    }
}

const MOST_BARS: i64 = 120;
const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;
/// In milliseconds. Each is a multiple of the one before, so bars merge exactly.
const WIDTHS: [i64; 16] = [
    10,
    50,
    250,
    1000,
    5000,
    15_000,
    MINUTE,
    5 * MINUTE,
    15 * MINUTE,
    60 * MINUTE,
    DAY / 4,
    DAY,
    7 * DAY,
    28 * DAY,
    364 * DAY,
    72_800 * DAY,
];
