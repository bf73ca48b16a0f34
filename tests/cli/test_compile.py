import subprocess
import sys

import pytest

UNCALLED = """
import importlib, pkgutil, simcount.kernels
from simcount.cli.compile import ROUNDS
from simcount.kernels.cache import KernelCache

for jobs in ROUNDS:
    for job in jobs:
        job()
for module in pkgutil.walk_packages(simcount.kernels.__path__, "simcount.kernels."):
    for name, value in vars(importlib.import_module(module.name)).items():
        if isinstance(getattr(value, "_cache", None), KernelCache) and not value.overloads:
            print(module.name, name)
"""


@pytest.mark.slow
def test_compile_calls_every_kernel_of_the_built_in_models():
    done = subprocess.run([sys.executable, "-c", UNCALLED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == ["simcount.kernels.joint.foreign _sums"]
