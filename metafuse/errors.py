"""The exceptions and warnings of metafuse, and helpers that word their messages."""

import contextlib
import difflib
import numbers
import re
import warnings
from collections.abc import Iterable, Iterator

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class MetafuseError(Exception):
    """The base class of metafuse's errors.

    The message says all that a user needs, so the command line and the terminal UI show it without a traceback.

    Example:
        >>> import metafuse as mf
        >>> try:
        ...     mf.read_run({})
        ... except mf.MetafuseError as error:
        ...     print(error)
        run: empty: it holds no results
    """


class InputError(MetafuseError, ValueError):
    """A file, setting or argument cannot be used. This is also a `ValueError`.

    The message names the input and says how to correct it. The command line exits with code 2.

    Example:
        >>> import metafuse as mf
        >>> try:
        ...     mf.read_run({"q1": {"a": 1.0}}, on_bad_line="ignore")
        ... except mf.InputError as error:
        ...     print(error)
        on_bad_line: unknown value 'ignore'. Accepted: error, skip
    """


class PluginError(MetafuseError):
    """A component, such as an optimizer, raised an exception or returned something that is not allowed.

    The fault is in the component's code and not in the input. The command line exits with code 1.

    Example:
        >>> import metafuse as mf
        >>> class Broken:
        ...     def search(self, space, rng):
        ...         yield 1 / 0
        >>> try:
        ...     mf.optimize(lambda points: points[:, 0], mf.Box(0, 1, 2), Broken(), evaluations=10)
        ... except mf.PluginError as error:
        ...     print(repr(error.__cause__))
        ZeroDivisionError('division by zero')
    """


class Cancelled(MetafuseError):
    """Raised from a progress callback, to stop the work that called it."""


class InputWarning(UserWarning):
    """The input could be used, but may not be what the user meant. For example, bad lines were skipped.

    Example:
        >>> import warnings
        >>> import metafuse as mf
        >>> with warnings.catch_warnings(record=True, action="always", category=mf.InputWarning) as caught:
        ...     run = mf.read_run({"q1": {"a": 1.0, "b": float("nan")}}, on_bad_line="skip")
        >>> print(caught[0].message)
        run: skipped 1 bad value (NaN score: 1)
    """


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=3)


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Return a message that `name` is not a known `kind`, with the closest match and the accepted names."""
    names = list(known)
    by_lower_case = {each.lower(): each for each in names}
    near = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[near[0]]!r}?" if near else ""
    return f"unknown {kind} {name!r}.{hint} Accepted: {some(names, 40) or 'none'}"


def some(names: Iterable[str], most: int = 5) -> str:
    """Join the first `most` names with commas, and say how many more there are."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def quoted(value: object) -> str:
    """Format a value for a message: shortened, and with its control characters escaped."""
    text = repr(value)
    return text if len(text) <= 100 else text[:97] + "..."


def printable(text: str) -> str:
    """Escape the control characters in a user's text, so that it cannot control a terminal or break XML."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


@contextlib.contextmanager
def blaming(failure: str) -> Iterator[None]:
    """Turn anything that a plugin raises, even `SystemExit`, into an error whose message starts with `failure`."""
    try:
        yield
    except Cancelled:
        raise
    except InputError as error:
        raise InputError(f"{failure}: {error}") from error
    except (Exception, SystemExit) as error:
        raise PluginError(f"{failure}: {explained(error)}") from error


def explained(error: BaseException) -> str:
    """Return an exception's message, preceded by its type unless it is one of metafuse's own."""
    return str(error) if isinstance(error, MetafuseError) else f"{type(error).__name__}: {error}"


def check_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name}: {quoted(value)} is not accepted; give a whole number, at least {least}")
