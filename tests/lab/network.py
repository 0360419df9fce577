"""The lab's two networks. Tests are on the front one, and have no route to the back one."""

import ipaddress
import subprocess
from dataclasses import dataclass

from tests.lab.fetch import SSH


def ip(*commands):
    done = subprocess.run(
        [SSH.bin / "ip", "-batch", "-"], input="\n".join(commands), text=True, capture_output=True
    )
    assert done.returncode == 0, f"ip failed: {done.stderr}"


@dataclass(frozen=True)
class Network:
    bridge: str
    block: ipaddress.IPv4Network

    @property
    def gateway(self):
        return self.address(1)

    def address(self, number):
        return str(self.block[number])

    def hardware_address(self, number):
        """Fixed, so that neighbours' caches are still right after a reboot."""
        return "02:00:" + self.block[number].packed.hex(":")

    def cable(self, number):
        return f"{self.bridge}{number}"

    def plug_in(self, number, pid, device):
        cable = self.cable(number)
        peer = f"name {device} address {self.hardware_address(number)} netns {pid}"
        ip(f"link add {cable} type veth peer {peer}", f"link set {cable} master {self.bridge} up")

    def announce(self, number):
        """Asking about a link makes the kernel notice it now, rather than within a second."""
        ip(
            f"link show {self.cable(number)}",
            f"link show {self.bridge}",
            f"neighbour flush to {self.address(number)}",
        )

    def unplug(self, number):
        ip(f"link delete {self.cable(number)}")


FRONT = Network("front", ipaddress.IPv4Network("10.77.0.0/16"))
BACK = Network("back", ipaddress.IPv4Network("10.78.0.0/16"))
