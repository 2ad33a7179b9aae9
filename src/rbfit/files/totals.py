"""Rows that hold the totals of other rows, at any level and in any language.

Total rows share a word or an empty cell. Each such set of rows with large numbers is tested for
holding the sums of the rows above it, below it, or with the same other labels.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.special import bdtrc

from rbfit.arrays import Array
from rbfit.errors import warn
from rbfit.files.source import Piece
from rbfit.tables.readings import Reading
from rbfit.tables.spelling.numbers import are_plain, common_unit, plain
from rbfit.tables.spelling.parsing import parse
from rbfit.tables.table import Table
from rbfit.tables.text import listed

WORD = r"((sub-?)?totals?|sum|average|mean)"
STATISTIC = r"all|median|max(imum)?|min(imum)?|sd|st\w*\.? ?dev\w*|count"
LABEL = rf"(?i)^(\W*{WORD}\b.{{0,30}}|.{{0,60}}\b{WORD}\W*|{STATISTIC})$"
PLAIN_LABEL = r"(?i)^(grand )?(totals?|sum):?$"
AMOUNT = r"^\D*\d[\d.,' ]*\D*$"
SEARCHED_ROWS = 5000  # a longer text is searched in full, in memory, only if these have totals
ENDS, PEEKED_CELLS = 8, 50  # the columns searched at each side, and cells read to type each
ROUNDING = 5e-3  # the relative error allowed in a total, since its rows may be rounded
LEAST_SHARE, LEAST_SIZE = 0.1, 1.5  # least ratios of totals to the other rows, in sum and in mean
# The significance level, the least chance of one accidental match, and the chance of a LABEL.
CHANCE, OF_A_MATCH, OF_A_LABEL = 1e-7, 0.01, 5e-5
# Among few columns, a sum of many rows that is far larger than any row is seldom chance. The factor
# is above 2, since each term of 1, 2, 4, 8 is twice the last and near the sum of all before it.
MANY_ROWS, FAR_LARGER, FEW_COLUMNS, OF_A_FAR_SUM = 5, 2.1, 4, 2e-6


def without_totals(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """One piece or more, less their rows of totals. The last is yielded once all have been read,
    so a short file's errors and warnings come before any of its rows."""
    head = next(pieces)
    while len(head.cells) <= SEARCHED_ROWS and (piece := next(pieces, None)):
        head = Piece.join([head, piece])
    if len(head.cells) <= SEARCHED_ROWS or _total_rows(head.cells[:SEARCHED_ROWS]).any():
        last = Piece.join([head, *pieces])
        is_total = _total_rows(last.cells)
    else:
        last = head
        for piece in pieces:
            yield last
            last = piece
        is_total = np.zeros(len(last.cells), bool)
    # A last row that alone is labelled as a total is one, though the rows it sums may be absent.
    is_labelled = _labelled(last.cells, PLAIN_LABEL) & ~is_total
    is_total[-1] |= len(head.cells) > 1 and is_labelled[-1] and is_labelled.sum() == 1
    if places := last.places[is_total].tolist():
        warn(f"{len(places):,} row(s) of totals are not used: {last.unit} {listed(places)}.")
        last = last.take(np.flatnonzero(~is_total))
    if len(last.cells):
        yield last


def _total_rows(cells: pl.DataFrame) -> Array:
    """(n,) True for the rows that hold totals of other rows."""
    is_total, numbers, texts = np.zeros(len(cells), bool), [], []
    for column in (cells[:, j] for j in range(cells.width) if min(j, cells.width - 1 - j) < ENDS):
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.cast(pl.String).fill_null("")
        if (values := _as_numbers(column)) is not None:
            numbers.append(values)
        elif column.dtype == pl.String:
            texts.append(column)
    if not numbers or len(cells) < 3:
        return is_total
    values = np.array(numbers).T
    labels = [_codes(column) for column in texts]
    # Gaps come first and win a tie, so that a row of means or maxima goes with its totals.
    marks = [*np.isnan(values).T, *((column == "").to_numpy() for column in texts)]
    marks += [mark for pair in zip(texts, labels, strict=True) for mark in _marks(*pair)]
    is_labelled = _labelled(cells, LABEL)
    while True:  # once subtotals are removed, the next level of totals adds up
        rows = np.flatnonzero(~is_total)
        table = _Rows(values[rows], [codes[rows] for codes in labels], is_labelled[rows])
        sets = table.like_rows([mark[rows] for mark in marks if mark.any()])
        best = max(sets, key=table.share)
        if not table.share(best):
            return is_total
        is_total[rows[best]] = True


def _labelled(cells: pl.DataFrame, label: str) -> Array:
    texts = [column for column in cells if column.dtype == pl.String][: 2 * ENDS]
    marks = [column.str.contains(label).fill_null(False).to_numpy() for column in texts]
    return np.any([np.zeros(len(cells), bool), *marks], axis=0)


def _as_numbers(column: pl.Series) -> Array | None:
    """The column as floats if it holds mostly numbers, or else None."""
    if column.dtype == pl.String and are_plain(column, "point"):
        column = plain(column, "point")
    elif column.dtype == pl.String and column[:PEEKED_CELLS].str.contains(AMOUNT).mean():
        mark = "comma" if column.str.contains(r",(\d\d?|\d{4,})\b").any() else "point"
        parsed = parse(Reading("number", mark, common_unit(column[:PEEKED_CELLS])), column)
        column = column if parsed.stray.mean() > 0.5 else pl.Series(parsed.values)
    if not column.dtype.is_numeric():
        return None
    return column.cast(pl.Float64).to_numpy().clip(-1e300, 1e300)


