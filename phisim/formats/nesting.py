"""Finding a model's weights in a training checkpoint, which also holds much else."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from phisim._support import words
from phisim.errors import InvalidArgument
from phisim.formats.shapes import is_array

# A pickled object is a dict, with its attributes or a layer's parts under one of these keys. They
# are no part of a tensor's name.
STATE, LAYER = "<state>", "<layer>"
_DEEPEST = 100
# The usual keys of the weights, the likeliest first.
_WEIGHTS = ("state_dict", "model_state_dict", "model_state", "model", "module", "net", "network")
_TRAINING_STATE = re.compile(
    r"(?i)(?!.*\.)(.*_)?(opt|optim|optimi[sz]ers?|sched|schedulers?|scaler|rng|loss(es)?)(_.*)?"
)
_AVERAGE = re.compile(r"(?i)(?!.*\.)(.*_)?(ema|swa)(_.*)?")
_PADDLES_ACCUMULATOR = re.compile(r"_(moment\d?|velocity|pow_acc)_\d+$")

Named = list[tuple[str, Any]]


def weights_in(checkpoint: Any, source: Any) -> tuple[Named, list[str]]:
    """The model's tensors by name, and a note on any choice that had to be made."""
    if _is_optimizer(checkpoint):
        raise InvalidArgument(f"{source} holds an optimizer's state. Pass the model's checkpoint.")
    path: list[str] = []
    passed_over: list[str] = []
    node, seen = checkpoint, {id(checkpoint)}
    while True:
        entries = dict(_children(node))
        below = seen.copy()
        tensors = {key: list(_tensors(entries[key], key, below)) for key in _likeliest(entries)}
        holding = {key: value for key, value in entries.items() if tensors[key]}
        chosen = list(holding) if LAYER in entries else _chosen(holding)
        passed_over += [repr(key[:60]) for key in holding.keys() - set(chosen)]
        if len(chosen) != 1 or chosen == [LAYER] or is_array(entries[chosen[0]]):
            break
        node = entries[chosen[0]]
        seen.add(id(node))
        path += [f"[{chosen[0][:60]!r}]"] * (chosen != [STATE])

    named = [pair for key in chosen for pair in tensors[key]] + [("", node)] * is_array(node)
    parts = [repr(key[:60]) for key in chosen if not is_array(entries[key]) and key != LAYER]
    notes = [f"The weights are those under {''.join(path)}."] * bool(path)
    if len(parts) == len(chosen) > 1:
        notes.append(f"{words.listing(parts)} are planned as one model.")
    if passed_over:
        notes.append(f"Not counted: the tensors under {words.listing(sorted(passed_over))}.")
    return named, [words.one_line(" ".join(notes))] * bool(notes)


def _likeliest(entries: dict[str, Any]) -> list[str]:
    """A part that is held twice is found only once, and that should be under the model's key."""
    return sorted(entries, key=lambda key: key not in _WEIGHTS or _is_optimizer(entries[key]))


def _chosen(entries: dict[str, Any]) -> list[str]:
    groups = {key for key, value in entries.items() if not is_array(value)}
    if not groups:
        return list(entries)
    kept = [
        key
        for key, value in entries.items()
        if not (_TRAINING_STATE.fullmatch(key) or _is_optimizer(value))
        and (key in groups or "." in key or len(value.shape))  # A lone number is a score.
    ]
    usual = [key for key in _WEIGHTS if key in groups and key in kept]
    return usual[:1] or [key for key in kept if not _AVERAGE.fullmatch(key)] or kept


def _is_optimizer(node: Any) -> bool:
    keys = node.get(STATE, node) if isinstance(node, Mapping) else None
    if not isinstance(keys, Mapping):
        return False
    first = str(next(iter(keys), ""))
    return "param_groups" in keys or bool(_PADDLES_ACCUMULATOR.search(first))


def _children(node: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(node, Mapping):
        yield from ((str(key), value) for key, value in node.items())
    elif isinstance(node, list | tuple):
        yield from ((str(position), value) for position, value in enumerate(node))


def _tensors(node: Any, name: str, seen: set[int], depth: int = 0) -> Iterator[tuple[str, Any]]:
    if is_array(node):
        yield re.sub(rf"({STATE}|{LAYER}\.\d)\.", "", name), node
    elif isinstance(node, Mapping | list | tuple) and id(node) not in seen:
        if depth > _DEEPEST:
            raise InvalidArgument(f"This checkpoint is nested over {_DEEPEST} levels deep.")
        seen.add(id(node))
        for key, child in _children(node):
            yield from _tensors(child, f"{name}.{key}", seen, depth + 1)
