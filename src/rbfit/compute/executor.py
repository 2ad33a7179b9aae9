"""Where a fit's work runs. This class runs it here, and `Cluster` on Dask's workers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from rbfit.compute.pieces import LocalPieces, Pieces
from rbfit.compute.resources import Resources
from rbfit.team import Item, Result


class Executor:
    is_remote = False  # then work and items are pickled, and changes to them are lost
    waited = 0.0  # seconds, for workers to arrive

    def map(
        self,
        work: Callable[[Item, Resources], Result],
        items: Sequence[Any],
        resources: Resources,
        at_once: int | None = None,
        load: Callable[[Any], Item] = lambda item: item,
        together: int = 1,
    ) -> list[Result]:
        """work(load(item), its share of the resources) for each item.

        Up to `at_once` items share the memory, or one for each thread. On a cluster, `load` runs
        here as there is room for its result, and a task takes up to `together` items."""
        count = max(1, min(len(items), resources.threads if at_once is None else at_once))
        share = replace(resources, memory=resources.memory / count)
        return list(resources.map(lambda item: work(load(item), share), items, count))

    def side_by_side(
        self, work: Callable[[Item], Result], items: Sequence[Item], resources: Resources
    ) -> list[Result]:
        """Runs work that calls `map` itself, so that the threads or a cluster serve all at once."""
        return list(resources.map(work, items, max(1, resources.folds_at_once)))

    def spread(self, rows: Any, max_rows: int) -> Pieces:
        """Rows that are in memory, as pieces. They need `len` and `take`."""
        return LocalPieces(lambda: [rows])


HERE = Executor()
