"""@ps.functor: one plain Python function, from which every executor gets its kernel."""

import dis
import functools
import inspect
import linecache
import traceback
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from phisim import dtypes
from phisim._support import words
from phisim._support.arguments import brief, flag, one_of, suggestion
from phisim.errors import InvalidArgument
from phisim.functors import UnsupportedError
from phisim.functors.arithmetic import as_value, type_of
from phisim.functors.scalars import Setting
from phisim.functors.surroundings import Surroundings
from phisim.functors.symbols import NormOf, Symbol, operand, refuse_assignment
from phisim.functors.tape import Tape, Value
from phisim.plans.launches import MAX_CHUNKS, MAX_TENSORS
from phisim.plans.program import Program

RESERVED = ("chunk_size", "max_tensors", "max_chunks", "offsets")
_MOST_KEPT = 64


class Traced(NamedTuple):
    """A functor, for one call's dtypes and keywords."""

    name: str
    program: Program
    scalars: tuple[Any, ...]  # Arrays, except where a keyword was a Setting.

    @np.errstate(all="ignore")
    def given(self, numbers: Mapping[str, Any]) -> "Traced":
        """Ready to launch, with each Setting worked out from these numbers."""
        scalars = [x.formula(numbers) if type(x) is Setting else x for x in self.scalars]
        return Traced(self.name, self.program, tuple(scalars))


class Functor:
    """See `ps.functor`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not inspect.isfunction(function):
            raise InvalidArgument(f"A functor is a plain Python function, not {brief(function)}.")
        functools.update_wrapper(self, function)
        self.function, self.name = function, function.__name__
        parameters = inspect.signature(function).parameters.values()
        self.lists = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        self.keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
        self.required = [p.name for p in parameters if p.default is p.empty]
        if not self.lists or len(self.lists) + len(self.keywords) < len(parameters):
            raise InvalidArgument(
                f"{self.name} must name each list of tensors, and then each scalar after a *, "
                "as in `def axpy(x, y, *, a)`."
            )
        if taken := [name for name in self.keywords if name in RESERVED]:
            raise InvalidArgument(
                f"{self.name} cannot have a keyword {taken[0]}: the planner uses it."
            )
        self._assigned = _assigned_parameters(function.__code__, tuple(self.lists))
        self._traces: tuple[Surroundings, dict[Any, Any]] | None = None
        self._was_traced = False

    def __call__(self, *arrays: Any, **keywords: Any) -> Any:
        return self.function(*arrays, **keywords)

    def _kept(self) -> dict[Any, Any] | None:
        """Where to keep what comes of tracing it. None if each call needs its own trace."""
        kept = self._traces
        if kept is None or kept[0].have_changed():
            if not self._was_traced:  # One that is made for a single call is not worth the look.
                self._was_traced = True
                return None
            kept = self._traces = Surroundings(self.function), {}
        if len(kept[1]) > _MOST_KEPT:
            kept[1].clear()
        return kept[1] if kept[0].are_constant else None

    def trace(self, list_dtypes: Mapping[str, str], keywords: Mapping[str, Any]) -> Traced:
        """The program for lists of these dtypes. A list whose default is None may be left out."""
        self._check_call(list_dtypes, keywords)
        tape = Tape()
        elements = {
            name: Symbol(tape.add("load", (list_id,), dtypes.widened(dtype)), dtype, name)
            for list_id, (name, dtype) in enumerate(list_dtypes.items())
        }
        line = None
        try:
            with np.errstate(all="ignore"):
                returned = self.function(**elements, **keywords)
                for name, assigned_on in self._assigned.items():
                    if not isinstance(returned, dict) or name not in returned:
                        line = assigned_on
                        refuse_assignment(name)
                stores, norms = self._outputs(returned, tape, list_dtypes)
        except Exception as error:
            cause = None if isinstance(error, UnsupportedError) else error
            raise InvalidArgument(self._explain(error, line)) from cause
        program = Program(tuple(list_dtypes.values()), tuple(tape.steps), stores, norms)
        return Traced(self.name, program, tuple(tape.scalars))

    def cuda_source(self, dtype: Any = "float32", whole: bool = False, **keywords: Any) -> str:
        """The CUDA C for this functor; with `whole`, all that is compiled. It needs no GPU.

        >>> @ps.functor
        ... def scale(x, *, by):
        ...     return {"x": x * by}
        >>> "const float v2 = v0 * v1;" in scale.cuda_source("float32", by=2.0)
        True
        """
        from phisim.executors.cuda import sources

        name = dtypes.checked_name(dtype)
        one_of(name, "On a GPU, dtype", dtypes.FLOATS + dtypes.INTEGERS)
        lists = {each: name for each in self.lists if each in self.required}
        program = self.trace(lists, keywords).program
        if flag(whole, "whole"):
            return sources.functor_source(program, MAX_TENSORS, MAX_CHUNKS)
        return sources.functor_struct(program)

    def _check_call(self, lists: Mapping[str, str], keywords: Mapping[str, Any]) -> None:
        for name in keywords:
            if name not in self.keywords:
                raise InvalidArgument(
                    f"{self.name} has no keyword {name!r}.{suggestion(name, self.keywords)}"
                )
        if missing := [name for name in self.required if name not in {*lists, *keywords}]:
            raise InvalidArgument(f"{self.name} also needs {words.listing(missing)}.")

    def _outputs(
        self, returned: Any, tape: Tape, list_dtypes: Mapping[str, str]
    ) -> tuple[tuple[tuple[int, int], ...], tuple[int, ...]]:
        if not isinstance(returned, dict) or not returned:
            example = f"{{{self.lists[-1]!r}: new_value}}"
            raise UnsupportedError(f"it must return a dict of what to write, such as {example}")
        stores, norms = [], []
        for name, value in returned.items():
            if isinstance(value, NormOf):
                norms.append(operand(tape, value.value).step)
            elif name not in self.lists:
                raise UnsupportedError(
                    f"it returns {name!r}, but its lists are {words.listing(self.lists)}"
                )
            elif name in list_dtypes:
                stored = _to_store(tape, operand(tape, value), name, list_dtypes[name])
                stores.append((list(list_dtypes).index(name), stored.step))
        return tuple(stores), tuple(norms)

    def _explain(self, error: Exception, line: int | None) -> str:
        """The message, with the functor's own line that was running."""
        code = self.function.__code__
        frames = traceback.walk_tb(error.__traceback__)
        lines = [number for frame, number in frames if frame.f_code.co_filename == code.co_filename]
        line = lines[-1] if lines else line or code.co_firstlineno
        text = linecache.getline(code.co_filename, line).strip()
        quote = f", `{text}`" if text else ""
        kind = "" if isinstance(error, UnsupportedError) else f"{type(error).__name__}: "
        return f"{self.name}, line {line}{quote}: {kind}{str(error).rstrip('.')}."

    def __repr__(self) -> str:
        parameters = [*self.lists, "*", *self.keywords] if self.keywords else self.lists
        return f"<functor {self.name}({', '.join(parameters)})>"


