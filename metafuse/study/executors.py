"""Where trials run: on threads here, or on a Dask cluster."""

import contextlib
import json
import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias

import attrs

from metafuse.errors import InputError, MetafuseError, explained
from metafuse.registry import Registry
from metafuse.search.protocol import Progress
from metafuse.study.fingerprints import code_fingerprint
from metafuse.study.trial import Bench, Outcome, Trial

Ending: TypeAlias = Outcome | str
"""A trial's outcome, or why it failed."""


@attrs.frozen
class Workers:
    submit: Callable[[Trial, Progress], "Future[Ending]"]
    capacity: int
    """How many trials to keep submitted."""


@contextlib.contextmanager
def on_threads(bench: Bench, jobs: int, trials: int) -> Iterator[Workers]:
    threads = ThreadPoolExecutor(jobs, "trial")
    # With fewer trials than threads, the spare ones go to the kernel.
    inner = max(1, jobs // max(1, trials))
    try:
        yield Workers(lambda trial, progress: threads.submit(_attempt, bench, trial, progress, inner), jobs)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


@contextlib.contextmanager
def on_cluster(client: Any, bench: Bench, registry: Registry) -> Iterator[Workers]:
    """The data goes to every worker once, with the source of any loose plugins. No disk is shared."""
    with warnings.catch_warnings(action="ignore"):
        [cargo] = client.scatter([_Cargo(bench, registry)], broadcast=True, hash=False, timeout=60)
    executor = client.get_executor(pure=False)

    def submit(trial: Trial, _: Progress) -> "Future[Ending]":
        code = code_fingerprint(registry, trial.variant.settings, ())
        future: Future[Ending] = executor.submit(_attempt_remotely, cargo, trial, code)
        return future

    capacity = 4 * max(1, sum(client.nthreads().values()))
    try:
        yield Workers(submit, capacity)
    finally:
        with contextlib.suppress(Exception):
            executor.shutdown(wait=False)


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask; install metafuse with its `cluster` extra") from None
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise InputError(f"no worker joined the scheduler at {address} within a minute") from None
        yield client


@attrs.frozen(eq=False)
class _Cargo:
    bench: Bench
    registry: Registry


def _attempt(bench: Bench, trial: Trial, progress: Progress, jobs: int) -> Ending:
    try:
        outcome = bench.execute(trial, progress, jobs)
        json.dumps(attrs.asdict(outcome, recurse=False), allow_nan=False)  # what cannot be stored has failed
        return outcome
    except (Exception, SystemExit) as error:
        return explained(error)


def _attempt_remotely(cargo: _Cargo, trial: Trial, code: str) -> Ending:
    try:
        if code_fingerprint(cargo.registry, trial.variant.settings, ()) != code:
            return "the worker has other code than this machine; install the same metafuse and plugins on both"
    except MetafuseError as error:
        return f"on the worker: {error}"
    return _attempt(cargo.bench, trial, lambda spent, best: None, 1)
