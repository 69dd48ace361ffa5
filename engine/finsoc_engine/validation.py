"""Checking users' settings, with errors that name the key."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from finsoc_engine.errors import InputError, unknown

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], values: Mapping[str, Any], where: str, prefix: str = "") -> M:
    """Build a model, or say which key of `where` is wrong and why."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        path = [str(part) for part in problem["loc"]]
        key = (prefix + ".".join(path)).rstrip(".")
        if problem["type"] == "extra_forbidden":
            stem = key.removesuffix(path[-1])
            raise unknown("key", key, [stem + name for name in _keys(model, path[:-1])], where) from None
        if problem["type"] == "missing":
            raise InputError(f"The key {key!r} is missing in {where}.") from None
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        subject = f"{key} = {problem['input']!r:.80}" if path else key or "value"
        raise InputError(f"Bad {subject} in {where}: {reason.rstrip('.')}.") from None


def first_error(error: ValidationError) -> str:
    """Return the place and the reason of a stored file's first error."""
    problem = error.errors()[0]
    place, reason = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
    return f"{place}: {reason}" if place else reason


def _keys(model: type[BaseModel], path: list[str]) -> list[str]:
    """The keys of the model nested at `path`."""
    for part in path:
        if part in model.model_fields:
            annotation = model.model_fields[part].annotation
            options = (annotation, *get_args(annotation))
            model = next(
                (option for option in options if isinstance(option, type) and issubclass(option, BaseModel)), model
            )
    return list(model.model_fields)
