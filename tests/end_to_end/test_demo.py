import os
import re
import subprocess

import pytest

from tests.end_to_end.user import MOORAGE, processes

pytestmark = pytest.mark.real


def test_the_demo_grows_shrinks_and_leaves_nothing(tmp_path):
    before = processes()
    env = {**os.environ, "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    done = subprocess.run([MOORAGE, "demo"], env=env, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr

    assert "There are 78,498 primes below 1,000,000, counted on 2 workers." in done.stdout
    life = done.stdout.partition("Removing the cluster")[0]
    for step in ("launching", "ready", "removed"):
        assert set(re.findall(rf"worker (\d) +{step}", life)) == {"1", "2"}, done.stdout
    assert processes() - before == set()
    assert list(tmp_path.iterdir()) == []
