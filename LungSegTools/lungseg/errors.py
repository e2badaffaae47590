"""The error that users can fix themselves."""

import importlib
from types import ModuleType


class InputError(Exception):
    """A mistake in what the user gave. The message is one sentence with the cause and the remedy."""


def explain_os_error(error: OSError) -> str:
    """One sentence for the user about a file that could not be read or written."""
    # Of a move, the second name is the one that the user knows.
    place = f" ({name})" if (name := error.filename2 or error.filename) else ""
    if isinstance(error, PermissionError):
        return f"{error.strerror or error}{place}; close any program that has it open, and check its permissions."
    return f"{error.strerror or error}{place}; check the path and the free space."


def import_extra(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'This needs {error.name}; install it with pip install ".[{extra}]" in the LungSegTools folder.'
        ) from error