def _to_store(tape: Tape, result: Any, name: str, dtype: str) -> Value:
    """A result as its list takes it. Dropping a fraction or an imaginary part needs `astype`."""
    given, wide = type_of(result), dtypes.widened(dtype)
    if given == wide:
        return as_value(tape, result, wide)
    loses_fraction = given in (float, *dtypes.FLOATS) and dtype in dtypes.INTEGERS
    loses_imaginary = given in (complex, *dtypes.COMPLEX) and dtype not in dtypes.COMPLEX
    if loses_imaginary or (loses_fraction and not tape.has_mixed_signs):
        raise UnsupportedError(
            f"{name} is {dtype}, which cannot hold its new value. Convert that with astype"
        )
    return as_value(tape, result, dtype).cast(wide)


@functools.lru_cache(maxsize=256)
def _assigned_parameters(code: CodeType, names: tuple[str, ...]) -> dict[str, int | None]:
    """`y = ...` only rebinds a local name, which no symbol can notice, so read the bytecode."""
    assigned: dict[str, int | None] = {}
    for instruction in dis.get_instructions(code):
        if instruction.opname.startswith(("STORE_FAST", "STORE_DEREF")):
            # Newer Pythons fuse two instructions, such as STORE_FAST_LOAD_FAST, into one.
            target, positions = instruction.argval, instruction.positions
            targets = target if isinstance(target, tuple) else [target]
            for name in targets[: instruction.opname.count("STORE")]:
                if name in names:
                    assigned.setdefault(name, positions and positions.lineno)
    return assigned


def functor(function: Callable[..., Any]) -> Functor:
    """Make an elementwise kernel for `ps.multi_tensor_apply` from a plain function.

    Positional parameters are elements, one from each list. A keyword is a scalar, or one value for
    each tensor. The function returns a dict of what to write, and all reads come before all writes.
    Use NumPy's functions, with `np.where` in place of `if`. The result is the one that the function
    gives on NumPy arrays, except that 16-bit floats are computed in float32.

    >>> @ps.functor
    ... def axpy(x, y, *, a):
    ...     return {"y": a * x + y}
    >>> xs, ys = [np.ones(2), np.ones(1)], [np.zeros(2), np.zeros(1)]
    >>> ps.multi_tensor_apply(axpy, xs, ys, a=[0.5, 3])
    >>> ys
    [array([0.5, 0.5]), array([3.])]
    """
    return function if isinstance(function, Functor) else Functor(function)
