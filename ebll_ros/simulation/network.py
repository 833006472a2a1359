"""Several machines on one: network namespaces, joined by a bridge that nothing else can reach.

It needs `unshare`, `nsenter` and `ip`, and a kernel that lets users make namespaces.
"""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

from ebll_ros.errors import EbllError
from ebll_ros.simulation.radio import LinkQuality

BRIDGE_ADDRESS = "10.77.0.1"
_OUTER = "EBLL_OUTER_NETWORK"
_UNSHARE = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
# Processes of one machine share memory, so each simulated one needs its own.
_OWN_MEMORY = "mount -t tmpfs tmpfs /dev/shm && ip link set lo up"
# A bridge with no live port counts as down, and DDS would ignore it. Hence the idle pair.
_BRIDGE = (
    "ip link add name br0 up type bridge mcast_snooping 0 "
    f"&& ip address add {BRIDGE_ADDRESS}/16 dev br0 "
    "&& ip link add idle0 master br0 up type veth peer name idle1 && ip link set idle1 up"
)
_numbers = itertools.count(1)


def _namespace() -> str:
    return str(Path("/proc/self/ns/net").readlink())


def is_private() -> bool:
    """Whether `enter_private_network` has taken this process, or its parent, off the real one."""
    return _OUTER in os.environ and os.environ[_OUTER] != _namespace()


def forget_peers() -> None:
    """Those that the user's shell names, which are on the robot's real network."""
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)


def enter_private_network() -> None:
    """Run this process's command again in a new namespace. Where that is not allowed, return."""
    trial = f"{_OWN_MEMORY} && {_BRIDGE} && nsenter -V"
    try:
        subprocess.run([*_UNSHARE, "sh", "-c", trial], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        return
    if not is_private():
        command = ["sh", "-c", f'{_OWN_MEMORY} && {_BRIDGE} && exec "$@"', "sh", sys.executable]
        os.environ[_OUTER] = _namespace()
        forget_peers()
        os.execvp(_UNSHARE[0], [*_UNSHARE, *command, *sys.orig_argv[1:]])


class Host:
    """A namespace with one link to the bridge. `prefix` runs a command in it.

    With `radio`, the link's quality can be set. Unless `joined`, it has no address until `join`.
    """

    def __init__(self, radio: bool = False, joined: bool = True) -> None:
        if not is_private():
            raise EbllError("A simulated machine is only made in a private network.")
        number = next(_numbers)
        self._link = f"robot{number}"
        script = f"{_OWN_MEMORY} && echo && exec cat"
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout
        self._holder.stdout.readline()
        pid = self._holder.pid
        self.prefix = ["nsenter", f"--target={pid}", "--net", "--mount", "--wd"]
        self._address = f"10.77.{1 + number // 250}.{1 + number % 250}/16"
        self._radio: subprocess.Popen[bytes] | None = None
        if radio:
            self._start_radio(f"radio{number}", pid)
        else:
            _ip(f"link add {self._link} master br0 up type veth peer name eth0 netns {pid}")
        if joined:
            self.join()

    def _start_radio(self, far_end: str, pid: int) -> None:
        command = [sys.executable, "-m", "ebll_ros.simulation.radio", self._link, far_end]
        self._radio = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._radio.stdout
        if not self._radio.stdout.readline():
            raise EbllError("A lossy link cannot be made here. It needs /dev/net/tun.")
        _ip(f"link set {self._link} master br0 up")
        _ip(f"link set {far_end} netns {pid} name eth0")

    def join(self) -> None:
        _ip(f"address add {self._address} dev eth0", self.prefix)
        _ip("link set eth0 up", self.prefix)

    def set_quality(self, quality: LinkQuality) -> None:
        assert self._radio and self._radio.stdin
        self._radio.stdin.write(f"{json.dumps(quality)}\n".encode())
        self._radio.stdin.flush()

    def set_link(self, up: bool) -> None:
        _ip(f"link set {self._link} {'up' if up else 'down'}")

    def sent_bytes(self) -> int:
        """All that the bridge has sent to this host, with every header."""
        lines = Path("/proc/self/net/dev").read_text().splitlines()
        counters = dict(line.strip().split(":") for line in lines[2:])
        return int(counters[self._link].split()[8])

    def close(self) -> None:
        if self._radio:
            self._radio.communicate()
        else:
            _ip(f"link delete {self._link}")
        self._holder.communicate()


def _ip(command: str, prefix: list[str] | None = None) -> None:
    done = subprocess.run([*(prefix or ()), "ip", *command.split()], capture_output=True, text=True)
    if done.returncode:
        raise EbllError(f"`ip {command}` failed: {done.stderr.strip()}")
