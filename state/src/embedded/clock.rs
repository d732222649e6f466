//! Time for the hourly cap, which setting the date must neither empty nor prolong.

use std::fs;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use nix::time::{ClockId, clock_gettime};

use crate::Error;
use crate::error::at;

/// Time since boot, sleep included. Reading it takes no system call.
#[derive(Clone, Copy)]
pub struct Uptime(pub Duration);

impl Uptime {
    pub fn now() -> Result<Self, Error> {
        match clock_gettime(ClockId::CLOCK_BOOTTIME) {
            Ok(time) => Ok(Self(time.into())),
            Err(errno) => Err(Error::Unavailable(format!("cannot read the boot clock: {errno}"))),
        }
    }
}

/// Tells this boot's clock from that of any other.
#[derive(Clone, Copy)]
pub struct Boot(pub u32);

impl Boot {
    pub fn current() -> Result<Self, Error> {
        let path = Path::new("/proc/sys/kernel/random/boot_id");
        let id = fs::read_to_string(path).map_err(at(path))?;
        let start = id.get(..8).and_then(|digits| u32::from_str_radix(digits, 16).ok());
        start.map(Self).ok_or_else(|| at(path)(std::io::ErrorKind::InvalidData.into()))
    }

    /// The boot and the second within it, in one word.
    pub fn stamp(self, uptime: Uptime) -> u64 {
        u64::from(self.0) << 32 | uptime.0.as_secs() & u64::from(u32::MAX)
    }
}

/// One second, by both clocks.
#[derive(Clone, Copy)]
pub struct Moment {
    /// From [`Boot::stamp`].
    pub stamp: u64,
    /// Seconds since 1970.
    pub date: u64,
}

impl Moment {
    pub fn now(boot: Boot) -> Result<Self, Error> {
        let date = u64::try_from(Timestamp::now().as_second()).unwrap_or(0);
        Ok(Self { stamp: boot.stamp(Uptime::now()?), date })
    }

    /// The date is believed only across a reboot, where nothing else can tell.
    pub fn seconds_since(self, earlier: Self) -> u64 {
        if self.stamp >> 32 == earlier.stamp >> 32 {
            self.stamp.saturating_sub(earlier.stamp)
        } else {
            let uptime = self.stamp & u64::from(u32::MAX);
            self.date.saturating_sub(earlier.date).max(uptime)
        }
    }
}
