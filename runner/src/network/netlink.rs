//! Just enough netlink to send a few fixed requests and learn whether they worked.

use std::io;
use std::os::fd::OwnedFd;

use rustix::net::{
    AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socket_with,
};

/// A socket to the kernel.
pub struct Netlink(OwnedFd);

impl Netlink {
    /// `None` is the routing protocol.
    pub fn open(protocol: Option<Protocol>) -> io::Result<Self> {
        Ok(Self(socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?))
    }

    /// Sends the messages as one batch, and fails if any does.
    pub fn request(&self, messages: &[Message]) -> io::Result<()> {
        send(&self.0, &messages.iter().flat_map(Message::encode).collect::<Vec<_>>(), SendFlags::empty())?;
        // The kernel has answered by the time `send` returns.
        for _ in messages.iter().filter(|message| message.flags & libc::NLM_F_ACK != 0) {
            let mut answer = [0; HEADER + 4];
            recv(&self.0, &mut answer, RecvFlags::DONTWAIT)?;
            let [.., a, b, c, d] = answer;
            if let code @ ..0 = i32::from_ne_bytes([a, b, c, d]) {
                return Err(io::Error::from_raw_os_error(-code));
            }
        }
        Ok(())
    }
}

/// A request.
pub struct Message {
    kind: u16,
    flags: libc::c_int,
    body: Vec<u8>,
}

impl Message {
    /// `header` is the fixed structure that this kind of message starts with.
    pub fn new(kind: u16, flags: libc::c_int, header: &[u8]) -> Self {
        Self { kind, flags: flags | libc::NLM_F_REQUEST, body: header.to_vec() }
    }

    /// Adds an attribute.
    pub fn with(mut self, kind: u16, value: impl AsRef<[u8]>) -> Self {
        self.body.extend(attribute(kind, value));
        self
    }

    /// Asks for an answer on success too.
    pub fn acknowledged(self) -> Self {
        Self { flags: self.flags | libc::NLM_F_ACK, ..self }
    }

    fn encode(&self) -> Vec<u8> {
        let length = (HEADER + self.body.len()) as u32;
        let (kind, flags) = (self.kind.to_ne_bytes(), (self.flags as u16).to_ne_bytes());
        let sequence_and_port = [0; 8];
        [&length.to_ne_bytes()[..], &kind, &flags, &sequence_and_port, &self.body].concat()
    }
}

/// An attribute, padded. Several joined are the value of a nested one.
pub fn attribute(kind: u16, value: impl AsRef<[u8]>) -> Vec<u8> {
    let length = 4 + value.as_ref().len();
    let mut bytes = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value.as_ref()].concat();
    bytes.resize(length.next_multiple_of(4), 0);
    bytes
}

const HEADER: usize = size_of::<libc::nlmsghdr>();
