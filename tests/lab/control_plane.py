"""A real Kubernetes API server with its etcd, and if asked, a scheduler and controller manager."""

import base64
import datetime
import ipaddress
import json
import os
import secrets
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.lab.fetch import KUBERNETES
from tests.lab.lab import LabUnavailableError
from tests.lab.network import FRONT, ip
from tests.support.waiting import eventually

# Pods are told to find the API server at the first service address. No proxy runs to translate
# it, so the server itself listens there.
_SERVICES, _ADDRESS = "10.96.0.0/16", "10.96.0.1"
_CONTROLLERS = """clusterrole-aggregation garbagecollector nodelifecycle resourcequota
root-ca-cert-publisher serviceaccount serviceaccount-token"""
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "None", "userGroups": ["system:masters"]}, {"level": "Metadata"}],
}


class ControlPlane:
    """Until `start_controllers`, pods are only stored: none is scheduled, and no quota holds."""

    url = f"https://{_ADDRESS}"

    def __init__(self, lab):
        if not KUBERNETES.bin.exists():
            raise LabUnavailableError("Kubernetes needs micromamba and `python -m tests.lab.fetch`")
        self.folder = Path(tempfile.mkdtemp(prefix="kubernetes-", dir=lab.memory))
        self._token, self._daemons = secrets.token_hex(), {}
        self._certificate, key = _certificate_and_key()
        files = {
            "tls.crt": self._certificate,
            "tls.key": key,
            "tokens.csv": f"{self._token},admin,admin,system:masters\n",
            "audit.json": json.dumps(_AUDIT_POLICY),
            "admin.conf": self.kubeconfig(),
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
        self._http = urllib3.PoolManager(
            ca_certs=self.folder / "tls.crt", retries=False, timeout=60, maxsize=8
        )
        self._undo = ExitStack()
        with self._undo:
            ip(f"address add {_ADDRESS}/32 dev {FRONT.bridge}")
            self._undo.callback(ip, f"address delete {_ADDRESS}/32 dev {FRONT.bridge}")
            self._start_server(lab)
            self._undo = self._undo.pop_all()

    def start_controllers(self):
        shared = {"kubeconfig": "admin.conf", "leader_elect": "false", "secure_port": 0}
        self._start("kube-scheduler", **shared)
        self._start(
            "kube-controller-manager",
            controllers=",".join(_CONTROLLERS.split()),
            root_ca_file="tls.crt",
            service_account_private_key_file="tls.key",
            **shared,
        )

    def kubeconfig(self, token=None, namespace="default"):
        """Return the text of a kubeconfig file, by default the administrator's."""
        authority = base64.b64encode(self._certificate.encode()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority}
        context = {"cluster": "lab", "user": "lab", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": context}],
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token or self._token}}],
        }
        return json.dumps(config)

    def call(self, method, path, body=None, *, check=True):
        """Ask as the administrator. A PATCH merges. Without `check`, a refusal returns None."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        text = None if body is None else json.dumps(body)
        answer = self._http.request(method, self.url + path, body=text, headers=headers)
        if answer.status >= 300:
            assert not check, f"{method} {path}: {answer.data.decode()}"
            return None
        return json.loads(answer.data) if answer.data.startswith(b"{") else answer.data.decode()

    def requests(self):
        """Return the server's audit record of each request that was not an administrator's."""
        lines = (self.folder / "audit.log").read_text().split("\n")
        return [json.loads(line) for line in lines[:-1]]

    def wait_for(self, condition, what):
        """As `eventually`, but fails at once with the last words of a daemon that has ended."""

        def look():
            for name, daemon in self._daemons.items():
                assert daemon.poll() is None, (self.folder / f"{name}.log").read_text()[-3000:]
            return condition()

        return eventually(look, what, 120)

    def close(self):
        self._undo.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _start_server(self, lab):
        self._start("etcd", data_dir="etcd")
        self._start(
            "kube-apiserver",
            etcd_servers="http://127.0.0.1:2379",
            bind_address=_ADDRESS,
            secure_port=443,
            advertise_address=lab.address,
            service_cluster_ip_range=_SERVICES,
            tls_cert_file="tls.crt",
            tls_private_key_file="tls.key",
            token_auth_file="tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer="lab",
            service_account_key_file="tls.key",
            service_account_signing_key_file="tls.key",
            kubelet_preferred_address_types="InternalIP",
            audit_policy_file="audit.json",
            audit_log_path="audit.log",
        )
        self.wait_for(self._is_ready, "the API server")

    def _is_ready(self):
        try:
            return self.call("GET", "/readyz", check=False)
        except urllib3.exceptions.HTTPError:
            return False

    def _start(self, program, **flags):
        arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        with (self.folder / f"{program}.log").open("w") as log:
            self._daemons[program] = daemon = subprocess.Popen(
                [KUBERNETES.bin / program, *arguments],
                cwd=self.folder,
                env={"PATH": os.defpath},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._undo.callback(daemon.wait, 60)
        self._undo.callback(daemon.kill)


def _certificate_and_key():
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "lab")])
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address(_ADDRESS))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, plain)
    return certificate.public_bytes(pem).decode(), private.decode()
