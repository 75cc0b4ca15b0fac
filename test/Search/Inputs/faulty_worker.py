"""Stands in for luminal-worker: passes messages on to it, and spoils some candidates.

usage: faulty_worker.py FAULT CANDIDATE... [MARKER]
The fault `stall` happens once, and leaves the file MARKER.
With `slow`, no reference for hostile inputs is done in time.
"""

import json
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

CHANNEL = 3
REFERENCE, LOAD, RUN = 1, 3, 4
CUT_OFF = 1


def receive(stream):
    header = stream.read(8)
    if not header:
        sys.exit(0)
    return json.loads(stream.read(struct.unpack("=Q", header)[0]))


def send(stream, message):
    text = json.dumps(message).encode()
    stream.write(struct.pack("=Q", len(text)) + text)
    stream.flush()


def halve_rows(text):
    """Ends the loop over the 46 rows early in the last kernel."""
    before, keyword, last = text.rpartition("luminal.kernel")
    return before + keyword + re.sub(r"= 46\b", "= 23", last, count=1)


EDITS = {
    "half": halve_rows,
    "nan": lambda text: text.replace("2.000000e+00", "0x7FC00000"),
    "wrong": lambda text: text.replace("2.000000e+00", "2.002000e+00"),
    "invalid": lambda text: text.replace("luminal.store", "luminal.stow"),
}


def main():
    fault, *candidates = sys.argv[1:]
    search = socket.socket(fileno=os.dup(CHANNEL)).makefile("rwb")
    ours, theirs = socket.socketpair()
    os.dup2(theirs.fileno(), CHANNEL)
    subprocess.Popen(["luminal-worker"], pass_fds=[CHANNEL])
    worker = ours.makefile("rwb")
    while True:
        request = receive(search)
        if str(request["slot"]) in candidates:
            if request["kind"] == LOAD and fault in EDITS:
                request["regions"] = [EDITS[fault](text) for text in request["regions"]]
            if request["kind"] == RUN and fault == "crash":
                os.kill(os.getpid(), signal.SIGSEGV)
            if request["kind"] == RUN and fault == "hang":
                time.sleep(600)
            if request["kind"] == RUN and fault == "stall" and not (marker := Path(sys.argv[-1])).exists():
                marker.touch()
                time.sleep(600)
        send(worker, request)
        reply = receive(worker)
        if fault == "slow" and request["kind"] == REFERENCE and request["inputs"]:
            reply["kind"] = CUT_OFF
        send(search, reply)


main()
