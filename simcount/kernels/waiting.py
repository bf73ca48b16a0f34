"""Show how far the compilation of a kernel has got."""

import sys
from collections.abc import Callable
from typing import Any

from numba.core import event
from numba.core.dispatcher import Dispatcher
from tqdm import tqdm

_EVENT = "numba:compile"


def _uncompiled(kernel: Callable[..., Any]) -> set[Callable[..., Any]]:
    """The kernel, and whatever it calls that numba has yet to compile."""
    found, waiting = set(), [kernel]
    while waiting:
        function = waiting.pop()
        if function not in found:
            found.add(function)
            named = (function.__globals__.get(name) for name in function.__code__.co_names)
            waiting += [f.py_func for f in named if isinstance(f, Dispatcher) and not f.overloads]
    return found


class _Progress(event.Listener):  # type: ignore[misc]
    def __init__(self, kernel: Callable[..., Any]) -> None:
        self.kernel, self.left = kernel, _uncompiled(kernel)
        name = kernel.__name__.strip("_").replace("_", " ")
        news = f"simcount is compiling '{name}'"
        layout = "{desc} {bar} {n} of {total} functions, {elapsed}"
        self.bar = tqdm(None, news, len(self.left), leave=False, disable=None, bar_format=layout)
        if self.bar.disable:  # not a terminal
            print(f"{news}.", file=sys.stderr)

    def on_start(self, happening: event.Event) -> None:
        pass

    def on_end(self, happening: event.Event) -> None:
        function = happening.data["dispatcher"].py_func
        if function in self.left:
            self.left.remove(function)
            self.bar.update()
            if function is self.kernel:
                self.bar.close()
                event.unregister(_EVENT, self)


def show_progress(kernel: Callable[..., Any]) -> None:
    """Call this just before numba compiles the kernel."""
    event.register(_EVENT, _Progress(kernel))
