"""Where a fit's work runs. This class runs it here, and `Cluster` on Dask's workers."""

from collections.abc import Callable, Sequence
from typing import Any

from rbfit.compute.pieces import LocalPieces, Pieces
from rbfit.compute.resources import Item, Resources, Result


class Executor:
    is_remote = False  # then work and items are pickled, and changes to them are lost
    waited = 0.0  # seconds, for workers to arrive

    def map(
        self,
        work: Callable[[Item, Resources], Result],
        items: Sequence[Any],
        resources: Resources,
        threaded: bool = True,
        load: Callable[[Any], Item] = lambda item: item,
        together: int = 1,
    ) -> list[Result]:
        """work(load(item), its share of the resources) for each item.

        `threaded` items take a thread each; others take all threads in turn. On a cluster, `load`
        runs here as there is room for its result, and a task takes up to `together` items."""
        if not threaded or len(items) == 1:
            return [work(load(item), resources) for item in items]
        return list(resources.map(lambda item: work(load(item), resources.serial), items))

    def side_by_side(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Runs work that calls `map` itself, so that a cluster can serve all items at once."""
        return list(map(work, items))

    def spread(self, rows: Any, max_rows: int) -> Pieces:
        """Rows that are in memory, as pieces. They need `len` and `take`."""
        return LocalPieces(lambda: [rows])


HERE = Executor()
