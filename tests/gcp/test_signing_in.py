"""Google's SDK gets its tokens from a key, as on a laptop, and from the machine, as on the head."""

import json
import os
import subprocess
from urllib.parse import parse_qsl

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from tests.gcp.fake.project import PROJECT, TOKEN
from tests.support.fake_http import FakeServer, Reply

# The SDK may call Google of its own accord, so these run only where there is no route out.
pytestmark = pytest.mark.real

EMAIL = "robot@example.org"
GRANTED = {"access_token": TOKEN, "expires_in": 3600}
PEM = serialization.Encoding.PEM


class Issuer:
    def __init__(self):
        self.key = rsa.generate_private_key(65537, 2048)
        self.revoked = False
        self.server = FakeServer(self._handle)

    def key_file(self):
        form, plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return {
            "type": "service_account",
            "project_id": PROJECT,
            "client_email": EMAIL,
            "token_uri": f"{self.server.url}/token",
            "private_key": self.key.private_bytes(PEM, form, plain).decode(),
        }

    def _handle(self, request):
        if request.path == "/token":
            form = serialization.PublicFormat.SubjectPublicKeyInfo
            public = self.key.public_key().public_bytes(PEM, form)
            claims = jwt.decode(dict(parse_qsl(request.body))["assertion"], public)
            assert claims["scope"].endswith("/cloud-platform")
            refusal = {"error": "invalid_grant", "error_description": "Invalid JWT Signature."}
            return Reply(400, refusal) if self.revoked else GRANTED
        assert request.headers["metadata-flavor"] == "Google"
        answers = {"token": GRANTED, "project-id": PROJECT, "universe-domain": "googleapis.com"}
        body = answers.get(request.path.rpartition("/")[2], {"email": EMAIL, "scopes": []})
        return Reply(200, body, {"Metadata-Flavor": "Google"})


@pytest.fixture
def issuer():
    issuer = Issuer()
    with issuer.server:
        yield issuer
    assert not issuer.server.crashes, issuer.server.crashes[0]


def worker_ips(world, issuer, way):
    """Run the command in a process of its own, since the SDK reads its variables on import."""
    variables = {"PATH": os.environ["PATH"], "HOME": str(world.folder)}
    block = {**world.file["provider"], "project_id": None, "gcp_credentials": None}
    if way == "key in the file":
        block["gcp_credentials"] = {"type": "service_account", "credentials": issuer.key_file()}
    elif way == "default key":
        (path := world.folder / "key.json").write_text(json.dumps(issuer.key_file()))
        variables["GOOGLE_APPLICATION_CREDENTIALS"] = str(path)
    else:
        address = issuer.server.url.removeprefix("http://")
        variables |= {"GCE_METADATA_HOST": address, "GCE_METADATA_IP": address}
    (file := world.folder / "cluster.json").write_text(
        json.dumps({**world.file, "provider": block})
    )
    command = ["moorage", "get-worker-ips", file]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("way", ["key in the file", "default key", "the machine's account"])
def test_a_command_signs_in_and_finds_the_project(world, issuer, way):
    (host,) = world.prepare().launch("vm").hosts
    done = worker_ips(world, issuer, way)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{host.external_ip}\n", "")


def test_a_revoked_key_is_explained_and_not_shown(world, issuer):
    issuer.revoked = True
    done = worker_ips(world.write(), issuer, "key in the file")
    assert done.returncode == 1
    assert "refused the credentials" in done.stderr
    assert "Invalid JWT Signature" in done.stderr
    assert "PRIVATE KEY" not in done.stderr
