"""`simcount report`."""

from argparse import Namespace

from simcount.cli.output import print_text
from simcount.cli.settings import named_values
from simcount.errors import InputError
from simcount.report.page import write_report
from simcount.report.recognition import recognize_own_files
from simcount.report.terminal import summary
from simcount.results import store
from simcount.results.views import as_check


def main(arguments: Namespace) -> None:
    result = store.load(arguments.folder)
    if "fits" not in as_check(result):
        raise InputError(f"{arguments.folder} is not the result of run, check or assess.")
    chosen = named_values(arguments.cell, "--cell")
    folder = arguments.folder if arguments.folder.is_dir() else arguments.folder.parent
    with store.claimed(folder):
        recognize_own_files(folder)
        write_report(result, folder, arguments.figures, arguments.tables, chosen)
    if arguments.details:
        print_text(summary(result, details=True))
    exported = [name for name in ("figures", "tables") if getattr(arguments, name)]
    print("Wrote", ", ".join(str(folder / name) for name in (store.REPORT, *exported)))
