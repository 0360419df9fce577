"""Unpacks the programs that the lab needs, from Debian and conda-forge. Nothing is installed.

Run `python -m tests.lab.fetch` before the tests, since they have no network.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
CACHE = PROJECT / ".tox" / "lab"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_DPKG_STATUS = Path("/var/lib/dpkg/status")


@dataclass(frozen=True)
class Layer:
    """Packages that are laid over a host's /usr. `programs` can also be run outside hosts."""

    name: str
    packages: tuple[str, ...]
    programs: tuple[str, ...] = ()

    @property
    def usr(self):
        return CACHE / self.name / "usr"

    @property
    def bin(self):
        return CACHE / self.name / "launchers"

    def fetch(self):
        # What the machine lacks changes with what is installed on it.
        wanted = f"{self} {CACHE} {_DPKG_STATUS.stat().st_mtime_ns}"
        stamp = CACHE / self.name / "stamp"
        if stamp.exists() and stamp.read_text() == wanted:
            return
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            root = Path(scratch, "root")
            (root / "usr").mkdir(parents=True)
            for package in _download(self.packages, Path(scratch)):
                _run("dpkg-deb", "--extract", package, root)
            _merge_into_usr(root)
            self._write_launchers(root)
            (root / "stamp").write_text(wanted)
            shutil.rmtree(stamp.parent, ignore_errors=True)
            root.rename(stamp.parent)

    def _write_launchers(self, root):
        (root / self.bin.name).mkdir()
        libraries = ":".join(str(self.usr / "lib" / p.name) for p in root.glob("usr/lib/*-linux-*"))
        for program in self.programs:
            launcher = root / self.bin.name / program
            if found := shutil.which(program, path=f"{root}/usr/bin:{root}/usr/sbin"):
                target = self.usr / Path(found).relative_to(root / "usr")
                command = shlex.join(["env", f"LD_LIBRARY_PATH={libraries}", str(target)])
                launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
                launcher.chmod(0o755)
            elif found := shutil.which(program, path=SYSTEM_PATH):
                launcher.symlink_to(found)


@dataclass(frozen=True)
class CondaPrograms:
    """Programs that Debian lacks. They land in `bin`, which hosts can see too."""

    name: str
    packages: tuple[str, ...]

    @property
    def bin(self):
        return CACHE / self.name / "bin"

    def fetch(self):
        stamp = CACHE / self.name / "stamp"
        if stamp.exists() and stamp.read_text() == str(self):
            return
        if not (micromamba := shutil.which("micromamba")):
            raise FileNotFoundError("they come from conda-forge, and micromamba is not installed")
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            root = Path(scratch, "root")
            places = ("--root-prefix", Path(scratch, "cache"), "--prefix", root)
            channel = ("--override-channels", "--channel", "conda-forge")
            _run(micromamba, "create", "--yes", "--quiet", *places, *channel, *self.packages)
            (root / "stamp").write_text(str(self))
            shutil.rmtree(stamp.parent, ignore_errors=True)
            root.rename(stamp.parent)


SSH = Layer(
    "ssh",
    packages=("openssh-server", "openssh-client", "rsync", "iproute2", "procps"),
    programs=("ssh", "ssh-keygen", "ssh-agent", "ssh-add", "rsync", "ip"),
)
DOCKER = Layer(
    "docker",
    packages=("docker.io", "docker-registry", "busybox-static"),
    programs=("docker-registry", "busybox"),
)
# Without catatonit, which Debian only recommends.
PODMAN = Layer("podman", packages=("podman", "uidmap"))
POD_NETWORK = Layer("pod-network", packages=("containernetworking-plugins",))
KUBERNETES = CondaPrograms(
    "kubernetes", packages=("kubernetes-server=1.34", "kubernetes-node=1.34", "etcd")
)
LAYERS = (SSH, DOCKER, PODMAN, POD_NETWORK, KUBERNETES)


def _download(packages, scratch):
    """Run apt on folders of our own, which needs no root and leaves the machine's alone."""
    for folder in ("lists/partial", "archives/partial"):
        (scratch / folder).mkdir(parents=True)
    settings = scratch / "apt.conf"
    settings.write_text(
        "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
        f'Dir::Cache "{scratch}";\nDir::State::lists "{scratch}/lists";\n'
        'Debug::NoLocking "true";\nAcquire::Languages "none";\nAPT::Sandbox::User "root";\n'
    )
    apt = ("apt-get", "--quiet", "--yes", "--config-file", settings)
    _run(*apt, "update")
    _run(*apt, "install", "--download-only", "--no-install-recommends", "--no-upgrade", *packages)
    return sorted(scratch.glob("archives/*.deb"))


def _merge_into_usr(root):
    for name in ("bin", "sbin", "lib"):
        if (root / name).is_dir() and not (root / name).is_symlink():
            _run("cp", "--archive", "--update", root / name, root / "usr")


def _run(*command):
    variables = {**os.environ, "PATH": SYSTEM_PATH}
    subprocess.run(command, check=True, capture_output=True, text=True, timeout=600, env=variables)


def main():
    for layer in LAYERS:
        try:
            layer.fetch()
        except (OSError, subprocess.SubprocessError) as error:
            why = str(getattr(error, "stderr", None) or error).strip()
            print(f"Tests that need the lab's {layer.name} packages cannot run here: {why}")


if __name__ == "__main__":
    main()
