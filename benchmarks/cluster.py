"""What a pass of the Dask backend costs: 2,000 Gaussian prototypes on Friedman's function.

Two worker processes of one thread run on this machine. Bytes are those that the workers' tasks of
a pass return, and seconds are the time spent in those tasks, both as the median over passes.
"""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, get_task_stream
from synthetic import friedman

from rbfit import RBFRegressor

if __name__ == "__main__":
    print(
        __doc__, "\n| rows | passes | bytes a worker | core seconds a pass |\n" + "| --- " * 4 + "|"
    )
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        for n in (200_000, 2_000_000):
            X, y = friedman(n)
            pieces = [client.scatter(part) for part in np.array_split(X, 20)]
            X = da.concatenate([da.from_delayed(part, (n // 20, 10), float) for part in pieces])
            model = RBFRegressor(
                kernel="gaussian", sigma=3, alpha=0.1, prototypes=2000, backend="dask"
            )
            with get_task_stream(client) as stream:
                model.fit(X, y)
            tasks = [task for task in stream.data if "folded" in str(task["key"])]
            sent = np.median([task["nbytes"] for task in tasks])
            spans = [
                span for task in tasks for span in task["startstops"] if span["action"] == "compute"
            ]
            busy = 2 * np.median([span["stop"] - span["start"] for span in spans])
            print(f"| {n:,} | {len(tasks) // 2} | {sent:,.0f} | {busy:.2f} |", flush=True)
