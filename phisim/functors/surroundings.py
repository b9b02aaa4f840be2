"""Telling whether a function would be traced the same way again.

It would if all that it reads from outside is constant, and is still what it was. A function that
reads a list or an object, prints, or draws a random number is simply traced on every call.
"""

import builtins
import dis
import math
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

_CONSTANT_TYPES = (type(None), bool, int, float, complex, str)
_MODULES = (np, math)
_PURE = {
    *(abs, min, max, round, pow, sum, len, range, zip, enumerate, isinstance),
    *(bool, int, float, complex, dict, tuple, np.where, np.clip, np.zeros_like, np.ones_like),
    *(np.astype, np.dtype),
    *np.sctypeDict.values(),
    *(each for each in vars(np).values() if isinstance(each, np.ufunc)),
    *filter(callable, vars(math).values()),
    *_MODULES,
}
_PURE_IDS = frozenset(map(id, _PURE))  # Not every value can be hashed.
_REACHES_OUT = ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "IMPORT_NAME", "LOAD_BUILD_CLASS")


class Surroundings:
    """All that a function, and the functions that it calls, can read apart from the arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._watched: list[tuple[Callable[[], Any], Any]] = []
        self._followed: set[Any] = set()
        self.are_constant = self._is_constant(function)
        if not self.are_constant:
            self._watched.clear()  # It could keep a tensor alive.

    def have_changed(self) -> bool:
        try:
            for read, value in self._watched:
                if read() is not value:
                    return True
        except ValueError:  # A variable of an enclosing function has been deleted.
            return True
        return False

    def _note(self, read: Callable[[], Any]) -> Any:
        self._watched.append((read, read()))
        return self._watched[-1][1]

    def _is_constant(self, value: Any) -> bool:
        if type(value) is tuple:
            return all(map(self._is_constant, value))
        if type(value) is FunctionType and id(value) not in _PURE_IDS:
            return value in self._followed or self._follow(value)
        is_number = isinstance(value, np.number | np.bool) or type(value) in _CONSTANT_TYPES
        return is_number or id(value) in _PURE_IDS

    def _follow(self, function: FunctionType) -> bool:
        self._followed.add(function)
        code = self._note(partial(getattr, function, "__code__"))
        keyword_defaults = self._note(partial(getattr, function, "__kwdefaults__")) or {}
        reads = [partial(getattr, function, "__defaults__")]
        reads += [partial(keyword_defaults.get, name) for name in keyword_defaults]
        reads += [partial(getattr, cell, "cell_contents") for cell in function.__closure__ or ()]
        for op, name in set(_instructions(code)):
            if op in _REACHES_OUT or (op == "STORE_DEREF" and name in code.co_freevars):
                return False
            if op == "LOAD_GLOBAL":
                reads.append(partial(function.__globals__.get, name, vars(builtins).get(name)))
            elif op == "LOAD_ATTR":  # Of a module, if of anything that can change.
                reads += [partial(getattr, each, name) for each in _MODULES if name in dir(each)]
        try:
            return not vars(function) and all(self._is_constant(self._note(read)) for read in reads)
        except ValueError:  # A variable of an enclosing function has no value yet.
            return False


def _instructions(code: CodeType) -> Iterator[tuple[str, str]]:
    for instruction in dis.get_instructions(code):
        yield instruction.opname, str(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
