"""The recipes that a fit tries."""

from dataclasses import replace

from rbfit.errors import InputError
from rbfit.kernels import KERNELS, Decaying, Kernel, Monomials, Polynomial
from rbfit.tables.scaling import SCALINGS, softened, standard
from rbfit.tuning import options
from rbfit.tuning.planner import choices
from rbfit.tuning.recipes import Recipe

FEWEST_ROWS_TO_LEARN_WIDTHS = 20
# With fewer rows, bends, a full metric and a leave-one-out criterion all fit the noise.
MANY_ROWS = 1500
MOST_COLUMNS_TO_MIX = 200
ROUNDS_ON_CELLS = 3  # for local models
# The most monomials that each degree from 2 may have, to be tried unasked.
MOST_TRIED_MONOMIALS = (3000, *[1000] * 8)


def widths(settings: choices.Settings, kernel: Kernel | None, n_rows: int) -> str:
    asked = choices.chosen(settings, "widths", ["shared", "per_column", "full"])
    obstacle = None
    if kernel is not None and not isinstance(kernel, Decaying):
        obstacle = f"needs the gradient of a built-in kernel, and {choices.name(kernel)} has none"
    elif options.is_word(settings["cv"], "loo"):
        obstacle = "learns from every row, so cv='loo' would flatter it. Use folds"
    if obstacle and asked not in (None, "shared"):
        raise InputError(f"widths={asked!r} {obstacle}.")
    learnable = n_rows >= FEWEST_ROWS_TO_LEARN_WIDTHS and choices.is_auto(settings, "sigma")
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


def recipes(
    kernel: Kernel | None,
    blends: bool,
    widths: str,
    scale: str | None,
    shape: tuple[int, int],
    classifies: bool,
    local: bool,
) -> tuple[Recipe, ...]:
    """`shape` counts the distinct rows and the encoded columns."""
    n_rows, n_columns = shape
    many = n_rows >= MANY_ROWS
    criterion = ("log_loss" if classifies else "squared_error") if many else "likelihood"
    mixes = widths == "full" or (
        widths == "auto" and kernel is None and many and n_columns <= MOST_COLUMNS_TO_MIX
    )
    mixing = (0.5 if many else 0.25) * mixes
    if kernel is not None:
        found = [Recipe(kernel, standard, 0.5, 0.0, mixing, (criterion, criterion))]
    else:
        smooth = Recipe(
            KERNELS["matern32"],
            softened(0.5),
            width_freedom=0.5 if many else 0.25,
            bend_freedom=0.3 * many,
            mixing_freedom=mixing,
            criteria=(criterion, criterion),
        )
        # Its L1 distance makes it a product over the columns, and its broad part all but a sum.
        rough = Recipe(
            KERNELS["laplace"],
            softened(0.7),
            width_freedom=0.5,
            bend_freedom=0.5 * many,
            criteria=("likelihood", criterion),
            two_scales=True,
        )
        found = [smooth, rough] if blends else [smooth]
    if local:  # each round's metric cuts cells that show a finer structure to the next
        later = [criterion if classifies else r.criteria[0] for r in found]
        found = [
            replace(r, criteria=(r.criteria[0], *[then] * ROUNDS_ON_CELLS))
            for r, then in zip(found, later, strict=True)
        ]
    if scale is not None:
        found = [replace(r, scaling=SCALINGS[scale], bend_freedom=0.0) for r in found]
    if widths == "shared":
        found = [Recipe(r.kernel, r.scaling) for r in found]
    return tuple(found)
