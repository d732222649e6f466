//! Random bytes and names, from the kernel's generator.

use ring::rand::{SecureRandom, SystemRandom};

/// `N` random bytes.
pub fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

/// `N` random bytes, in hexadecimal.
pub fn hex<const N: usize>() -> String {
    hex::encode(bytes::<N>())
}
