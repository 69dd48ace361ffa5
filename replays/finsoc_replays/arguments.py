"""Checking the arguments of the Python API against their annotations."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from types import UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

import numpy as np

from finsoc_engine.errors import InputError
from finsoc_replays.progress_line import progress_line

P = ParamSpec("P")
T = TypeVar("T")


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Make a public function take numpy's values as Python's, raise InputError for a wrong type, and show progress."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        given = {name: _plain(value) for name, value in signature.bind(*args, **kwargs).arguments.items()}
        for name, value in given.items():
            annotation = signature.parameters[name].annotation
            if not _fits(value, annotation):
                wanted = re.sub(r"[\w.]+\.", "", inspect.formatannotation(annotation))
                raise InputError(f"`{name}` of {function.__name__}() takes {wanted}, not {value!r:.60}.")
        with progress_line():
            return function(**given)  # type: ignore[call-arg]

    return call


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | range) else value


def _fits(value: Any, annotation: Any) -> bool:
    """pydantic's `validate_call` cannot describe `type[World[Any]]`, and would copy the arguments."""
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Sequence:
        return isinstance(value, list | tuple) and all(_fits(item, parts[0]) for item in value)
    if kind is Mapping:
        return isinstance(value, Mapping) and all(_fits(item, parts[1]) for item in value.values())
    if kind is Literal:
        return value in parts
    return kind is Any or isinstance(value, int | float if kind is float else kind)
