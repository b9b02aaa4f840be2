"""Compiling a kernel's source with Numba, into machine code that runs without Numba.

Run as a program, it compiles the source on its input into the cache. See library.py.
"""

import sys
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding

from phisim.executors.numba import library

# Division by zero gives infinity, as in NumPy. Checking for it would also stop vectorisation.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cfunc_wrapper": True, "no_cpython_wrapper": True}


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It is compiled into them."""
    return numba.njit(function, forceinline=True, **_HELPER_OPTIONS)


def layer(function: Callable[..., Any]) -> Any:
    """One of a kernel's outer functions. As a helper, it would have all below it compiled again."""
    return numba.njit(function, inline="always", **_HELPER_OPTIONS)


def shared_helper(function: Callable[..., Any]) -> Any:
    """A larger one, of which a kernel has one copy however often it is called."""
    return numba.njit(function, **_HELPER_OPTIONS)


def machine_code(source: str) -> bytes:
    """An object file, in which `library.ENTRY` is the function called `kernel` in this source."""
    names: dict[str, Any] = {"__name__": "phisim_kernel"}
    exec(source, names)
    compiled = numba.cfunc("void(CPointer(int64), CPointer(int64))", **_OPTIONS)(names["kernel"])
    module = binding.parse_assembly(compiled.inspect_llvm())
    for function in module.functions:
        if function.name == compiled.native_name:
            function.name = library.ENTRY
        elif not function.is_declaration:
            function.linkage = "internal"
    # No kernel raises. Now LLVM can see that, and drop the calls into Numba that would report it.
    passes, machine = binding.create_new_module_pass_manager(), library.target_machine()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    needs = [each.name for each in module.functions if each.is_declaration]
    assert not any(name.startswith(("numba", "NRT")) for name in needs), needs
    return bytes(machine.emit_object(module))


if __name__ == "__main__":
    library.compile_and_keep(sys.stdin.read())
