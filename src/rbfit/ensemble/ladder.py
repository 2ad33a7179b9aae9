"""Tuning the members on the same folds, from the cheap ones up, for as long as that pays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from rbfit.ensemble.proposal import Proposal
from rbfit.ensemble.select import Selection, Standings, select, sole_winner
from rbfit.ensemble.solve import SolveCache
from rbfit.members.kernel.member import KernelMember
from rbfit.members.member import Candidate, Member
from rbfit.members.trees import FURTHER_TREES, QUICK_TREES
from rbfit.model.learned_kernel import LearnedKernel
from rbfit.planning.folds import Folds
from rbfit.progress import Progress, Say
from rbfit.searches import learned
from rbfit.tables.rows import Rows

AnyMember = TypeVar("AnyMember", bound=Member)
Result = TypeVar("Result")

FIRST_PROTOTYPES, FEW_PROTOTYPES = 32, 256  # for a time budget's first model; for a thinned kernel
MIN_SAVING = 3  # with no more rows than this per prototype, a kernel keeps all rows
# A target is noisy where the blend's validation loss is this share of a constant's, or more. Only
# there does the smooth kernel's learning stop early: if it lowers that loss by less than MIN_GAIN.
NOISY, MIN_GAIN = 0.5, 0.003
MIN_LOSS_TO_THIN = 0.25  # below it, few prototypes hardly ever tie with all rows


class Ladder:
    """Tunes the members in stages, called rungs. After each, `selection` gives the best recipe."""

    def __init__(self, rows: Rows, proposal: Proposal, progress: Progress) -> None:
        self.proposal, self.progress = proposal, progress
        learns = any(kernel.learner.priors for kernel in proposal.kernels)
        self.folds = Folds.of(rows, proposal.plan, proposal.splitter, learns)
        self.standings = Standings(self.folds)
        self.thinned: dict[Member, Candidate] = {}  # the same kernels on few prototypes
        self.winner: Member | None = None
        self.solved: SolveCache = {}  # solves on all rows, which later rungs' models reuse
        self._learned: dict[Member, list[LearnedKernel]] = {}
        self._unfinished: list[KernelMember] = []  # whose widths have had only a few steps
        varies = np.ptp(self.folds.each[0].problem.rows.y, axis=0).any()
        self._others = proposal.others if varies else []
        self._first: Member | None = None

    def selection(self) -> Selection:
        return select(self.standings, self.thinned, self.winner, self.progress)

    def set_deadline(self, proposal: Proposal) -> None:
        """Go on with this proposal, which differs from the current one by its deadline."""
        self.proposal = proposal
        self.folds = self.folds.changed(lambda problem: problem.under(proposal.plan))
        self.standings = Standings(self.folds, self.standings.candidates)

    def start(self) -> None:
        """Tune the quickest complete model, so that a fit with a time budget has one to return."""
        learner = replace(self.proposal.kernels[0].learner, priors=None)
        self._first = first = KernelMember(learner, learned.search)
        tuned = first.validate(self.folds, first.learn(self.folds), Progress(), FIRST_PROTOTYPES)
        self.standings = self.standings.with_({first: tuned})
        self._tune([QUICK_TREES] if self._others else [])
        self._say("With a first model")

    def rungs(self) -> Iterator[None]:
        """Tune the members in this order: brief widths; the narrowest kernel in full, which may
        win alone; the other members, which stop early if far behind; the remaining widths, if they
        help; thinning. It yields between those, where a time budget may assemble a model."""
        proposal = self.proposal
        staged = [k for k in proposal.kernels if k.learner.has_widths and proposal.has_rungs]
        self._learned = self._each(staged, "{}, first pass", self._learn)
        self._unfinished = staged
        # The last kernel is the narrowest. Only fully learned widths show whether the target has a
        # fine structure, so its brief form is validated only under a time budget.
        brief = staged if self._first else staged[:-1]
        self.standings = self.standings.without(self._first).with_(self._thin(brief))
        self._on_all_rows([kernel for kernel in brief if kernel not in self.thinned])
        if brief:
            self._say("After the first pass")
            yield

        # Members that wait for no result are tuned side by side, unless a time budget is to choose.
        # A target that is not noisy now will not be, whatever members follow.
        kernels: list[Member] = [*staged[-1:], *(k for k in proposal.kernels if k not in staged)]
        others, is_timed = self._others, self._first is not None
        if brief and self.standings.loss >= NOISY and not is_timed:
            self._tune([*kernels, *others], self.standings.loss)
        else:
            self._tune(kernels if is_timed else [*kernels, *brief])
            self.winner = sole_winner(proposal, self.standings.candidates)
            if self.winner is not None or not others:
                return
            self._say("With the kernels alone")
            yield
            if self._unfinished and self.standings.loss < NOISY:
                self._finish_learning()
                yield
            self._tune(others, min(self.standings.only(k).loss for k in proposal.kernels))
        self._say("With all members")
        loss, loss_without = self.standings.loss, self.standings.without(*self._unfinished).loss
        if self._unfinished and loss < max(NOISY, (1 - MIN_GAIN) * loss_without):
            yield
            self._finish_learning()
        self._thin_where_noisy()

    def further_rungs(self) -> Iterator[None]:
        """Rungs that only a time budget pays for: all widths in full, then more trees."""
        if self.winner is not None:
            return
        if self._unfinished:
            self._finish_learning()
            self._thin_where_noisy()
            yield
        if self._others:
            self.standings = self.standings.only(*self.standings.blended_members)
            self._tune([FURTHER_TREES], self.standings.loss)
            self._say(f"With more {FURTHER_TREES}")
            yield

    def _finish_learning(self) -> None:
        self._tune(self._unfinished)
        self._say("With fully tuned kernels")

    def _thin_where_noisy(self) -> None:
        if self.standings.loss >= MIN_LOSS_TO_THIN:
            kernels = [kernel for kernel in self.proposal.kernels if kernel in self._learned]
            blended = self.standings.blended_members
            self._thin([k for k in kernels if k in blended and k not in self.thinned])

    def _learn(self, kernel: KernelMember, say: Say) -> list[LearnedKernel]:
        before = self._learned.get(kernel, ())
        return kernel.learn(self.folds, is_brief=not before, after=before)

    def _validate(self, n_prototypes: int | None, kernel: KernelMember, say: Say) -> Candidate:
        return kernel.validate(self.folds, self._learned[kernel], say, n_prototypes)

    def _on_all_rows(self, kernels: Sequence[KernelMember]) -> None:
        candidates = self._each(kernels, "", partial(self._validate, None))
        self.standings = self.standings.with_(candidates)

    def _thin(self, kernels: Sequence[KernelMember]) -> dict[Member, Candidate]:
        if len(self.folds.whole.rows) > MIN_SAVING * FEW_PROTOTYPES:
            self.thinned |= self._each(kernels, "", partial(self._validate, FEW_PROTOTYPES))
        return self.thinned

    def _tune(self, members: Sequence[Member], rival_loss: float = np.inf) -> None:
        """In full. A kernel goes on from its brief widths."""

        def tune(member: Member, say: Say) -> Candidate | None:
            if isinstance(member, KernelMember) and member in self._learned:
                self._learned[member] = self._learn(member, say)
                return self._validate(None, member, say)
            if (candidate := member.tune(self.folds, rival_loss, say)) is None:
                say("  Skipped, as it would not improve the model")
            return candidate

        tuned = self._each(members, "{}", tune)
        self.standings = self.standings.with_({m: c for m, c in tuned.items() if c})
        self.thinned = {k: candidate for k, candidate in self.thinned.items() if k not in members}
        self._unfinished = [kernel for kernel in self._unfinished if kernel not in members]

    def _each(
        self, members: Sequence[AnyMember], title: str, work: Callable[[AnyMember, Say], Result]
    ) -> dict[Member, Result]:
        """Run `work` for each member. `title` formats its progress line, and "" prints none."""
        titles = [title.format(member) for member in members]
        proposed = [*self.proposal.kernels, *self._others]
        counts = {m: f" ({k} of {len(proposed)})" for k, m in enumerate(proposed, 1)}

        def run(number: int, say: Say) -> Result:
            if title:
                say(f"Tuning {titles[number]}{counts.get(members[number], '')}")
            return work(members[number], say)

        stages = [f"try {name}" for name in titles]
        results = self.progress.each(run, stages, self.folds.plan.side_by_side)
        return dict(zip(members, results, strict=True))

    def _say(self, rung: str) -> None:
        if self.progress.verbose:
            self.progress.reached(rung, self.standings.loss)
