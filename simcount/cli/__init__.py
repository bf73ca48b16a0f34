"""The `simcount` command. Nothing heavy is imported until a command needs it."""

import atexit
import gc
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

from simcount.cli.arguments import parser
from simcount.errors import InputError
from simcount.results.origin import from_command

_MISTAKE, _TROUBLE, _INTERRUPTED = 2, 1, 130


def _fail(message: str, status: int) -> int:
    print(f"simcount: {message}", file=sys.stderr)
    return status


def _command(name: str) -> ModuleType:
    # Imports leave no garbage, yet collecting during them and at exit takes a quarter of a second.
    gc.disable()
    try:
        return importlib.import_module(f"simcount.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    arguments = parser().parse_args(words)
    source = getattr(arguments, "study", None) or getattr(arguments, "data", None)
    with warnings.catch_warnings(), from_command(words, source):
        warnings.showwarning = lambda message, *_, **__: print(f"Note: {message}", file=sys.stderr)
        try:
            _command(arguments.command).main(arguments)
            sys.stdout.flush()
        except InputError as error:
            return _fail(str(error), _MISTAKE)
        except BrokenPipeError:
            # The reader has had enough, as `head` does. This keeps the exit from complaining.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (
            FileNotFoundError,
            FileExistsError,
            IsADirectoryError,
            NotADirectoryError,
            PermissionError,
        ) as error:
            return _fail(
                f"{error.filename}: {error.strerror}." if error.filename else str(error), _MISTAKE
            )
        except OSError as error:
            return _fail(
                f"{error}. Once that is mended, the same command continues from what was saved.",
                _TROUBLE,
            )
        except KeyboardInterrupt:
            return _fail(
                "interrupted. The same command continues from what was saved.", _INTERRUPTED
            )
    return 0
