"""Groups of options that several commands share. Typer itself takes only one parameter for each option."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one parameter.

    Typer is shown the fields of the dataclass in that parameter's place, and the command gets them back as an instance.
    """
    groups: dict[str, Any] = {}
    shown: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            shown.extend(_options_of(parameter.annotation))
        else:
            shown.append(parameter)

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            values = {option.name: given.pop(option.name, option.default) for option in _options_of(group)}
            given[name] = group(**values)
        command(**given)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in shown]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return run


def _options_of(group: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(group).parameters.values())
