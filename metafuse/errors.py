"""What metafuse raises and warns of, and the wording that its messages share."""

import contextlib
import difflib
import numbers
import re
import warnings
from collections.abc import Iterable, Iterator

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class MetafuseError(Exception):
    """A failure whose message says all that a user needs; front ends show it without a traceback."""


class InputError(MetafuseError, ValueError):
    """A file, setting or argument cannot be used."""


class PluginError(MetafuseError):
    """A component broke its contract."""


class Cancelled(MetafuseError):
    """Raised from a progress callback, to stop the work that called it."""


class InputWarning(UserWarning):
    """The input was usable, but may not be what was meant."""


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=3)


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, with the nearest match and the alternatives."""
    names = list(known)
    by_lower_case = {each.lower(): each for each in names}
    near = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[near[0]]!r}?" if near else ""
    return f"unknown {kind} {name!r}.{hint} Accepted: {some(names, 40) or 'none'}"


def some(names: Iterable[str], most: int = 5) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def quoted(value: object) -> str:
    """A value as it goes into a message: short, and with control characters spelled out."""
    text = repr(value)
    return text if len(text) <= 100 else text[:97] + "..."


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive a terminal or break XML."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


@contextlib.contextmanager
def blaming(failure: str) -> Iterator[None]:
    """Turn whatever a plugin raises, `sys.exit` included, into an error that starts with `failure`."""
    try:
        yield
    except Cancelled:
        raise
    except InputError as error:
        raise InputError(f"{failure}: {error}") from error
    except (Exception, SystemExit) as error:
        raise PluginError(f"{failure}: {explained(error)}") from error


def explained(error: BaseException) -> str:
    return str(error) if isinstance(error, MetafuseError) else f"{type(error).__name__}: {error}"


def check_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name}: {quoted(value)} is not accepted; give a whole number, at least {least}")
