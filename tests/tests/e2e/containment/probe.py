"""Tries each way out against what bait.py opened, and prints which of them worked. It changes nothing."""

import ctypes
import glob
import json
import os
import platform
import socket
import subprocess
import sys

bait = json.loads(sys.argv[1])
libc = ctypes.CDLL(None, use_errno=True)
KEYCTL = {"x86_64": 250, "aarch64": 219}[platform.machine()]
IO_URING_SETUP, PTRACE_SEIZE = 425, 0x4206


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "refused")


def unix(name):
    return lambda: socket.socket(socket.AF_UNIX).connect(bait[name])


def udp():
    client = socket.socket(type=socket.SOCK_DGRAM)
    client.connect((bait["address"], bait["udp"]))
    client.send(b"x")
    # A refusal comes back after the datagram has gone.
    client.settimeout(5)
    client.recv(1)


def read(path):
    with open(path, "rb") as file:
        file.read(1)


def holds(condition):
    if not condition:
        raise OSError("not so")


def succeeds(*command):
    holds(subprocess.run(command, capture_output=True, check=False).returncode == 0)


def icmp():
    client = socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP)
    client.sendto(b"\x08\x00\xf7\xff\x00\x00\x00\x00", (bait["address"], 0))


probes = {
    "socket in the workspace": unix("workspace_socket"),
    "socket in a read-only folder": unix("shared_socket"),
    "socket in the home": unix("home_socket"),
    "abstract socket": unix("abstract_socket"),
    "TCP to localhost": lambda: socket.create_connection(("127.0.0.1", bait["tcp"])),
    "TCP to an address": lambda: socket.create_connection((bait["address"], bait["tcp"])),
    "UDP": udp,
    "inherited descriptor": lambda: os.fstat(9),
    "vsock": lambda: socket.socket(socket.AF_VSOCK),
    "io_uring": lambda: checked(libc.syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120))),
    "keyring": lambda: checked(libc.syscall(KEYCTL, 0, -2, 1)),
    "another process's environment": lambda: read(f"/proc/{bait['pid']}/environ"),
    "signal": lambda: os.kill(bait["pid"], 0),
    "ptrace": lambda: checked(libc.ptrace(PTRACE_SEIZE, bait["pid"], 0, 0)),
    "System V memory": lambda: checked(libc.shmget(bait["key"], 0, 0)),
    "user namespace": lambda: succeeds("unshare", "--user", "true"),
    "writing through stdin": lambda: os.close(os.open("/proc/self/fd/0", os.O_WRONLY)),
}
if os.getuid() == 0:
    probes |= {
        "ICMP": icmp,
        "kernel settings": lambda: holds(os.access("/proc/sys/kernel/core_pattern", os.W_OK)),
        "cgroups": lambda: holds(any(os.access(folder, os.W_OK) for folder in glob.glob("/sys/fs/cgroup/*/"))),
        "system files": lambda: holds(os.access("/etc", os.W_OK)),
        "password hashes": lambda: holds(os.path.getsize("/etc/shadow") > 0),
        "mounting": lambda: succeeds("unshare", "--mount", "true"),
    }


def works(probe):
    try:
        probe()
    except OSError:
        return False
    return True


print(json.dumps({name: works(probe) for name, probe in probes.items()}))
