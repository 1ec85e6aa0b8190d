"""Run a command in a network namespace that has only loopback: offline.py COMMAND [ARG...]

Third-party programs run in here, so that none of them can reach anything but the test's servers.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

INSIDE = "--inside"
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def enter(command):
    as_root = ["unshare", "--net"], []
    # Bringing loopback up takes root in a user namespace. A second one gives the user back.
    as_user = (
        ["unshare", "--user", "--map-root-user", "--net"],
        ["unshare", "--user", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"],
    )
    if not shutil.which("unshare"):
        sys.exit("This needs Linux, with the unshare command of util-linux.")
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    for outer, inner in (as_root, as_user):
        trial = subprocess.run([*outer, *inner, "true"], capture_output=True, text=True)
        if trial.returncode == 0:
            arguments = [*outer, sys.executable, __file__, INSIDE, *inner, *command]
            os.execvpe(arguments[0], arguments, environment)
    sys.exit(f"Cannot make a network namespace. Allow user namespaces. {trial.stderr.strip()}")


def run_inside(command):
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    os.execvp(command[0], command)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.argv[1] == INSIDE:
        run_inside(sys.argv[2:])
    else:
        enter(sys.argv[1:])
