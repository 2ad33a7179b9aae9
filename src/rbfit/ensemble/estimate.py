"""The time and memory that a fit should take, from counts of its operations."""

from functools import cache
from time import perf_counter

import numpy as np

from rbfit.ensemble.noiseless import may_be_noiseless
from rbfit.ensemble.proposal import Proposal
from rbfit.members.time.member import TimeMember
from rbfit.planning import sizing
from rbfit.planning.plan import Plan
from rbfit.planning.splits import Forward
from rbfit.progress import Progress, duration
from rbfit.solvers.partitions import overlap
from rbfit.tables.rows import Rows

# In floating-point operations of a large matrix product, as benchmarks/routes.py measures them.
CELL_OF_A_TABLE = 8000  # to merge, encode and scale it
TRIAL = 1e10  # each, since a trial's sample has a fixed size
PROCESS_BYTES = 280e6  # Python and the libraries, before any rows
# The progress bar's stages, beside "try MEMBER" and "fit MEMBER". A timed fit has only BUDGET.
TRIALS, FINISH, BUDGET = "trials", "finish", "the time budget"
ROUTES = {
    "dense": "a dense solve",
    "iterative": "conjugate gradients with every row a prototype",
    "nystrom": "the Nyström method with {size.n_features:,} basis functions",
    "local": "local experts of up to {size.local_rows:,} rows",
}


@cache
def _operations_per_second() -> float:
    A, times = np.ones((256, 256)), []
    for _ in range(5):
        start = perf_counter()
        A @ A
        times.append(perf_counter() - start)
    return 2 * 256**3 / min(times)


def shape_of(plan: Plan, rows: Rows) -> tuple[int, int]:
    """The numbers of encoded columns and of outputs."""
    return sizing.encoded_width(rows.table), plan.likelihood.truth(rows).shape[1]


def announce(proposal: Proposal, rows: Rows, progress: Progress) -> dict[str, float]:
    """Report the route, the time and the memory. Return the estimated seconds of each stage."""
    plan, n = proposal.plan, len(rows)
    shape, speed = shape_of(plan, rows), _operations_per_second() * plan.resources.threads**0.85
    stages = {name: count / speed for name, count in _stages(proposal, shape, n).items()}
    table_bytes = n * (200 + 8 * shape[0] * (10 if plan.learns_widths else 6))
    memory = PROCESS_BYTES + table_bytes + _solver_bytes(proposal, n * plan.stream.growth, shape[0])
    is_remote = plan.resources.device or plan.stream.executor.is_remote
    progress(
        f"Route: {ROUTES[plan.size.route].format(size=plan.size)}, for "
        f"{n * plan.stream.growth:,.0f} rows. Expect about {duration(sum(stages.values()))} and "
        f"{memory / 1e9:.1f} GB" + (", if this machine's cores did it all." if is_remote else ".")
    )
    return stages


def operations(proposal: Proposal, shape: tuple[int, int], n: int) -> float:
    return sum(_stages(proposal, shape, n).values())


def _stages(proposal: Proposal, shape: tuple[int, int], n: int) -> dict[str, float]:
    table = CELL_OF_A_TABLE * (shape[0] + 10) * n * (1 + 0.1 * proposal.plan.stream.growth)
    trials = may_be_noiseless(proposal) + (proposal.rival_likelihood is not None)
    stages = {TRIALS: TRIAL * trials + table / 2, FINISH: table / 2}
    for member in proposal.members:
        costs = member.operations(proposal.plan, (n, *shape), proposal.splitter.used)
        stages[f"try {member}"], stages[f"fit {member}"] = costs
    columns = proposal.plan.columns
    n_regimes = (columns.time is not None) + (columns.subject is not None)
    stages[FINISH] += n_regimes * sum(stages[f"fit {member}"] for member in proposal.members)
    if columns.time is not None:
        stages[FINISH] += 2 * sum(TimeMember().operations(proposal.plan, (n, *shape), Forward.used))
    return stages


def _solver_bytes(proposal: Proposal, n: float, width: int) -> float:
    plan, size = proposal.plan, proposal.plan.size
    if size.route == "local":
        prototypes = len(proposal.kernels) * n * overlap(n, size.local_rows) * size.kept_share
        return 12 * prototypes * (width + 3) + 24 * plan.resources.threads * size.local_rows**2
    if size.route == "iterative":
        return 16 * size.block_rows * n
    return 8 * n**2 if size.every_row and plan.method.has_dual else 48 * size.n_features**2
