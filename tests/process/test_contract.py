from pathlib import Path

import psutil
import pytest

from moorage.testing import ProviderContract

pytestmark = pytest.mark.slow


class TestProcess(ProviderContract):
    @pytest.fixture
    def cluster_file(self):
        types = {"head": {}, "pair": {"node_config": {"hosts": 2}}}
        return {"provider": {"type": "process"}, "available_node_types": types}

    @pytest.fixture
    def inventory(self, tmp_path_factory):
        root = tmp_path_factory.getbasetemp()

        def things():
            # An agent's last argument is its host's folder.
            lines = (each.info["cmdline"] or [""] for each in psutil.process_iter(["cmdline"]))
            agents = [Path(line[-1]) for line in lines if "_agent.py" in " ".join(line)]
            running = [("agent", folder) for folder in agents if folder.is_relative_to(root)]
            return [*running, *root.glob("moorage*/*/*/process-nodes/[!.]*")]

        return things
