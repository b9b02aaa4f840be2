"""Text as plain data. Python's parser reads JSON too, and what Python prints and people type.

It only builds a syntax tree. Nothing is evaluated.
"""

import ast
import json
import re
import textwrap
import warnings
from collections.abc import Iterable
from typing import Any

from phisim._support import words
from phisim._support.arguments import brief
from phisim.errors import InvalidArgument

# A syntax tree takes 270 times the memory of its text, so a larger file has to be strict JSON.
LARGEST_PYTHON, LARGEST_JSON = 2**21, 2**28
_JSON_WORDS = {"true": True, "false": False, "null": None}
_WRAPPERS = ("Size", "OrderedDict", "dict_values", "dict_items", "odict_values", "odict_items")
_SLASH_COMMENT = re.compile(r"(?m)^[ \t]*//")
# What `print(name, p.shape)` gives. Such a name, as in layers.0.weight, is no Python expression.
_NAMED_LINE = re.compile(r"(?m)^([\w./-]{1,600})(?::[ \t]*|[ \t]+(?=[(\[]|[\w.]*Size\())")


def parsed(text: str | bytes, source: Any) -> Any:
    """Lists, tuples, dicts, strings and numbers. Several lines of them make a list."""
    require_short(len(text), source)
    try:
        if isinstance(text, bytes):
            text = text.decode(json.detect_encoding(text))
        if len(text) > LARGEST_PYTHON:
            return json.loads(text, object_pairs_hook=_distinct, parse_float=_whole_if_it_is)
        return _from_python(text)
    except SyntaxError as error:
        cause = f"line {error.lineno or 1}: {error.msg.partition(';')[0]}"
    except json.JSONDecodeError as error:
        cause = f"text of over {words.size(LARGEST_PYTHON)} must be strict JSON. {error}"
    except UnicodeError:
        cause = "it is not a checkpoint, and not text in UTF-8 or UTF-16"
    except (RecursionError, MemoryError):
        cause = "it is nested too deeply"
    except ValueError as error:
        cause = str(error)
    raise InvalidArgument(f"{source} cannot be read as shapes: {words.one_line(cause)}.")


def require_short(size: int, source: Any) -> None:
    if size > LARGEST_JSON:
        raise InvalidArgument(f"{source} is over the limit of {words.size(LARGEST_JSON)} of text.")


def _from_python(text: str) -> Any:
    text = textwrap.dedent(re.sub(r"\r\n?", "\n", text)).lstrip(" \t")
    text = _NAMED_LINE.sub(r'"\1", ', _SLASH_COMMENT.sub("#", text))
    with warnings.catch_warnings(action="ignore"):  # Python does not know JSON's "\/".
        statements = ast.parse(text).body
    lines = [_line(statement) for statement in statements]
    if not lines:
        raise ValueError("it has only comments and blank lines")
    if len(lines) > 1:
        return [entry for line in lines for entry in _entries_of(line)]
    (line,), (statement,) = lines, statements
    if isinstance(statement, ast.Assign):
        return line[1] if isinstance(line[1], dict) or not _is_shape(line[1]) else [line]
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Tuple):
        if len(line) > 1 and _is_shape(line):
            raise ValueError(
                f"{brief(line)} may be one shape or several lengths. Put each shape in a list,"
                " as in [(768, 3)]"
            )
        return _entries_of(line)
    return [line] if isinstance(line, tuple) else line  # A lone torch.Size.


def _line(statement: ast.stmt) -> Any:
    match statement:
        case ast.Expr(value):
            return _value(value)
        case ast.Assign([ast.Name() | ast.Attribute() as name], value):
            return ast.unparse(name), _value(value)
    raise _not_data(statement)


def _is_shape(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(type(size) is int for size in value)


def _entries_of(line: Any) -> list[Any]:
    """To Python, the commas between or after a line's entries make a tuple of them."""
    is_several = isinstance(line, tuple) and not _is_shape(line) and not isinstance(line[0], str)
    return list(line) if is_several else [line]


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(str(text)):  # JSON may escape a slash, and spells an emoji as two halves.
            halves = text.replace("\\/", "/").encode("utf-16", "surrogatepass")
            return halves.decode("utf-16", "surrogatepass")
        case ast.Constant(float(number)):
            return _whole_if_it_is(number)
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as number):
            return -_value(number)
        case ast.List(items):
            return list(map(_value, items))
        case ast.Tuple(items):
            return tuple(map(_value, items))
        case ast.Dict(keys, values):
            return _distinct(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.Name(name) | ast.Attribute(ast.Name(), name):  # Such as torch.float16.
            return _JSON_WORDS.get(name, name)
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), [inside], []) if name in _WRAPPERS:
            content = _value(inside)
            return tuple(content) if name == "Size" and _is_shape(content) else content
    raise _not_data(node)


def _not_data(node: ast.expr | ast.stmt | None) -> ValueError:
    if node is None:
        return ValueError("** cannot be used, since nothing is evaluated")
    code = ast.unparse(node)[:50]
    return ValueError(f"line {node.lineno}: {code} is not plain data, and nothing is evaluated")


def _distinct(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if (name := str(key)) in found:
            raise ValueError(f"{brief(name)} is given twice")
        found[name] = value
    return found


def _whole_if_it_is(spelled: str | float) -> float:
    """Spreadsheets and data frames write 768 as 768.0."""
    return int(number) if (number := float(spelled)).is_integer() else number
