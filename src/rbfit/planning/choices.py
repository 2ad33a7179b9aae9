"""The kernel and the method that the settings name, and the combinations that cannot work."""

from collections.abc import Iterable, Mapping
from typing import Any

from rbfit.errors import InputError
from rbfit.kernels import Decaying, Fused, Kernel, Monomials, Polynomial, Radial, trend_degree
from rbfit.losses import LOSSES
from rbfit.losses.loss import Loss
from rbfit.losses.tweedie import DevianceLoss, Tweedie
from rbfit.model.trend import TRENDS
from rbfit.planning import options
from rbfit.planning.method import Method
from rbfit.solvers.criteria import L0

Settings = Mapping[str, Any]  # an estimator's parameters

FEWEST_ROWS_TO_LEARN_WIDTHS = 20
# The most monomials that each degree from 2 may have, to be tried unasked.
MOST_TRIED_MONOMIALS = (3000, *[1000] * 8)


def is_auto(settings: Settings, name: str) -> bool:
    return options.is_word(settings.get(name, "auto"), "auto")


def chosen(settings: Settings, name: str, choices: Iterable[str]) -> str | None:
    """None for "auto"."""
    value = options.choice(name, settings.get(name, "auto"), ["auto", *choices])
    return None if value == "auto" else value


def kernel(settings: Settings) -> Kernel | None:
    if is_auto(settings, "kernel"):
        return None
    named = options.kernel(settings["kernel"], also=["auto"])
    if options.backend(settings["backend"]).device and not isinstance(named, Fused):
        raise InputError(f"kernel={named.name!r} does not run on PyTorch. Use backend='cpu'.")
    if isinstance(named, Monomials):
        for name in ("sigma", "prototypes", "selection"):
            if not is_auto(settings, name):
                raise InputError(
                    f"kernel={named.name!r} has no widths and no prototypes, so it takes no {name}."
                )
        if TRENDS.get(asked := chosen(settings, "trend", TRENDS) or "", 0) > 0:
            raise InputError(
                f"kernel={named.name!r} holds trend='linear' already."
                if asked == "linear"
                else f"kernel={named.name!r} takes no trend={asked!r}. Use Polynomial(2)."
            )
    return named


def trend(settings: Settings) -> str:
    """A kernel that grows gets the least that makes it positive definite."""
    named = kernel(settings)
    least = list(TRENDS)[1 + max(0, trend_degree(named))]
    return chosen(settings, "trend", TRENDS) or least


def has_sloped_trend(settings: Settings) -> bool:
    return TRENDS[trend(settings)] > 0


def _obstacle_to_projection(settings: Settings, loss: Loss) -> str | None:
    """What keeps a kernel that grows from taking the kernel penalty."""
    asked = settings["prototypes"]
    if loss.solver != "ridge":
        return "loss='squared'"
    if not (is_auto(settings, "prototypes") or options.is_word(asked, "all")):
        return "every row as a prototype"
    return None if is_auto(settings, "selection") else "every row as a prototype"


def _require_projection(settings: Settings, kernel: Kernel) -> None:
    degree = trend_degree(kernel)
    if TRENDS[trend(settings)] < degree:
        raise InputError(
            f"{name(kernel)} is positive definite only with trend={list(TRENDS)[1 + degree]!r} or "
            "more. Leave trend at 'auto', or use penalty='l2'."
        )
    if degree > 0 and options.is_word(settings["scale"], "rank"):
        raise InputError(
            f"{name(kernel)} needs a trend in the columns that it sees, and scale='rank' bends "
            "them. Use scale='standard', or penalty='l2'."
        )


def loss_of(settings: Settings) -> Loss:
    """ "auto" is the squared one, until a trial favours another."""
    task = "regression" if "target_transform" in settings else "classification"
    if isinstance(settings["loss"], Tweedie) and task == "regression":
        return DevianceLoss.of(float(settings["loss"].power))
    names = [name for name, loss in LOSSES.items() if task in loss.tasks]
    return LOSSES[chosen(settings, "loss", names) or "squared"]


