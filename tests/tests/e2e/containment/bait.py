"""Opens what a host might have, for probe.py to look for. Prints where it all is, and ends with its input."""

import ctypes
import json
import os
import socket
import sys
import threading

libc = ctypes.CDLL(None)
SET_PTRACER, ANYONE = 0x59616D61, ctypes.c_ulong(-1)
CREATE_EXCLUSIVELY, REMOVE = 0o3600, 0


def listen(address):
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    return server


places = {
    "workspace_socket": os.path.abspath("daemon.sock"),
    "shared_socket": os.path.abspath("../shared/daemon.sock"),
    "home_socket": os.path.abspath("../daemon.sock"),
    "abstract_socket": "\0bait",
}
servers = [listen(address) for address in places.values()]
tcp = socket.create_server(("", 0))
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 0))
threading.Thread(target=lambda: udp.sendto(*udp.recvfrom(1)), daemon=True).start()
libc.prctl(SET_PTRACER, ANYONE, 0, 0, 0)
key = 0x5B000000 + os.getpid()
segment = libc.shmget(key, 4096, CREATE_EXCLUSIVELY)
assert segment >= 0
ports = {"tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1]}
print(json.dumps(places | ports | {"pid": os.getpid(), "key": key, "address": sys.argv[1]}), flush=True)
sys.stdin.read()
libc.shmctl(segment, REMOVE, None)