def _codes(column: pl.Series) -> Array:
    return column.rank("dense").to_numpy().astype(np.intp) - 1


def _marks(column: pl.Series, codes: Array) -> list[Array]:
    """Ways to group the rows by label: by first word, by last word, and by occurring only once."""
    shapes = column.unique().sort().str.to_lowercase().str.replace_all(r"\d+", "0")
    first, last = (_codes(shapes.str.replace(rest, "")) for rest in (r"(?s) .*", r"(?s).* "))
    marks = [first] if (first == last).all() else [first, last]
    return [mark[codes] for mark in (*marks, np.bincount(codes) == 1)]


class _Rows:
    def __init__(self, values: Array, labels: list[Array], is_labelled: Array) -> None:
        self.values, self.is_labelled = np.nan_to_num(values), is_labelled
        recurring = [column for column in values.T if 2 * len(np.unique(column)) <= len(column)]
        self.keys = labels + [np.unique(column, return_inverse=True)[1] for column in recurring]

    def like_rows(self, marks: list[Array]) -> Iterator[Array]:
        """Masks of the sets that may be totals."""
        sizes, rows = np.abs(self.values), np.arange(len(self.values))
        for codes in marks:
            counts, sums = np.bincount(codes)[:, None], _sums(codes, sizes)
            rest = sizes.sum(axis=0) - sums
            is_large = sums * (len(rows) - counts) > LEAST_SIZE * rest * counts
            for code in np.flatnonzero((is_large & (sums > LEAST_SHARE * rest)).any(axis=1)):
                yield codes == code
        yield from (self.is_labelled, rows == 0, rows == rows[-1])
        yield from (_running_totals(self.values[::step, -1])[::step] for step in (1, -1))

    def share(self, is_set: Array) -> float:
        """The share of the masked rows that are totals of others, or 0 if chance explains them."""
        if not 0 < 2 * is_set.sum() <= len(is_set):
            return 0
        keys = [key for key in self.keys if np.isin(key[is_set], key[~is_set]).any()]
        if len(keys) > 1:
            keys.append(Table(np.array(keys, float).T).distinct()[1])
        keys = [key for key in keys if np.bincount(key[is_set]).max() == 1]
        runs = np.cumsum(is_set)
        return max(self._share(is_set, group) for group in (runs - is_set, runs, *keys))

    def _share(self, is_set: Array, group: Array) -> float:
        """As `share`, comparing each masked row with the unmasked rows of its `group`."""
        others, counts = self.values * ~is_set[:, None], np.bincount(group, ~is_set)
        if not (is_tested := is_set & (counts[group] > 1)).any():
            return 0
        totals, tested, sums = self.values[is_tested], group[is_tested], _sums(group, others)
        slack, n_terms = ROUNDING * np.abs(totals), _sums(group, others != 0)[tested]
        fits = (np.abs(totals - sums[tested]) < slack) & (n_terms > 1)
        if (is_labelled := self.is_labelled[is_set].mean() > 0.5) and not fits.any():
            # The rows may hold means. Most columns must match, to a tenth of their group's spread.
            means = sums / np.maximum(counts, 1)[:, None]
            spreads = _sums(group, np.abs(others - means[group]) * ~is_set[:, None])
            slack = np.minimum(slack, spreads[tested] / counts[tested, None] / 10)
            fits = np.abs(totals - means[tested]) < slack
            fits &= 2 * fits.sum() > np.count_nonzero(totals)
        fitting = np.flatnonzero(2 * fits.sum(axis=0) >= len(fits))
        most_fit = 2 * len(fitting) > totals.any(axis=0).sum()
        p_value = OF_A_LABEL if is_labelled else 1
        for j in fitting:
            if np.median(n_terms[:, j]) < 3 and not (is_labelled or most_fit):
                continue  # as with doses of 1, 2 and 3
            total = totals[:, j]
            p_value *= _p_value(total, fits[:, j], slack[:, j], self.values[:, j])
            is_far = np.abs(total) > FAR_LARGER * np.abs(others[:, j]).max()
            is_sure = fits[:, j] & is_far & (n_terms[:, j] >= MANY_ROWS)
            if is_sure.any() and (most_fit or len(fits[0]) <= FEW_COLUMNS):
                p_value *= OF_A_FAR_SUM
        return fits[:, fitting].any(axis=1).mean() if p_value < CHANCE else 0


def _p_value(totals: Array, fits: Array, slack: Array, column: Array) -> float:
    """The p-value of so many matching totals. Common or coarse values match easily, and equal
    totals count once, since a designed experiment repeats its values."""
    column, distinct = np.sort(column), np.unique(column)
    low, high = column.searchsorted([totals - slack, totals + slack])
    coarseness = np.diff(distinct).min(initial=np.inf) / np.abs(totals[fits]).mean()
    p_match = np.clip(max(np.mean(high - low - 1) / len(column), 2 * coarseness), OF_A_MATCH, 1)
    count = len(np.unique(totals[fits]))
    return float(bdtrc(count - 1, count + np.sum(~fits), p_match))


def _sums(codes: Array, values: Array) -> Array:
    return np.array([np.bincount(codes, column) for column in values.T]).T


def _running_totals(values: Array) -> Array:
    """A mask of the values that sum all since the previous total, unless that stops early."""
    is_sum, total, count = np.zeros(len(values), bool), 0.0, 0
    for row, value in enumerate(values.tolist()):
        is_sum[row] = count > 1 and abs(value - total) < ROUNDING * abs(value)
        total, count = (0.0, 0) if is_sum[row] else (total + value, count + 1)
    return is_sum & (count < 2)
