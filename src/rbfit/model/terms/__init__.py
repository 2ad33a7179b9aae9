"""The summands of a model's scores. A new kind is a subclass of `Term`."""

from rbfit.model.terms.additive import Additive
from rbfit.model.terms.kernel import KernelTerm
from rbfit.model.terms.offset import Offset
from rbfit.model.terms.structural import Structural
from rbfit.model.terms.term import Term
from rbfit.model.terms.trees import Trees
from rbfit.model.terms.trend import Trend

__all__ = ["Additive", "KernelTerm", "Offset", "Structural", "Term", "Trees", "Trend"]
