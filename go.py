"""Run a command in the project's own environment, setting that up first if need be.

    python3 go.py simcount run configs/coverage.toml
    python3 go.py pytest -n auto

It needs only Python 3.15+ and pip. The environment is the folder .venv beside this file.
"""

import hashlib
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
EXTRAS = {"pytest": "[test]", "ruff": "[lint]", "mypy": "[lint]", "lint-imports": "[lint]"}


def install(extra):
    wanted = (ROOT / "pyproject.toml").read_bytes() + f"{ROOT}{extra}".encode()
    done = ENVIRONMENT / f"installed-{hashlib.sha256(wanted).hexdigest()[:12]}"
    if done.exists():
        return
    settings, version = ENVIRONMENT / "pyvenv.cfg", sysconfig.get_python_version()
    if settings.exists() and f"= {version}" not in settings.read_text():
        sys.exit(f"{ENVIRONMENT} was not made by Python {version}. Delete it, and run this again.")
    print(f"Installing simcount{extra} in {ENVIRONMENT}. This happens once.", file=sys.stderr)
    venv.create(ENVIRONMENT, symlinks=os.name != "nt")
    pip = [sys.executable, "-m", "pip", "--python", str(ENVIRONMENT), "install", "--quiet"]
    if subprocess.call([*pip, "--editable", f".{extra}"], cwd=ROOT, stdout=sys.stderr):
        sys.exit("pip could not install simcount; its messages above say why.")
    done.touch()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.version_info < (3, 15):
        sys.exit(__doc__)
    program, *arguments = sys.argv[1:]
    install(EXTRAS.get(program, ""))
    command = [str(PROGRAMS / program), *arguments]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)
