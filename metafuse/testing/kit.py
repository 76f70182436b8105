"""Running the checks that fit a component, and reporting on them."""

import json
import threading
from collections.abc import Callable
from typing import Any

import attrs

from metafuse.components.parameters import REQUIRED, build, parameters, values_of
from metafuse.components.registry import MAIN_METHOD, Kind, Registry, registry_with
from metafuse.components.specs import parse_spec
from metafuse.errors import InputError, explained, quoted
from metafuse.testing.checks import CHECKS, optimizer_advice, optimizer_checks, require

_PATIENCE_SECONDS = 60


@attrs.frozen
class Finding:
    check: str
    problem: str | None
    """What went wrong and what to change; None if the check passed."""


@attrs.frozen
class Report:
    kind: Kind
    name: str
    findings: list[Finding]
    advice: str = ""

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def failures(self) -> list[Finding]:
        return [each for each in self.findings if each.problem]


def check(component: Any, kind: Kind | None = None, registry: Registry | None = None) -> Report:
    """Check a class, an instance, or a registered name such as `"de(population=10)"`."""
    registry = registry or registry_with()
    if kind is None:
        kind, *others = kinds_of(component, registry)
        if others:
            raise InputError(f"{component} names a {kind} and a {others[0]}; say which with `kind`")
    instance = registry.create(kind, component)
    checks = optimizer_checks(instance, registry) if kind == "optimizer" else CHECKS[kind](instance, registry)
    checks["parameters survive a round trip"] = lambda: _round_trip(instance)
    findings = []
    for name, work in checks.items():
        findings.append(Finding(name, _attempt(work)))
        if findings[0].problem:  # the first check is that it works at all; the rest would only say so again
            break
    advice = [""]
    if kind == "optimizer" and not any(each.problem for each in findings):
        problem = _attempt(lambda: advice.append(optimizer_advice(instance, registry)))
        findings.append(Finding("longer searches", problem))
    return Report(kind, registry.name_of(instance), findings, advice[-1])


def assert_conforms(component: Any, kind: Kind | None = None, registry: Registry | None = None) -> None:
    if failures := check(component, kind, registry).failures:
        raise AssertionError("\n".join(f"{each.check}: {each.problem}" for each in failures))


def kinds_of(component: Any, registry: Registry) -> list[Kind]:
    if isinstance(component, str):
        return [each.kind for each in registry.find_all(parse_spec(component)[0])]
    kinds = [kind for kind, method in MAIN_METHOD.items() if hasattr(component, method)]
    if not kinds:
        raise InputError(f"{quoted(component)} has none of the methods {', '.join(MAIN_METHOD.values())}")
    return kinds[:1]


def _attempt(work: Callable[[], object]) -> str | None:
    outcome: list[str | None] = []

    def attempt() -> None:
        try:
            work()
            outcome.append(None)
        except (Exception, SystemExit) as error:
            outcome.append(explained(error))

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(_PATIENCE_SECONDS)
    return outcome[0] if outcome else f"it did not finish in {_PATIENCE_SECONDS} s; look for a loop that never yields"


def _round_trip(instance: Any) -> None:
    cls = type(instance)
    require(
        attrs.has(cls), "it is no attrs class, so scenarios cannot set its parameters; add @attrs.frozen(kw_only=True)"
    )
    try:
        stored = json.loads(json.dumps(values_of(instance), allow_nan=False))
    except (TypeError, ValueError):
        stored = None
    require(stored is not None, "a parameter cannot be stored as JSON; use numbers, text, booleans, or tuples of them")
    require(
        build(cls, stored) == instance, "made again from its stored parameters it differs; keep no other state on it"
    )
    for each in parameters(cls):
        require(
            each.default is REQUIRED or bool(each.help),
            f"`{each.name}` has no help; declare it with mf.param(default, help)",
        )
