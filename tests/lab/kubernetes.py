"""A real Kubernetes cluster: a control plane, and one lab host with a kubelet and containerd.

In tests, ask for the fixture `kubernetes`, and work in a namespace:

    with Namespace(kubernetes.plane) as namespace:
        namespace.create("pods", "first", spec=pod_spec(limits={"cpu": 1}))
        text = namespace.kubeconfig()     # For a user with rights in this namespace alone.

Pods reach one another and the API server. Tests have no route to them, as from a laptop. There
is no cluster DNS, and Services are stored but carry no traffic. For the API server alone, which
needs no root, open a `ControlPlane`.
"""

import json
import subprocess
from contextlib import ExitStack

from tests.lab.cgroups import CgroupTree
from tests.lab.control_plane import ControlPlane
from tests.lab.fetch import DOCKER, KUBERNETES, POD_NETWORK
from tests.lab.images import PYTHON_PATHS, ray_image, tools_image
from tests.lab.lab import LabUnavailableError
from tests.lab.namespace import Namespace

__all__ = ["ControlPlane", "Kubernetes", "Namespace", "pod_spec"]

GPUS = 8
"""How many `nvidia.com/gpu` the node has to grant. No device stands behind them."""

_PODS, _PAUSE = "10.88.0.0/24", "lab.test/pause:1"
_CONTAINERD = f"""
version = 2
root = "/var/tmp/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{_PAUSE}"
disable_apparmor = true
# Lowering a score takes a capability that CI may lack.
restrict_oom_score_adj = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "/tmp/cni"}}
"""
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "lab",
    "plugins": [
        {
            "type": "bridge",
            "isDefaultGateway": True,
            "ipam": {"type": "host-local", "subnet": _PODS},
        }
    ],
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    # Nothing outside the sealed namespaces can reach it.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupDriver": "cgroupfs",
    "cgroupRoot": "/",
    "failCgroupV1": False,
    "failSwapOn": False,
    "cpuCFSQuota": False,  # A limit of half a CPU would only make the tests slow.
    "protectKernelDefaults": True,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "makeIPTablesUtilChains": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "50Mi"},
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "nodeStatusUpdateFrequency": "1s",
}
# The kubelet insists on three settings of the whole machine, so it is shown files in their place.
_START_RUNTIME = f"""
set -e
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
    file=$(mktemp -p /run); echo "${{setting#*=}}" >"$file"
    mount --bind "$file" "/proc/sys/${{setting%=*}}"
done
mount --make-rshared /
for name in iptables ip6tables; do ln -sf xtables-legacy-multi /usr/sbin/$name; done
iptables -t nat -A POSTROUTING -s {_PODS} -o eth0 -j MASQUERADE
setsid containerd --config /tmp/containerd.toml </dev/null &>/tmp/containerd.log &
"""
_START_KUBELET = """
setsid {programs}/kubelet --config /tmp/kubelet.json --kubeconfig /tmp/admin.conf \
    --max-open-files "$(ulimit -Hn)" --node-ip {address} </dev/null &>/tmp/kubelet.log &
"""


def pod_spec(*, limits=None, requests=None, mounts=None, **container):
    """Return the spec of a pod that can run Ray. `mounts` is {path inside: path on the node}."""
    paths = {**{path: path for path in PYTHON_PATHS}, **(mounts or {})}
    volumes = {f"lab-{index}": pair for index, pair in enumerate(paths.items())}
    container = {
        "name": "ray",
        "image": ray_image().name,
        # Requests default to the limits, and few pods of that size would fit on a small machine.
        "resources": {
            "limits": limits or {},
            "requests": {"cpu": "10m", "memory": "10Mi", **(requests or {})},
        },
        "volumeMounts": [
            {"name": name, "mountPath": inside, "readOnly": True}
            for name, (inside, _) in volumes.items()
        ],
        **container,
    }
    return {
        "containers": [container],
        "volumes": [{"name": name, "hostPath": {"path": on}} for name, (_, on) in volumes.items()],
    }


class Kubernetes:
    """`plane` is its `ControlPlane`, and `host` its node, which has `ray_image()`."""

    def __init__(self, lab):
        if not (DOCKER.usr.exists() and POD_NETWORK.usr.exists()):
            raise LabUnavailableError("pods need `python -m tests.lab.fetch` to have worked")
        with ExitStack() as undo:
            tree = undo.enter_context(CgroupTree(lab))
            self.plane = undo.enter_context(ControlPlane(lab))
            self.plane.start_controllers()
            self.host = lab.add_host(
                "kubelet", layers=(DOCKER, POD_NETWORK), mounts=tree.mounts, launcher=tree.launcher
            )
            undo.callback(lab.remove_host, self.host)
            self._start_node()
            self._await_node()
            self._undo = undo.pop_all()

    def load(self, image):
        command = self.host.command("ctr --namespace k8s.io images import -", root=True)
        done = subprocess.run(command, input=image.archive(), capture_output=True, timeout=120)
        assert done.returncode == 0, f"{image} did not load: {done.stderr}"

    def close(self):
        self._undo.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _start_node(self):
        files = {
            "containerd.toml": _CONTAINERD,
            "cni/lab.conflist": json.dumps(_NETWORK),
            "kubelet.json": json.dumps(_KUBELET),
            "admin.conf": self.plane.kubeconfig(),
        }
        (self.host.tmp / "cni").mkdir()
        for name, text in files.items():
            (self.host.tmp / name).write_text(text)
        self.host.run(_START_RUNTIME, root=True)
        self.plane.wait_for(lambda: "successfully booted" in self._log("containerd"), "containerd")
        pause = ("sh", "-c", "trap exit TERM; sleep infinity & wait")
        self.load(tools_image().derive(_PAUSE, command=pause))
        script = _START_KUBELET.format(programs=KUBERNETES.bin, address=self.host.address)
        self.host.run(script, root=True)
        self.load(ray_image())

    def _await_node(self):
        path = f"/api/v1/nodes/{self.host.name}"

        def node():
            log = self._log("kubelet")
            assert "command failed" not in log, log[-3000:]
            assert "Failed to start ContainerManager" not in log, log[-3000:]
            return self.plane.call("GET", path, check=False)

        self.plane.wait_for(node, "the kubelet to register")
        gpus = {"nvidia.com/gpu": str(GPUS)}
        self.plane.call("PATCH", f"{path}/status", {"status": {"capacity": gpus}})
        self.plane.wait_for(
            lambda: (
                "taints" not in (found := node())["spec"]
                and gpus.items() <= found["status"]["allocatable"].items()
            ),
            "the node to take pods",
        )

    def _log(self, daemon):
        path = self.host.tmp / f"{daemon}.log"
        return path.read_text() if path.exists() else ""
