"""Rows that are not all in memory: a sample to tune on, and pieces for the final solve."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from operator import add
from typing import Any

from rbfit.compute import cluster
from rbfit.compute.pieces import Loader, LocalPieces, Pieces
from rbfit.errors import InputError
from rbfit.planning import choices, options, sizing
from rbfit.planning.stream import Stream
from rbfit.tables import lazy, sparse
from rbfit.tables.batches import Batch, Survey
from rbfit.tables.columns import settled
from rbfit.tables.frames import without_named
from rbfit.tables.table import Table


@contextmanager
def open_training_data(
    settings: choices.Settings, X: Any, vectors: tuple[Any, Any, Any], classifies: bool
) -> Iterator[tuple[Any, Any, Any, Any, Stream]]:
    """X, y, weights and groups in memory, and what lies beyond them."""
    address = options.backend(settings["backend"]).address
    with nullcontext() if address is None else cluster.connected(address) as client:
        if isinstance(X, lazy.Loaders):
            loaders = X.each
        elif lazy.is_lazy(X):
            loaders = partial(lazy.loaders, X, vectors, partial(Batch.checked, classifies))
        else:
            X, y, weights, groups = without_named(X, *vectors)
            is_named = not (
                choices.is_auto(settings, "kernel") and choices.is_auto(settings, "sigma")
            )
            X = sparse.for_training(X, is_named, choices.fixes_the_features(settings))
            yield X, y, weights, groups, Stream(client)
            return

        resources = options.resources(settings)
        most = partial(sizing.sampled_rows, choices.wants_every_row(settings), resources.memory)
        if client is None and (whole := _if_small(loaders(), most)) is not None:
            yield _read(whole.table), whole.y, whole.weights, whole.groups, Stream()
            return
        cv = settings["cv"]
        if not (isinstance(cv, str) or options.is_count(cv)):
            raise InputError(
                "A splitter needs all the rows in memory. For these, use cv='auto' or a count."
            )
        pieces: Pieces = LocalPieces(lambda: (load() for load in loaders()))
        if client is not None:
            pieces = cluster.ClusterPieces.load(client, loaders())
        seed = options.seed(settings["random_state"])
        survey = pieces.fold(partial(Survey.of, classifies, most, seed), add, resources).unmerged()
        sample, stream = survey.sample, Stream(client, pieces, survey)
        yield _read(sample.table), sample.y, sample.weights, sample.groups, stream


def _read(table: Table) -> Table:
    """Pieces of a frame are raw, so that one sample of them all decides how they are read."""
    return settled(table) if table.readings is None else table


def _if_small(loaders: Iterable[Loader], most: Callable[[Any], int]) -> Batch | None:
    """All the rows in their own order, if a sample would hold them anyway."""
    parts: list[Batch] = []
    for batch in filter(None, (load() for load in loaders)):
        parts.append(batch)
        if sum(len(part.y) for part in parts) > most(batch.table):
            return None
    if not parts:
        raise InputError("There are no rows, or none of positive weight.")
    return Batch.join(parts)
