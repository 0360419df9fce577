"""A cluster in containers that the real `ray up` started."""

import subprocess

import pytest

from tests.lab.docker import RAY_RUN_OPTIONS, ray_image
from tests.support import light_ray
from tests.support.driver import Driver
from tests.support.jobs import HeldActor
from tests.support.waiting import eventually
from tests.support.wheels import wheel_folder

pytestmark = [pytest.mark.real, pytest.mark.thorough]

AUTOSCALER = "autoscaler/_private/monitor.py"
SLOT = """--resources='{"slot": 1}'"""


def test_up_takes_over_rays_containers_while_a_job_runs(lab, add_engine, tmp_path):
    # Ray's autoscaler needs these. Ray also sets a locale that the image lacks, so bash warns.
    image = ray_image().derive(programs=["rsync", "ssh", "printenv"])
    engines = head, worker = [add_engine(images=[image]) for _ in range(2)]
    block = {"image": image.name, "container_name": "ray", "pull_before_run": False}
    driver = Driver(
        tmp_path,
        {
            "cluster_name": "old",
            "provider": {
                "type": "local",
                "head_ip": head.host.address,
                "worker_ips": [worker.host.address],
            },
            "auth": lab.auth(),
            "docker": {**block, "run_options": RAY_RUN_OPTIONS},
            "head_start_ray_commands": [
                f"RAY_enable_autoscaler_v2=0 AUTOSCALER_UPDATE_INTERVAL_S=1 {light_ray.HEAD} "
                "--num-cpus=0 --autoscaling-config=~/ray_bootstrap_config.yaml"
            ],
            "worker_start_ray_commands": [
                f"{light_ray.START} --address=$RAY_HEAD_IP:6379 --num-cpus=0 {SLOT}"
            ],
        },
    )
    subprocess.run(
        ["ray", "up", "-y", "--no-config-cache", driver.file],
        env=driver.variables | {"RAY_UP_enable_autoscaler_v2": "0", "RAY_TMPDIR": tmp_path},
        stdin=subprocess.DEVNULL,
        check=True,
        timeout=180,
    )
    eventually(lambda: worker.host.run("pgrep -x raylet", check=False), "Ray's worker")
    job = HeldActor(driver, {"slot": 1})
    before = [engine.host.run("pgrep -x raylet") for engine in engines]

    driver.edit(controller_wheels=str(wheel_folder("ssh_hosts", "docker_runner")))
    assert "cannot host the controller" in driver.up("--set", "controller_python=absent", code=1)
    assert AUTOSCALER in head.docker("top", "ray")
    assert "take over" in driver.up()

    driver.await_workers(1)
    assert AUTOSCALER not in head.docker("top", "ray")
    assert "_controller.on_head" in head.docker("top", "ray")
    assert [engine.host.run("pgrep -x raylet") for engine in engines] == before
    job.release()
    driver.down()
    assert [engine.containers() for engine in engines] == [[], []]
