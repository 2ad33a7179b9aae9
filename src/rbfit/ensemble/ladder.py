"""Tuning the members on the same folds, from the cheap ones up, for as long as that pays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from rbfit.ensemble.proposal import Proposal
from rbfit.ensemble.select import Selection, Standings, select, sole_winner
from rbfit.ensemble.solve import Earlier
from rbfit.members.kernel.member import KernelMember
from rbfit.members.member import Candidate, Member
from rbfit.members.trees import FURTHER_TREES, QUICK_TREES
from rbfit.model.learned_kernel import LearnedKernel
from rbfit.planning.folds import Folds
from rbfit.progress import Progress, Say
from rbfit.searches import learned
from rbfit.tables.rows import Rows

Kind = TypeVar("Kind", bound=Member)
Found = TypeVar("Found")

FIRST_PROTOTYPES, FEW_PROTOTYPES = 32, 256
MIN_SAVING = 3  # rows for each of those, below which a kernel keeps them all
# A target is noisy where the blend's validation loss is this share of a constant's, or more. Only
# there does the smooth kernel's learning stop early: if it lowers that loss by less than MIN_GAIN.
NOISY, MIN_GAIN = 0.5, 0.003
MIN_LOSS_TO_THIN = 0.25  # below it, few prototypes hardly ever tie with all rows


class Ladder:
    """After each rung, `selection` gives the best recipe so far."""

    def __init__(self, rows: Rows, proposal: Proposal, progress: Progress) -> None:
        self.proposal, self.progress = proposal, progress
        learns = any(kernel.learner.priors for kernel in proposal.kernels)
        self.folds = Folds.of(rows, proposal.plan, proposal.splitter, learns)
        self.standings = Standings(self.folds)
        self.thinned: dict[Member, Candidate] = {}  # the same kernels on few prototypes
        self.winner: Member | None = None
        self.solved: Earlier = {}  # on all rows, for the models of earlier rungs
        self._learned: dict[Member, list[LearnedKernel]] = {}
        self._unfinished: list[KernelMember] = []  # those that have learned only briefly
        varies = np.ptp(self.folds.each[0].problem.rows.y, axis=0).any()
        self._others = proposal.others if varies else []
        self._first: Member | None = None

    def selection(self) -> Selection:
        return select(self.standings, self.thinned, self.winner, self.progress)

    def heed(self, proposal: Proposal) -> None:
        """The same proposal, with a deadline."""
        self.proposal = proposal
        self.folds = self.folds.changed(lambda problem: problem.under(proposal.plan))
        self.standings = Standings(self.folds, self.standings.candidates)

    def start(self) -> None:
        """The quickest whole model, for a fit against the clock."""
        learner = replace(self.proposal.kernels[0].learner, priors=None)
        self._first = first = KernelMember(learner, learned.search)
        found = first.validate(self.folds, first.learn(self.folds), Progress(), FIRST_PROTOTYPES)
        self.standings = self.standings.with_({first: found})
        self._tune([QUICK_TREES] if self._others else [], np.inf)
        self._say("With a first model")

    def rungs(self) -> Iterator[None]:
        """Pauses after each rung but the last. Kernels come before the other members, so that a
        hopeless one of those can stop early."""
        proposal = self.proposal
        staged = [k for k in proposal.kernels if k.learner.has_widths and proposal.has_rungs]
        self._learned = self._each(staged, "a few steps of {}", self._learn)
        self._unfinished = staged
        # The last kernel is the narrowest. Only its full descent shows whether the target has a
        # fine structure, so it always learns on, and its brief form serves only against the clock.
        brief = staged if self._first else staged[:-1]
        self.standings = self.standings.without(self._first).with_(self._thin(brief))
        self._on_all_rows([kernel for kernel in brief if kernel not in self.thinned])
        if brief:
            self._say("With briefly learned kernels")
            yield

        self._learn_on(staged[-1:])
        self._tune([kernel for kernel in proposal.kernels if kernel not in staged], np.inf)
        self.winner = sole_winner(proposal, self.standings.candidates)
        if self.winner is not None or not self._others:
            return
        self._say("With a kernel on every row")
        yield

        if self._unfinished and self.standings.loss < NOISY:  # no later member can change that
            self._finish_learning()
            yield
        self._tune(self._others, min(self.standings.only(own).loss for own in proposal.kernels))
        self._say("With all members")
        loss, without = self.standings.loss, self.standings.without(*self._unfinished).loss
        if self._unfinished and loss < max(NOISY, (1 - MIN_GAIN) * without):
            yield
            self._finish_learning()
        self._thin_where_noisy()

    def further_rungs(self) -> Iterator[None]:
        """Past the usual end. It pauses after each."""
        if self.winner is not None:
            return
        if self._unfinished:
            self._finish_learning()
            self._thin_where_noisy()
            yield
        if self._others:
            self.standings = self.standings.only(*self.standings.sharers)
            self._tune([FURTHER_TREES], self.standings.loss)
            self._say(f"With more {FURTHER_TREES}")
            yield

    def _learn_on(self, kernels: Sequence[KernelMember]) -> None:
        self._learned |= self._each(kernels, "{}", self._learn)
        self.thinned = {key: own for key, own in self.thinned.items() if key not in kernels}
        self._on_all_rows(kernels)
        self._unfinished = [kernel for kernel in self._unfinished if kernel not in kernels]

    def _finish_learning(self) -> None:
        self._learn_on(self._unfinished)
        self._say("With fully learned kernels")

    def _thin_where_noisy(self) -> None:
        if self.standings.loss >= MIN_LOSS_TO_THIN:
            kernels = [kernel for kernel in self.proposal.kernels if kernel in self._learned]
            sharers = self.standings.sharers
            self._thin([k for k in kernels if k in sharers and k not in self.thinned])

    def _learn(self, kernel: KernelMember, say: Say) -> list[LearnedKernel]:
        before = self._learned.get(kernel, ())
        return kernel.learn(self.folds, is_brief=not before, after=before)

    def _validate(self, count: int | None, kernel: KernelMember, say: Say) -> Candidate:
        return kernel.validate(self.folds, self._learned[kernel], say, count)

    def _on_all_rows(self, kernels: Sequence[KernelMember]) -> None:
        found = self._each(kernels, "", partial(self._validate, None))
        self.standings = self.standings.with_(found)

    def _thin(self, kernels: Sequence[KernelMember]) -> dict[Member, Candidate]:
        if len(self.folds.whole.rows) > MIN_SAVING * FEW_PROTOTYPES:
            self.thinned |= self._each(kernels, "", partial(self._validate, FEW_PROTOTYPES))
        return self.thinned

    def _tune(self, members: Sequence[Member], rival: float) -> None:
        def tune(member: Member, say: Say) -> Candidate | None:
            if (found := member.tune(self.folds, rival, say)) is None:
                say("  It would not help")
            return found

        found = self._each(members, "{}", tune)
        self.standings = self.standings.with_({m: own for m, own in found.items() if own})

    def _each(
        self, members: Sequence[Kind], title: str, work: Callable[[Kind, Say], Found]
    ) -> dict[Member, Found]:
        """With a `title` that has a place for the member, it says what it does."""
        each = self.folds.each
        how = "leave-one-out" if each[0].leaves_one_out else f"{len(each)} split(s)"
        titles = [title.format(member) for member in members]

        def run(number: int, say: Say) -> Found:
            if title:
                say(f"Trying {titles[number]}, validated by {how}")
            return work(members[number], say)

        stages = [f"try {own}" for own in titles]
        found = self.progress.each(run, stages, self.folds.plan.stream.executor)
        return dict(zip(members, found, strict=True))

    def _say(self, rung: str) -> None:
        if self.progress.verbose:
            self.progress.reached(rung, self.standings.loss)
