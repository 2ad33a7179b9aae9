"""Rows that are not all in memory: a sample to tune on, and pieces for the final solve."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from operator import add
from typing import Any

from rbfit.compute.cluster import Cluster, connected
from rbfit.compute.cluster_pieces import ClusterPieces
from rbfit.compute.executor import HERE
from rbfit.compute.pieces import Loader, LocalPieces
from rbfit.compute.resources import OutOfTime, Resources
from rbfit.config import Config
from rbfit.errors import InputError, warn
from rbfit.planning import sizing
from rbfit.planning.stream import Stream
from rbfit.tables import dask_rows, lazy, pairing, sparse
from rbfit.tables.batches import Batch, Survey
from rbfit.tables.columns import settled
from rbfit.tables.frames import without_named
from rbfit.tables.table import Table
from rbfit.tables.vectors import unit_of

NO_ROWS = "There are no rows, or none of positive weight."


@contextmanager
def open_training_data(
    config: Config, X: Any, passed: tuple[Any, Any, Any], classifies: bool
) -> Iterator[tuple[Any, Any, Any, Any, Stream]]:
    """Yield X, y, weights and groups in memory, and the stream of any rows that do not fit."""
    with nullcontext() if config.address is None else connected(config.address) as client:
        cluster = None if client is None else Cluster(client, config.time_budget)
        if not (isinstance(X, lazy.Loaders) or lazy.is_lazy(X)):
            X, y, weights, groups = without_named(X, *passed)
            X = sparse.for_training(X, bool(config.kernel or config.sigmas), bool(config.sigmas))
            _warn_of_unit(None if classifies else unit_of(y))
            yield X, y, weights, groups, Stream(cluster or HERE)
            return

        X, vectors = pairing.in_one_query(X, passed)
        opener = _Opener(config, classifies)
        if cluster is None:
            rows, stream = opener.here(opener.loaders(X, vectors, dask_rows.compute_here))
        else:
            try:
                compute = partial(cluster.compute, resources=opener.resources)
                rows, stream = opener.on(cluster, opener.loaders(X, vectors, compute)())
            except OutOfTime:
                raise InputError(
                    "time_budget ended while the fit waited for a Dask worker to read its rows."
                ) from None
        _warn_of_unit(rows.unit)
        yield _read(rows.table), rows.y, rows.weights, rows.groups, stream


def _warn_of_unit(unit: str | None) -> None:
    if unit:
        warn(f"y is fitted as a number of {unit}, and its predictions and errors are in days too.")


class _Opener:
    """Loads lazy rows, locally or on a cluster. It gives all of them in their order if they are
    within the sample's size limit, and otherwise a sample."""

    def __init__(self, config: Config, classifies: bool) -> None:
        self.has_own_folds, self.classifies = config.has_own_folds, classifies
        self.resources, self.most = config.resources, sizing.sampling(config)
        self.survey = partial(Survey.of, classifies, self.most, config.seed)

    def loaders(
        self, X: Any, vectors: list[Any], compute: dask_rows.Compute
    ) -> Callable[[], Iterator[Loader]]:
        if isinstance(X, lazy.Loaders):
            return X.each
        # The user's splits count the rows of zero weight too.
        checked = partial(Batch.checked, self.classifies, not self.has_own_folds)
        return partial(lazy.loaders, X, vectors, checked, compute)

    def here(self, loaders: Callable[[], Iterator[Loader]]) -> tuple[Batch, Stream]:
        if (whole := self._if_small(load() for load in loaders())) is not None:
            return whole, Stream()
        self._require_own_folds()
        pieces = LocalPieces(lambda: (load() for load in loaders()))
        survey = pieces.fold(self.survey, add, self.resources).unmerged()
        return survey.sample, Stream(HERE, pieces, survey)

    def on(self, cluster: Cluster, loaders: Iterable[Loader]) -> tuple[Batch, Stream]:
        pieces = ClusterPieces.of(cluster, loaders)
        survey: Survey | None = pieces.fold(self.survey, add, self.resources)
        if survey is None:
            raise InputError(NO_ROWS)
        if survey.n_rows <= survey.most:
            parts = pieces.map(_itself, range(pieces.count), self.resources)
            return Batch.join([part for part in parts if part is not None]), Stream(cluster)
        self._require_own_folds()
        survey = survey.unmerged()
        return survey.sample, Stream(cluster, pieces, survey)

    def _if_small(self, batches: Iterable[Batch | None]) -> Batch | None:
        parts: list[Batch] = []
        for batch in filter(None, batches):
            parts.append(batch)
            if sum(len(part.y) for part in parts) > self.most(batch.table):
                return None
        if not parts:
            raise InputError(NO_ROWS)
        return Batch.join(parts)

    def _require_own_folds(self) -> None:
        if not self.has_own_folds:
            raise InputError(
                "A splitter needs all the rows in memory. For these, use cv='auto' or a count."
            )


def _itself(batch: Batch, _: Resources) -> Batch:
    return batch


def _read(table: Table) -> Table:
    """Parse a raw table. Pieces stay raw until now, so that one sample decides all readings."""
    return settled(table) if table.readings is None else table
