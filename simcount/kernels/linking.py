"""Optimize a kernel once, as a whole.

Left to itself, numba optimizes each function and turns it into machine code, then does both again
inside every caller. Only kernels are ever run, so here the functions that they call are just
translated. That halves the wait.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from llvmlite.binding import Linkage
from numba import _dynfunc
from numba.core import codegen, compiler


def _with_callees(caller: Any, module: Any) -> Any:
    """Link into the module all that the caller calls, directly or not."""
    exported = {function.name for function in caller.get_defined_functions()}
    waiting, seen, finished = list(caller._linking_libraries), set(), []
    while waiting:
        if (library := waiting.pop()) in seen:
            continue
        seen.add(library)
        if isinstance(library, _Translated):
            module.link_in(library._final_module, preserve=True)
            waiting += library._linking_libraries
        else:
            finished.append(library)
    # These come last, since only what is already called is taken from them.
    for library in finished:
        module.link_in(library._get_module_for_linking(), preserve=True)
    # A function that nothing outside can call may be pruned, or merged into its one caller.
    for function in module.functions:
        if not function.is_declaration and function.name not in exported:
            function.linkage = Linkage.internal
    return module


def _advise_loops(module: ir.Module, vectors: int) -> None:
    """Have every loop take so many vectors at a time.

    LLVM would take one where the body is long, and then wait on its chain of results. It would
    take four and unroll those where the body is short, which is slow to compile and leaves a long
    remainder.
    """
    advice = (
        module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(vectors)]),
        module.add_metadata(["llvm.loop.unroll.runtime.disable"]),
    )
    for function in module.functions:
        passed = set()
        for block in function.blocks:
            passed.add(id(block))
            if any(id(target) in passed for target in block.terminator.operands):
                loop = ir.MDValue(module, advice, str(len(module.metadata)))
                loop.operands = (loop, *advice)
                block.terminator.set_metadata("llvm.loop", loop)


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    vectors: int

    def add_ir_module(self, module: ir.Module) -> None:
        _advise_loops(module, self.vectors)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout


class _Translated(_Library):
    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """For a caller that numba compiles in its usual way."""
        return _with_callees(self, self._final_module.clone())


class _Whole(_Library):
    def finalize(self) -> None:
        _with_callees(self, self._final_module)
        self._linking_libraries.clear()
        super().finalize()


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    vectors = 2

    def _use(self, library: type[_Library], function: Callable[..., Any]) -> None:
        self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.vectors = self.vectors
        self.state.library.enable_object_caching()


class RoutineCompiler(_Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self._use(_Translated, function)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        # numba finds a callee by its entry point, so it needs one, though with no address.
        module = result.fndesc.lookup_module()
        entry = _dynfunc.make_function(module, function.__name__, "", 0, result.environment, ())
        self.state.targetctx.insert_user_function(entry, result.fndesc, [result.library])
        return result._replace(entry_point=entry)


class CrowdedCompiler(RoutineCompiler):
    vectors = 1


class KernelCompiler(_Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self._use(_Whole, function)
        return super().compile_extra(function)
