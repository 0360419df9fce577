"""Container images made from this machine's own programs, with no engine and no download."""

import functools
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

from tests.lab.fetch import DOCKER, SSH, SYSTEM_PATH

USER, USER_ID, USER_HOME = "ray", 1234, "/home/ray"
"""The images' other account. Its id is not that of the hosts' login user."""

# These are what Debian's images have. BusyBox supplies the rest.
_PROGRAMS = """bash dash cat chmod chown cp date dd df env find flock grep gzip head id ln ls mkdir
mktemp mv nohup readlink rm sed setsid sha256sum sleep sort stat stty tail tar timeout touch tr
xargs"""
_PATH = "/usr/local/bin:/usr/bin:/bin"


@dataclass(frozen=True)
class Image:
    name: str
    layers: tuple[bytes, ...]
    variables: tuple[str, ...] = (f"PATH={_PATH}", "LANG=C.UTF-8")
    user: str = ""
    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ("bash",)

    def __repr__(self):
        return f"Image({self.name!r})"

    def derive(self, name=None, *, files=None, programs=(), variables=None, **changes):
        """Return a changed image that shares this one's layers. Keeping the name moves the tag.

        files: {path: text}, executable if the text starts with `#!`.
        programs: more of this machine's programs, such as rsync.
        changes: `user`, `entrypoint` or `command`.
        """
        contents = _programs(programs) | {p: text.encode() for p, text in (files or {}).items()}
        return replace(
            self,
            name=name or self.name,
            layers=(*self.layers, _layer(contents)) if contents else self.layers,
            variables=(*self.variables, *(f"{k}={v}" for k, v in (variables or {}).items())),
            **changes,
        )

    @functools.cached_property
    def config(self):
        variables = dict(pair.split("=", 1) for pair in self.variables)
        settings = {
            "Env": [f"{name}={value}" for name, value in variables.items()],
            "User": self.user,
            "Entrypoint": self.entrypoint or None,
            "Cmd": self.command,
        }
        architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
        layers = {"type": "layers", "diff_ids": [digest(layer) for layer in self.layers]}
        about = {"architecture": architecture, "os": "linux", "config": settings, "rootfs": layers}
        return json.dumps(about).encode()

    @property
    def id(self):
        return digest(self.config)

    def archive(self):
        """Return what `docker load` and `ctr images import` read."""
        layers = {f"{index}/layer.tar": layer for index, layer in enumerate(self.layers)}
        manifest = [{"Config": "config.json", "RepoTags": [self.name], "Layers": [*layers]}]
        index = {"config.json": self.config, "manifest.json": json.dumps(manifest).encode()}
        return _layer(layers | index)


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


@functools.cache
def tools_image(*, root=True):
    """Bash and the usual tools, in about 15 MB. It has no Python, sudo or rsync."""
    if not root:
        return tools_image().derive("lab.test/tools:user", user=USER)
    busybox = DOCKER.bin / "busybox"
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True)
    accounts = f"root:x:0:0::/root:/bin/bash\n{USER}:x:{USER_ID}:{USER_ID}::{USER_HOME}:/bin/bash\n"
    contents = {
        **{f"/{name}": f"usr/{name}" for name in ("bin", "lib", "lib64")},
        "/tmp": _Folder(0o1777),
        "/var/tmp": _Folder(0o1777),
        "/run": _Folder(),
        "/var/run": "../run",
        "/root": _Folder(),  # Open to all, since Python may be mounted below it.
        USER_HOME: _Folder(owner=USER_ID),
        "/etc/passwd": accounts.encode(),
        "/etc/group": f"root:x:0:\n{USER}:x:{USER_ID}:\n".encode(),
        **{f"/usr/bin/{applet}": "busybox" for applet in applets.stdout.split()},
        **_programs([*_PROGRAMS.split(), "busybox"]),
        "/usr/bin/sh": "dash",
    }
    return Image("lab.test/tools:root", (_layer(contents),))


@functools.cache
def ray_image(*, root=True):
    """`tools_image` with the libraries that Python and Ray need. They themselves are mounted: see
    `PYTHON_PATHS`."""
    if not root:
        return ray_image().derive("lab.test/ray:user", user=USER)
    modules = Path(sysconfig.get_config_var("DESTSHARED")).glob("*.so")
    users = [sys.executable, *(path for path in modules if "tkinter" not in path.name)]
    libraries = _libraries(users)
    folder = next(Path(path).parent for path in libraries if "/libc.so" in path)
    for name in ("stdc++.so.6", "gcc_s.so.1", "rt.so.1", "dl.so.2", "pthread.so.0", "util.so.1"):
        libraries[f"{folder}/lib{name}"] = (folder / f"lib{name}").read_bytes()
    base = tools_image()
    return replace(base, layers=(*base.layers, _layer(libraries))).derive(
        "lab.test/ray:root",
        variables={"PATH": f"{Path(sys.executable).parent}:{_PATH}", "RAY_USAGE_STATS_ENABLED": 0},
    )


def _python_paths():
    paths = {sys.prefix, sys.base_prefix, os.path.realpath(sys.base_prefix)}
    if "/usr" in paths:
        paths |= {sysconfig.get_path("stdlib"), os.path.realpath(sys.executable)}
        paths |= {sys._base_executable, "/usr/bin/python3"}
    return tuple(sorted(paths - {"/usr"}))


PYTHON_PATHS = _python_paths()
"""What a container of `ray_image` must mount from its lab host, each at its own path."""


@dataclass(frozen=True)
class _Folder:
    mode: int = 0o755
    owner: int = 0


def _programs(names):
    search = f"{SYSTEM_PATH}:{SSH.usr}/bin:{DOCKER.usr}/bin"
    paths = {name: shutil.which(name, path=search) for name in names}
    assert all(paths.values()), f"this machine lacks some of {paths}"
    programs = {f"/usr/bin/{name}": Path(path).read_bytes() for name, path in paths.items()}
    return programs | _libraries(paths.values()) if paths else {}


def _libraries(programs):
    unpacked = ":".join(map(str, SSH.usr.glob("lib/*-linux-*")))
    variables = {"PATH": SYSTEM_PATH, "LD_LIBRARY_PATH": unpacked}
    said = subprocess.run(["ldd", *programs], capture_output=True, text=True, env=variables).stdout
    found = {}
    for path in sorted(set(re.findall(r"(/\S+) \(0x", said))):
        inside = path.removeprefix(str(SSH.usr)).removeprefix("/usr")
        if inside.startswith("/lib"):
            found[f"/usr{inside}"] = Path(path).read_bytes()
    return found


def _layer(contents):
    """Pack {path: bytes for a file, text for a link, or `_Folder`}."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, content in contents.items():
            entry, data = tarfile.TarInfo(path.lstrip("/")), None
            if isinstance(content, _Folder):
                entry.type, entry.mode = tarfile.DIRTYPE, content.mode
                entry.uid = entry.gid = content.owner
            elif isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
            else:
                entry.size, data = len(content), io.BytesIO(content)
                entry.mode = 0o755 if content.startswith((b"#!", b"\x7fELF")) else 0o644
            archive.addfile(entry, data)
    return packed.getvalue()
