"""Imports of packages that only an extra installs."""

from importlib import import_module
from typing import Any

from earful.errors import EarfulError


def need(module: str, purpose: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise EarfulError(f"{purpose} needs {module}. In Earful's folder, run: pip install '.[{extra}]'") from error
