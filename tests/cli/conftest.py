import os

import pytest
import yaml
from click.testing import CliRunner

from moorage._cli.main import cli


@pytest.fixture
def moorage(tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {**os.environ, "MOORAGE_STATE_DIR": str(tmp_path / "state")})
    os.environ.pop("MOORAGE_DEBUG", None)

    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(cli, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def write(tmp_path):
    """Write a cluster file with these top-level keys changed, and return its name."""

    def cluster_file(name="cluster.yaml", **changes):
        document = {
            "cluster_name": "shop",
            "provider": {"type": "process"},
            "head_node_type": "head",
            "available_node_types": {
                "head": {"resources": {"CPU": 0}},
                "cpu": {"resources": {"CPU": 4}, "max_workers": 10, "price": 0.5},
                "gpu": {
                    "resources": {"CPU": 1, "GPU": 1},
                    "labels": {"rack": "a"},
                    "node_config": {"hosts": 2},
                    "max_workers": 2,
                    "price": 6,
                },
            },
            **changes,
        }
        (tmp_path / name).write_text(yaml.safe_dump(document, sort_keys=False))
        return name

    return cluster_file