def method(settings: Settings, kernel: Kernel | None) -> Method:
    loss, asked, criterion = loss_of(settings), settings["penalty"], "validation"
    if isinstance(asked, L0):
        criterion, asked = asked.criterion, "l0"
    penalty = options.choice("penalty", asked, ["auto", "kernel", "l2", "l1", "l0"])
    if loss.solver == "perceptron" and penalty != "auto":
        raise InputError("loss='perceptron' is driven by its mistakes, and takes no penalty.")
    if penalty == "l0" and loss.solver != "ridge":
        raise InputError(f"penalty='l0' needs loss='squared'. With loss={loss.name!r}, use 'l1'.")

    definite = kernel is None or kernel.positive_definite
    if kernel is not None and trend_degree(kernel) >= 0 and penalty in ("auto", "kernel"):
        if (obstacle := _obstacle_to_projection(settings, loss)) and penalty == "kernel":
            raise InputError(f"{name(kernel)} takes penalty='kernel' only with {obstacle}.")
        if definite := not obstacle:
            _require_projection(settings, kernel)
    if penalty == "kernel" and not definite:
        hint = ", or Radial(..., positive_definite=True) if yours is" * isinstance(kernel, Radial)
        raise InputError(
            f"penalty='kernel' needs a positive definite kernel. Use penalty='l2'{hint}."
        )
    if penalty in ("auto", "kernel"):  # for the linear kernel, the two are one
        penalty = "kernel" if definite and not isinstance(kernel, Monomials) else "l2"
    found = Method(loss, penalty, criterion)
    if not found.has_alpha and not is_auto(settings, "alpha"):
        culprit = f"L0(criterion={criterion!r})" if penalty == "l0" else f"loss={loss.name!r}"
        raise InputError(f"{culprit} has no use for alpha. Leave it out.")
    return found


def precision(settings: Settings, kernel: Kernel | None) -> str | None:
    asked = chosen(settings, "precision", ["single", "double"])
    if kernel is None or isinstance(kernel, Decaying):
        return asked
    if asked == "single":
        raise InputError(
            f"precision='single' needs a built-in smooth kernel that decays exponentially, not "
            f"{name(kernel)}."
        )
    return "double"


def selection(settings: Settings, kernel: Kernel | None, choices: Iterable[str]) -> str | None:
    asked, prototypes = chosen(settings, "selection", choices), settings["prototypes"]
    if asked and (options.is_word(prototypes, "all") or options.is_rows(prototypes)):
        raise InputError(f"selection={asked!r} chooses a count of prototypes, and yours are given.")
    if asked == "pivoted" and kernel is not None and not kernel.positive_definite:
        raise InputError("selection='pivoted' needs a positive definite kernel.")
    return asked


def wants_every_row(settings: Settings) -> bool:
    """Whether a table of any size keeps its rows as prototypes, if need be in cells."""
    return (
        is_auto(settings, "prototypes")
        and is_auto(settings, "selection")
        and method(settings, kernel(settings)).has_dual
        and not has_sloped_trend(settings)
        and trend_degree(kernel(settings)) < 0
    )


def has_own_folds(settings: Settings) -> bool:
    return isinstance(settings["cv"], str) or options.is_count(settings["cv"])


def can_stream(settings: Settings) -> bool:
    """Whether the fit could do with only a sample of its rows in memory."""
    named = kernel(settings)
    own = method(settings, named)
    is_one_solve = (
        options.is_word(settings["prototypes"], "all")
        or (trend_degree(named) >= 0 and own.penalty == "kernel")
        or 0 in (options.candidates("alpha", settings["alpha"]) or ())
    )
    has_a_route = wants_every_row(settings) or own.takes_passes
    return has_a_route and has_own_folds(settings) and not is_one_solve


def fixes_the_features(settings: Settings) -> bool:
    """Whether σ is given, or there is none."""
    return not is_auto(settings, "sigma") or isinstance(kernel(settings), Monomials)


def counts_weights(settings: Settings) -> bool:
    """With σ and λ given, a whole weight is the same as a repeat, in calibration too."""
    is_given = fixes_the_features(settings) and not is_auto(settings, "alpha")
    return is_given and has_own_folds(settings)


def name(kernel: Kernel) -> str:
    return "a Radial" if isinstance(kernel, Radial) else f"kernel={kernel.name!r}"


def widths(settings: Settings, kernel: Kernel | None, n_rows: int) -> str:
    asked = chosen(settings, "widths", ["shared", "per_column", "full"])
    obstacle = None
    if kernel is not None and not isinstance(kernel, Fused):
        obstacle = f"needs the gradient of a built-in kernel, and {name(kernel)} has none"
    elif options.is_word(settings["cv"], "loo"):
        obstacle = "learns from every row, so cv='loo' would flatter it. Use folds"
    if obstacle and asked not in (None, "shared"):
        raise InputError(f"widths={asked!r} {obstacle}.")
    learnable = n_rows >= FEWEST_ROWS_TO_LEARN_WIDTHS and is_auto(settings, "sigma")
    return asked or ("auto" if learnable and not obstacle else "shared")


def degrees(kernel: Monomials, n_columns: int) -> list[Monomials]:
    if kernel != Polynomial():
        return [kernel]
    higher = (
        Polynomial(degree)
        for degree, most in enumerate(MOST_TRIED_MONOMIALS, start=2)
        if Polynomial(degree).size(n_columns) <= most
    )
    return [Polynomial(1), *higher]
