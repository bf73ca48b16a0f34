import shutil
import zipfile

import pytest

from simcount.cli import main
from tests.support import REFERENCE


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a command line in an empty folder, and returns what it said."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(line.split()) == status, capfd.readouterr().err
        return capfd.readouterr().err

    return run


@pytest.fixture
def released(tmp_path):
    """The folders that version 0.1.0 wrote, and the configs that it was given."""
    with zipfile.ZipFile(REFERENCE / "format_1" / "folders.zip") as archive:
        archive.extractall(tmp_path)
    for config in (REFERENCE / "format_1").glob("*.toml"):
        shutil.copy(config, tmp_path)
    return tmp_path
