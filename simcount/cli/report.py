"""`simcount report`."""

from argparse import Namespace

from simcount.errors import InputError
from simcount.report.page import write_report
from simcount.report.recognition import recognize_own_files
from simcount.results import store


def main(arguments: Namespace) -> None:
    result = store.load(arguments.folder)
    if "fits" not in result:
        raise InputError(f"{arguments.folder} is not the result of run or check.")
    folder = arguments.folder if arguments.folder.is_dir() else arguments.folder.parent
    with store.claimed(folder):
        recognize_own_files(folder)
        write_report(result, folder, arguments.figures, arguments.tables)
    exported = ["figures"] * bool(arguments.figures) + ["tables"] * bool(arguments.tables)
    print("Wrote", ", ".join(str(folder / name) for name in (store.REPORT, *exported)))
