"""A real image registry on the lab's bridge."""

import base64
import functools
import gzip
import itertools
import json
import subprocess
import urllib.error
import urllib.request

import bcrypt

from tests.lab.fetch import DOCKER
from tests.lab.images import digest
from tests.lab.lab import LabUnavailableError
from tests.support.waiting import eventually

_PORTS = itertools.count(5000)
_TYPE = "application/vnd.docker"


class Registry:
    """With `login=(user, password)` it refuses everyone else."""

    def __init__(self, lab, *, login=None):
        if not DOCKER.usr.exists():
            raise LabUnavailableError("a registry needs `python -m tests.lab.fetch` to have worked")
        self.address = f"{lab.address}:{next(_PORTS)}"
        self._folder = lab.new_folder("registry")
        self._headers = {}
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self._folder / "data")}},
            "http": {"addr": self.address},
        }
        if login:
            hashed = bcrypt.hashpw(login[1].encode(), bcrypt.gensalt(4)).decode()
            (self._folder / "users").write_text(f"{login[0]}:{hashed}\n")
            settings["auth"] = {"htpasswd": {"realm": "lab", "path": str(self._folder / "users")}}
            secret = base64.b64encode(":".join(login).encode()).decode()
            self._headers["Authorization"] = f"Basic {secret}"
        (self._folder / "settings").write_text(json.dumps(settings))
        with (self._folder / "log").open("w") as log:
            command = [DOCKER.bin / "docker-registry", "serve", self._folder / "settings"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(lambda: self._has("/v2/"), "the registry to start", every_s=0.02)

    def push(self, image, name):
        """Store an image as `repository:tag`, and return the name to pull it by."""
        repository, tag = name.split(":")
        layer_type = "image.rootfs.diff.tar.gzip"
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_TYPE}.distribution.manifest.v2+json",
            "config": self._store(repository, image.config, "container.image.v1+json"),
            "layers": [self._store(repository, _zip(layer), layer_type) for layer in image.layers],
        }
        body = json.dumps(manifest).encode()
        self._ask("PUT", f"/v2/{repository}/manifests/{tag}", body, manifest["mediaType"])
        return f"{self.address}/{name}"

    def close(self):
        self._process.kill()
        self._process.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _store(self, repository, blob, kind):
        name = digest(blob)
        if not self._has(f"/v2/{repository}/blobs/{name}"):
            place = self._ask("POST", f"/v2/{repository}/blobs/uploads/")["Location"]
            self._ask("PUT", f"{place.partition(self.address)[2]}&digest={name}", blob)
        return {"mediaType": f"{_TYPE}.{kind}", "size": len(blob), "digest": name}

    def _has(self, path):
        try:
            self._ask("HEAD", path)
        except urllib.error.URLError:
            return False
        return True

    def _ask(self, method, path, body=None, kind="application/octet-stream"):
        headers = {**self._headers, "Content-Type": kind}
        request = urllib.request.Request(
            f"http://{self.address}{path}", body, headers, method=method
        )
        with urllib.request.urlopen(request, timeout=60) as response:
            return response.headers


@functools.cache
def _zip(layer):
    return gzip.compress(layer, compresslevel=1, mtime=0)
