"""From submitting a task to the first setup command on a new worker, beside Ray's launcher.

    python -m tests.fetch lab wheels    # once
    python -m benchmarks.first_setup

Both run real Ray on the same SSH hosts. Each launch gives one sample for each worker, at a random
moment of the autoscaler's cycle. The exit code is 1 if the target is missed.
"""

from __future__ import annotations

import argparse
import shlex
import sys
from statistics import median

from benchmarks.ssh_launch import WORKER_COMMANDS, WORKERS, Bench
from tests.lab.lab import Lab
from tests.support import sealed
from tests.support.wheels import wheel_folder

TARGET = 0.25
# Every host has one CPU and every task keeps it, so each task after the first needs a new worker.
_JOB = f"""
import random, time, ray

@ray.remote(num_cpus=1)
def hold():
    yield
    time.sleep(3600)

ray.init(logging_level="ERROR")
tasks = [hold.remote()]
next(tasks[-1])
for _ in range({WORKERS}):
    time.sleep(3 + random.uniform(0, 5))  # Ray's autoscaler looks every 5 s.
    with open("/tmp/submitted", "a") as file:
        print(time.time(), file=file)
    tasks.append(hold.remote())
    next(tasks[-1])
"""
_KEYS = {
    "min_workers": 0,
    "max_workers": WORKERS,
    "worker_setup_commands": ["date +%s.%N >> /tmp/first-setup"],
    "worker_start_ray_commands": WORKER_COMMANDS[1:],
}


class FirstSetup(Bench):
    def sample(self, launcher: str, **keys: str) -> None:
        file = self._file(launcher, **_KEYS, **keys)
        try:
            self._up(launcher, file)
        except SystemExit as failure:
            # On a busy machine, Ray's head can miss its own deadline for starting.
            print(f"{failure}\nTrying once more.", file=sys.stderr)
            self._up(launcher, file)
        self._run(launcher, "exec", file, f"python -c {shlex.quote(_JOB)}")
        # The lab's hosts share one clock.
        submitted = map(float, (self._head.tmp / "submitted").read_text().split())
        began = sorted(float((w.tmp / "first-setup").read_text().split()[0]) for w in self._workers)
        waits = [end - start for start, end in zip(submitted, began, strict=True)]
        print(f"{launcher:8}", *(f"{wait:6.2f}" for wait in waits), flush=True)
        if min(waits) < 0:
            sys.exit(f"{launcher} set up a worker before any task needed it.")
        self.times[launcher] += waits
        self._run(launcher, "down", "-y", file)

    def _up(self, launcher: str, file: str) -> None:
        for host in self._hosts:
            host.power_off()
            host.power_on()
        self._variables["RAY_TMPDIR"] = self._variables["TMPDIR"] = str(self._lab.new_folder("t"))
        self._run(launcher, "up", "-y", file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeat", type=int, default=2, help="launches of each (default: 2)")
    repeat = parser.parse_args().repeat
    if repeat < 1:
        parser.error("--repeat must be at least 1")
    sealed.seal(["-m", "benchmarks.first_setup", *sys.argv[1:]])
    if not sealed.is_sealed():
        sys.exit("This machine does not allow new namespaces.")
    with Lab() as lab:
        bench = FirstSetup(lab)
        for _ in range(repeat):
            bench.sample("moorage", controller_wheels=str(wheel_folder()))
            bench.sample("ray", prefix="RAY_enable_autoscaler_v2=0 ")
    ours, theirs = median(bench.times["moorage"]), median(bench.times["ray"])
    met = ours / theirs <= TARGET
    print(
        f"\nMedians: Moorage {ours:.2f} s, Ray {theirs:.2f} s. "
        f"Ratio {ours / theirs:.2f}, target {TARGET}: {'met' if met else 'MISSED'}"
    )
    sys.exit(not met)


if __name__ == "__main__":
    main()
