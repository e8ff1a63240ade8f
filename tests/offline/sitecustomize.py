"""On PYTHONPATH, it mocks the network of every Python process: only loopback is left.

Each attempt to reach anything else is written to the file that OFFLINE_LOG names, and fails.
"""

import os
import sys

LOOPBACK = (None, "", "localhost", "127.0.0.1", "::1", "::ffff:127.0.0.1")


def note(line):
    with open(os.environ["OFFLINE_LOG"], "a") as file:
        file.write(line + "\n")


def refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    if host not in LOOPBACK and host != os.uname().nodename:
        note(f"asked {host}")
        raise OSError(f"{host} is not on loopback")


note("started")
sys.addaudithook(refuse)
