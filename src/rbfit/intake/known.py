"""The columns of which the user knows something, found in the table."""

from dataclasses import dataclass

from rbfit.config import Config
from rbfit.errors import InputError, advice, warn
from rbfit.intake import angles
from rbfit.intake.angles import Fields
from rbfit.tables.codings import MAX_LEVELS, Number
from rbfit.tables.encoder import Encoder
from rbfit.tables.offsets import NEGATED_OFFSET, OffsetColumn
from rbfit.tables.table import Table


@dataclass(frozen=True)
class Known:
    signs: dict[int, int]  # of the monotone columns
    offsets: tuple[OffsetColumn, ...]
    angles: Fields

    @property
    def columns(self) -> set[int]:
        return {*self.signs, *self.angles, *(own.column for own in self.offsets)}


def known_columns(
    config: Config, table: Table, n_classes: int, held: Encoder | None = None
) -> Known:
    """With a `held` encoder, the places and cycles are those that it has."""
    taken: dict[int, str] = {}

    def number(parameter: str, given: str | int) -> int:
        if table.projected and table.names is None:
            raise InputError(f"A wide sparse X is projected, so {parameter} cannot name a column.")
        name = table.name(column := table.place(parameter, given))
        if n_classes > 2 and parameter not in ("periods", "coordinates"):
            raise InputError(f"{parameter} is for two classes, and there are {n_classes}.")
        if parameter == "monotonic_cst" and column in table.orders:
            if len(table.levels[column]) >= MAX_LEVELS:
                raise InputError(
                    f"monotonic_cst takes an order of fewer than {MAX_LEVELS} levels, and {name!r} "
                    f"has {len(table.levels[column]):,}. Give their positions as numbers."
                )
        elif column in table.levels or column in table.dates:
            holds = "dates" if column in table.dates else "categories"
            if parameter == "monotonic_cst" and column in table.levels:
                holds += ", which have no order" + advice("", ". An ordered categorical has one")
            raise InputError(f"{parameter} needs numbers, and {name!r} holds {holds}.")
        if column in taken:
            raise InputError(f"Column {name!r} is named by {taken[column]} and by {parameter}.")
        taken[column] = parameter
        return column

    if config.n_signs not in (None, table.n_columns):
        raise InputError(
            f"monotonic_cst has {config.n_signs} values, and X has {table.n_columns} columns."
        )
    for given in config.signs:  # a name with the sign 0 must exist too
        table.place("monotonic_cst", given)
    signs = {number("monotonic_cst", own): sign for own, sign in config.signs.items() if sign}
    offsets = [OffsetColumn(number(role, own), role) for role, own in config.offsets.items()]
    if config.first_is_positive:
        signs = {column: -sign for column, sign in signs.items()}
        offsets = [OffsetColumn(own.column, NEGATED_OFFSET) for own in offsets]
    if held:
        numbers = (
            (j, coding) for j, coding in enumerate(held.codings) if isinstance(coding, Number)
        )
        fields = {j: vars(coding) for j, coding in numbers if coding.axis or coding.turn}
        return Known(signs, tuple(offsets), fields)
    found: Fields = {}
    for own, period in config.periods.items():
        found |= angles.cycle(table, number("periods", own), period)
    if config.coordinates:
        found |= angles.place(table, *(number("coordinates", own) for own in config.coordinates))
    elif config.coordinates is None and not (config.sigmas or config.scale):
        for pair in angles.named_places(table, {*taken}):
            found |= (place := angles.place(table, *pair))
            if place[pair[0]]["periods"]:
                names = " and ".join(repr(table.name(column)) for column in pair)
                how = advice("--coordinates none", "coordinates=None")
                warn(f"Columns {names} are one place on the sphere. For plain numbers, use {how}.")
    return Known(signs, tuple(offsets), found)
