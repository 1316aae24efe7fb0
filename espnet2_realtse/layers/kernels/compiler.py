"""The decorators that compile and cache kernels.

They change numba's internals in two places: one shortens compiling, and the other loading.
"""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys


class _HelperLibrary(JITCodeLibrary):
    """A helper runs only as part of a kernel, which optimises and assembles it. numba would do both twice."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # It keeps a copy.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class _HelperCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _HelperLibrary(target.codegen(), "helper"), *others)


class _KernelCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all that it can compile, which takes 0.8 s and serves no cached kernel."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


_FINGERPRINT = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

# Kernels allocate nothing, and so do without numba's reference counts.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}


_HELPER = {"no_cpython_wrapper": True, "pipeline_class": _HelperCompiler, **_OPTIONS}

inline = numba.njit(forceinline=True, **_HELPER)
"""For the helpers of a kernel."""

pasted = numba.njit(inline="always", **_OPTIONS)
"""For a helper that only calls routines. As a function of its own, it would compile them once more."""

routine = numba.njit(**_HELPER)
"""For large helpers, and those that make `scratch`."""


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the result beside the source or else in the user's cache folder.

    numba renews a cached kernel when the kernel's own file changes. The fingerprint adds the files beside it.
    """
    function.__qualname__ += f"_{_FINGERPRINT:x}"
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # No folder is writable, so each process compiles.
        compiled._cache = _KernelCache(function)
    return compiled


def any_layout(signature: str) -> Callable[[Any], Any]:
    """Compile a kernel once. numba would do so again for each new mix of contiguous and strided arrays."""

    def fix(compiled: Any) -> Any:
        @global_compiler_lock
        def compile_once(_: object) -> Any:
            if not compiled.overloads:
                type(compiled).compile(compiled, signature)
                compiled.disable_compile()
            return compiled.get_overload(signature)

        compiled.compile = compile_once
        return compiled

    return fix
