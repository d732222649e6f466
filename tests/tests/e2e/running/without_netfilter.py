"""Runs its arguments as on a kernel that was built without netfilter."""

import ctypes
import errno
import os
import platform
import socket
import struct
import sys

LOAD, IF_EQUAL, RETURN = 0x20, 0x15, 0x06
SOCKET = {"x86_64": 41, "aarch64": 198}[platform.machine()]
NETLINK_NETFILTER = 12
FAIL, ALLOW = 0x50000, 0x7FFF0000
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2

steps = [
    (LOAD, 0, 0, 0),
    (IF_EQUAL, 0, 5, SOCKET),
    (LOAD, 0, 0, 16),
    (IF_EQUAL, 0, 3, socket.AF_NETLINK),
    (LOAD, 0, 0, 32),
    (IF_EQUAL, 0, 1, NETLINK_NETFILTER),
    (RETURN, 0, 0, FAIL | errno.EPROTONOSUPPORT),
    (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
libc = ctypes.CDLL(None)
assert libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) == 0
assert libc.prctl(SET_SECCOMP, FILTER, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execvp(sys.argv[1], sys.argv[1:])
