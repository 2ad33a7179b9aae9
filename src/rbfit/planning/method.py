"""A loss and a penalty, and what follows from them."""

from dataclasses import dataclass

from rbfit.losses.loss import Loss


@dataclass(frozen=True)
class Method:
    loss: Loss
    penalty: str
    criterion: str = "validation"  # what sets the size of an l0 model

    @property
    def is_sparse(self) -> bool:
        return self.penalty in ("l1", "l0")

    @property
    def is_ridge(self) -> bool:
        """The fit is linear in y, so leave-one-out has a closed form."""
        return self.loss.solver == "ridge" and not self.is_sparse

    @property
    def is_like_ridge(self) -> bool:
        """For small errors its loss is the squared one, so a ridge's λ is about right for it."""
        return self.loss.regresses and not self.is_sparse

    @property
    def has_dual(self) -> bool:
        """With every row a prototype, it needs only K, and not always in memory."""
        return self.penalty == "kernel" and self.loss.solver != "perceptron"

    @property
    def takes_passes(self) -> bool:
        """With few prototypes, it needs only sums over the rows."""
        return self.loss.solver in ("ridge", "newton") and not self.is_sparse

    @property
    def has_alpha(self) -> bool:
        return self.loss.solver != "perceptron" and self.criterion == "validation"
