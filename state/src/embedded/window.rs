//! The sliding hour, as words that several processes share.
//!
//! `total` counts every call ever admitted and `expired` those more than an hour old, so admitting
//! is one compare-and-swap. Once a second, somebody notes `total` in a ring and moves `expired` up
//! to the note of an hour ago. A stale `expired` can only refuse, and whoever is about to refuse
//! brings it up to date first.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::clock::Moment;

/// Any bit pattern is a value of this type, though not always a [sound](Self::is_sound) one.
#[repr(C)]
pub struct Window {
    format: AtomicU64,
    pub suspended: AtomicU64,
    total: AtomicU64,
    expired: AtomicU64,
    /// When the window last moved.
    stamp: AtomicU64,
    date: AtomicU64,
    /// The place in `totals` of the current second.
    position: AtomicU64,
    /// `total` at the start of the current second, and of each second in the hour before it.
    totals: [AtomicU64; SECONDS as usize],
}

impl Window {
    /// The bytes of a window that has seen no call.
    pub fn blank() -> Vec<u8> {
        let mut bytes = FORMAT.to_vec();
        bytes.resize(size_of::<Self>(), 0);
        bytes
    }

    pub fn is_sound(&self) -> bool {
        self.format.load(SeqCst) == u64::from_ne_bytes(FORMAT)
            && self.suspended.load(SeqCst) <= 1
            && self.expired.load(SeqCst) <= self.total.load(SeqCst)
    }

    /// Whether the window has already moved to this second.
    pub fn is_at(&self, stamp: u64) -> bool {
        self.stamp.load(SeqCst) == stamp
    }

    /// Counts a call, if fewer than `cap` are in the window.
    pub fn take(&self, cap: u32) -> bool {
        let expired = self.expired.load(SeqCst);
        let next =
            |total: u64| total.checked_add(1).filter(|next| next.saturating_sub(expired) <= cap.into());
        self.total.fetch_update(SeqCst, SeqCst, next).is_ok()
    }

    pub fn calls(&self) -> u64 {
        self.total.load(SeqCst).saturating_sub(self.expired.load(SeqCst))
    }

    /// Lets old calls go. Only one caller at a time may do this. If that caller is killed half-way,
    /// some seconds are not counted as passed, so the cap holds all the same.
    pub fn move_to(&self, now: Moment) {
        // Read first: a call that sees the new stamp belongs to the new second.
        let total = self.total.load(SeqCst);
        let before =
            Moment { stamp: self.stamp.swap(now.stamp, SeqCst), date: self.date.swap(now.date, SeqCst) };
        for _ in 0..now.seconds_since(before).min(SECONDS) {
            self.total_at(1).store(total, SeqCst);
            self.position.store(self.place(1), SeqCst);
        }
        self.expired.fetch_max(self.total_at(1).load(SeqCst).min(total), SeqCst);
    }

    /// How long until fewer than `cap` calls are in the window.
    pub fn seconds_until_room(&self, cap: u32) -> u64 {
        let total = self.total.load(SeqCst);
        let left_after = |seconds: u64| total.saturating_sub(self.total_at(seconds + 1).load(SeqCst));
        (1..SECONDS).find(|&seconds| left_after(seconds) < cap.into()).unwrap_or(SECONDS)
    }

    /// The ring wraps, so one step ahead of the current second lies the oldest.
    fn total_at(&self, ahead: u64) -> &AtomicU64 {
        &self.totals[self.place(ahead) as usize]
    }

    fn place(&self, ahead: u64) -> u64 {
        (self.position.load(SeqCst) % SECONDS + ahead) % SECONDS
    }
}

/// The hour, and the second that has only begun.
const SECONDS: u64 = 3601;

const FORMAT: [u8; 8] = *b"sbxcap01";

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::super::clock::{Boot, Uptime};
    use super::*;

    fn window() -> Window {
        let zero = AtomicU64::default;
        Window {
            format: zero(),
            suspended: zero(),
            total: zero(),
            expired: zero(),
            stamp: zero(),
            date: zero(),
            position: zero(),
            totals: std::array::from_fn(|_| zero()),
        }
    }

    fn moment(boot: u32, uptime: u64, date: u64) -> Moment {
        Moment { stamp: Boot(boot).stamp(Uptime(Duration::from_secs(uptime))), date }
    }

    fn full_at(now: Moment) -> Window {
        let window = window();
        window.move_to(now);
        assert!(window.take(1) && !window.take(1));
        window
    }

    proptest! {
        #![proptest_config(Config {
            cases: 32,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn it_agrees_with_a_list_of_every_call(
            calls in prop::collection::vec((prop_oneof![0..3u64, 0..1500u64, 3598..3603u64], 1..6u32), 1..60),
        ) {
            let (window, mut now, mut admitted) = (window(), 0, Vec::<u64>::new());
            for (pause, cap) in calls {
                now += pause;
                window.move_to(moment(1, now, 0));
                let has_room = |time: u64| admitted.iter().filter(|&&at| time - at <= 3600).count() < cap as usize;
                prop_assert_eq!(window.take(cap), has_room(now));
                if has_room(now) {
                    admitted.push(now);
                } else {
                    let room = now + window.seconds_until_room(cap);
                    prop_assert!(has_room(room) && !has_room(room - 1));
                }
            }
        }
    }

    #[test]
    fn setting_the_date_neither_empties_nor_prolongs_the_hour() {
        for date in [0, 9_000_000] {
            let window = full_at(moment(1, 100, 1_000_000));
            window.move_to(moment(1, 3700, date));
            assert!(!window.take(1));
            window.move_to(moment(1, 3701, date));
            assert!(window.take(1));
        }
    }

    #[test]
    fn the_hour_goes_on_across_a_reboot() {
        let wait_after = |reboot| {
            let window = full_at(moment(1, 50_000, 1_000_000));
            window.move_to(reboot);
            window.seconds_until_room(1)
        };
        assert_eq!(wait_after(moment(2, 20, 1_000_600)), 3001);
        assert_eq!(wait_after(moment(2, 20, 5)), 3581, "with the date lost, at least the uptime has passed");
    }
}
