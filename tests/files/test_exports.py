"""Spreadsheets and exports as people hand them over. In most, y is 3a + b."""

import bz2
import json
import lzma
import warnings
import zipfile
from datetime import datetime
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from linear_files import LINEAR, fit, lines, predicted
from numpy.testing import assert_allclose

import rbfit
from rbfit import InputError, RBFRegressor


def refusal(run, content, target="y", flags=""):
    if content is not None:
        Path("data").write_text("\n".join(content) + "\n", "utf-8")
    return run(f"fit data --target {target} {LINEAR} {flags}", code=2).err


def sheet(path, rows, formats=None, merges=()):
    """`formats` are by column, and a merge is a first and a last cell."""
    with xlsxwriter.Workbook(path) as book:
        page = book.add_worksheet()
        styles = {j: book.add_format({"num_format": text}) for j, text in (formats or {}).items()}
        for first, last in merges:
            page.merge_range(*first, *last, "")
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                if cell is not None:
                    page.write(i, j, cell, styles.get(j) if i else None)


def line(rows):
    return RBFRegressor(kernel="linear", alpha=1e-8, order_by=None).fit(rows, "y")


class TestTypedValues:
    def test_a_numeric_cell_has_no_decimal_mark(self, run):
        fit(run, ["w;y", *(f"{k},5;{10 * k + 5}" for k in range(30))])
        sheet("new", [["w"], [1.125], [2], [2.375]])
        with warnings.catch_warnings(action="error", category=DeprecationWarning):
            assert_allclose(predicted(run), [11.25, 20, 23.75])
        sheet("new", [["w"], [1.125], ["2,5"], ["n/a"]])
        assert_allclose(predicted(run)[:2], [11.25, 25])

    def test_durations_of_whole_days_in_a_clocks_format(self, run):
        sheet("data", [["took", "y"], *([k / 8, 3 * k] for k in range(40))], {0: "[h]:mm"})
        assert fit(run, None)["read_as"] == {"took": "number in days"}
        sheet("new", [["took"], [0.5], [1], [1.25], [2], [45], [100.5]], {0: "h:mm"})
        assert_allclose(predicted(run), [12, 24, 30, 48, 1080, 2412])
        assert "1 day, 6:00:00" in run("predict m new --keep took").out

    def test_dates_stay_dates_under_another_order(self, run):
        fit(run, ["day,y", *(f"{d}/01/2024,{d}" for d in range(1, 32))], "--order-by none")
        sheet("new", [["day"], [datetime(2024, 1, 2)], [datetime(2024, 1, 9)]], {0: "mm/dd/yyyy"})
        assert_allclose(predicted(run), [2, 9], atol=1e-3)

    def test_a_merged_label_is_in_each_of_its_rows(self, run, rng):
        rows = [["region", "a", "y"]]
        for region, level in [("North", 10), ("South", 70), ("West", 100)]:
            rows += [[None if k else region, k, level + k] for k in range(12)]
        sheet("data", rows, merges=[((k, 0), (k + 11, 0)) for k in (1, 13, 25)])
        fit(run, None)
        Path("new").write_text("region,a\nNorth,5\nSouth,5\nWest,5\n")
        assert_allclose(predicted(run), [15, 75, 105], atol=1e-4)

    def test_a_header_of_merged_cells(self, run, rows):
        header = [["Size", None, "y"], ["a", "b", None]]
        merges = [((0, 0), (0, 1)), ((0, 2), (1, 2))]
        sheet("data", header + rows.to_numpy().tolist(), merges=merges)
        assert list(fit(run, None)["read_as"]) == ["Size a", "Size b"]
        Path("new").write_text("Size b,Size a\n5,1\n")
        assert_allclose(predicted(run), [8], atol=0.01)

    @pytest.mark.parametrize("frequency", ["M", "Q-MAR", "W", "D"])
    @pytest.mark.parametrize("form", ["parquet", "feather"])
    def test_periods_are_their_first_days(self, run, frequency, form):
        periods = pd.period_range("2015-01", periods=40, freq=frequency)
        rows = pd.DataFrame({"when": periods, "y": np.arange(40.0)})
        getattr(rows, f"to_{form}")("data")
        assert fit(run, None, "--order-by none")["read_as"] == {"when": "date"}
        of_days = line(rows.assign(when=periods.start_time))
        for model in (rbfit.load("m"), line(rows), of_days):
            assert_allclose(model.predict(rows.iloc[[10, 30]]), [10, 30], atol=0.1)
            assert_allclose(model.predict({"when": periods[10]}), [10], atol=0.1)
        line(rows).save("m")
        assert_allclose(predicted(run, "data"), rows["y"], atol=0.1)

    def test_numbers_that_pandas_calls_categories(self, run, rng):
        store = np.arange(80) % 8
        frame = pd.DataFrame({"store": pd.Categorical(101 + store), "y": rng.normal(size=8)[store]})
        frame.to_parquet("data")
        assert fit(run, None)["read_as"] == {"store": "category"}
        assert_allclose(predicted(run, "data"), frame["y"], atol=1e-5)

    @pytest.mark.parametrize("library", ["pandas", "polars"])
    def test_an_order_of_levels_in_parquet(self, run, library):
        order, place = ["low", "medium", "high", "severe"], np.resize([0, 1, 3], 60)
        grades, y = np.array(order)[place], 10.0 * place
        if library == "pandas":
            pd.DataFrame({"g": pd.Categorical(grades, order, True), "y": y}).to_parquet("data")
        else:
            pl.DataFrame({"g": pl.Series(grades, dtype=pl.Enum(order)), "y": y}).write_parquet(
                "data"
            )
        fit(run, None, "--increasing g")
        Path("new").write_text("g\nhigh\n")
        assert 10 < predicted(run)[0] < 30

    def test_a_year_of_two_digits_is_not_in_the_first_century(self, run):
        days = pd.date_range("2021", "2023-12-31", freq="10D")
        content = ["day,y", *(f"{day:%d/%m/%Y},{k}" for k, day in enumerate(days))]
        fit(run, content, "--date day:%d/%m/%Y --order-by none")
        Path("new").write_text("day\n15/03/2023\n15/03/23\n")
        assert_allclose(predicted(run), 80.3, atol=0.01)


class TestMostlyNumbers:
    @pytest.mark.parametrize(
        ("spelled", "new", "value"),
        [
            (lambda a: f"{a:.2f}M" if a > 3 else f"{1000 * a:.0f}K", "0.009B", 9),
            (lambda a: f"{a:.2f}mn" if a > 3 else f"{1000 * a:.0f}k", "800k", 0.8),
            ("'{:.2f}".format, "'-4.20", -4.2),
            ('="{:.2f}"'.format, '="2.00"', 2),
            ("USD {:.2f}".format, "USD 7.50", 7.5),
            ("{:.2f} out of 10 stars".format, "7.50 out of 10 stars", 7.5),
            ("Price: {:.2f} per night".format, "Price: 2.00 per night", 2),
            ("[{:.2f}]".format, "4", 4),
            ("+{:.2f}".format, "–4.20", -4.2),
            (lambda a: f"~{a:.2f}" if a > 6 else a, "≈ 8", 8),
        ],
    )
    def test_what_stands_around_them(self, run, rows, spelled, new, value):
        fit(run, ["a,b,y", *(f"{spelled(a)},{b},{y}" for a, b, y in rows.to_numpy())])
        Path("new").write_text(f"a,b\n{new},5\n", "utf-8")
        assert_allclose(predicted(run), [3 * value + 5], atol=0.02)

    def test_a_limit_is_low_and_is_said(self, run, rows):
        cells = rows["a"].astype(str).mask(rows["a"] < 3, "<3")
        rows = rows.assign(a=cells, y=3 * rows["a"].mask(rows["a"] < 3, 1.5) + rows["b"])
        assert "a limit such as '<3'" in fit(run, lines(rows))["err"]
        Path("new").write_text("a,b\n<3,5\n>9,5\n")
        assert_allclose(predicted(run), [9.5, 32], atol=0.01)

    def test_a_target_with_limits_is_a_number(self, run, rows):
        rows["y"] = rows["y"].astype(str).mask(rows["y"] > 33, ">33")
        assert fit(run, lines(rows))["task"] == "regression"

    @pytest.mark.parametrize("column", ["a", "y"])
    @pytest.mark.parametrize("odd", ["about {}", "{} lb", "{} (retested)", "{}²", "{} ± 0.3"])
    def test_other_words_stop_the_fit(self, run, rows, column, odd):
        rows[column] = [odd.format(x) if k % 3 == 0 else x for k, x in enumerate(rows[column])]
        message = refusal(run, lines(rows))
        assert f"{column!r} holds mostly numbers, but cells such as {rows[column][0]!r}" in message
        assert f"--numeric {column!r}" in message
        assert fit(run, None, f"--numeric {column}")["task"] == "regression"
        if column == "a":
            with pytest.raises(InputError, match="'a' holds mostly numbers"):
                line(rows)

    @pytest.mark.parametrize("form", ["EUR {}", "Rs {}", "CHF {}.-", "From {} EUR"])
    def test_whole_amounts_after_a_currency(self, run, rows, form):
        fit(run, lines(rows.assign(a=[form.format(round(100 * a)) for a in rows["a"]])))
        Path("new").write_text(f"a,b\n{form.format(750)},5\n")
        assert_allclose(predicted(run), [27.5], atol=0.02)

    def test_a_unit_in_the_singular(self, run):
        fit(run, ["age,y", *(f"{k} year{'s' * (k != 1)},{2 * k}" for k in range(30))])
        assert_allclose(predicted(run, "data"), 2 * np.arange(30), atol=1e-4)

    def test_a_target_of_amounts_is_never_classes(self, run, rows):
        rows["y"] = [f"Price {round(100 * y)}" for y in rows["y"]]
        assert "'y' holds mostly numbers" in refusal(run, lines(rows))

    def test_thousands_that_training_never_had_are_not_cut_off(self, run, rows):
        fit(run, lines(rows))
        Path("new").write_text("a,b\n" + "".join(f"{k}.5k,5\n" for k in range(30)))
        assert "'0.5k'" in run("predict m new", code=2).err

    @pytest.mark.parametrize("form", ["{0}h {1}m", "{0} ({1}%)", "{0}'{1}\"", "{0}/{1}"])
    def test_two_numbers_in_a_cell_stop_the_fit(self, run, rows, form):
        rows["c"] = [form.format(k % 7 + 4, k % 11) for k in range(60)]
        assert "'c' holds mostly numbers" in refusal(run, lines(rows))
        assert fit(run, None, "--categorical c")["rows"] == 60

    @pytest.mark.parametrize(
        "spelled",
        [
            "SKU {}".format,
            "v1.{}".format,
            "+49 30 {}77".format,
            lambda k: f"{k}{'BK'[k % 2]}",
            "10.0.{0}.{0}".format,
            "{} Elm St".format,
            lambda k: f"E{k}.{k % 7}" if k % 2 else f"J{k}.0",
            lambda k: f"C{536000 + k}" if k % 4 == 0 else str(536000 + k),
            lambda k: f"PC {17 * k}" if k % 4 == 0 else str(113 * k),
            lambda k: f"{k}a" if k % 4 == 0 else str(k),
        ],
    )
    def test_many_codes_stay_categories(self, run, rows, spelled):
        codes = [spelled(k % 25 + 1).replace("Elm", ["Elm", "Oak"][k % 25 % 2]) for k in range(60)]
        assert fit(run, lines(rows.assign(code=codes)))["read_as"]["code"] == "category"

    @pytest.mark.parametrize(
        "form",
        [
            "as of %Y-%m-%d",
            "Do., %d.%m.%Y",
            "%Y-%m-%d (%a)",
            "%d of %B %Y",
            "%Y-%m-%d/%Y-%m-28",
            "[%d/%b/%Y:00:00:00 +0000]",
            "%m.%Y",
            "%Y.%m",
            "%b %Y*",
        ],
    )
    def test_what_stands_around_dates(self, run, form):
        months = pd.date_range("2015", periods=40, freq="MS")
        fit(run, lines(pd.DataFrame({"month": months.strftime(form), "y": range(40)})))
        Path("new").write_text("month\n2016-01-01\n")
        assert_allclose(predicted(run), [12], atol=0.05)

    def test_weeks_by_their_numbers(self, run):
        weeks = pd.date_range("2019-01-07", periods=80, freq="7D")
        fit(run, lines(pd.DataFrame({"week": weeks.strftime("Week %V %G"), "y": range(80)})))
        Path("new").write_text("week\n2019-03-18\n")
        assert_allclose(predicted(run), [10], atol=0.05)

    def test_dates_in_an_unknown_form_ask_for_their_format(self, run):
        hours = pd.date_range("2019", periods=60, freq="7h")
        content = lines(pd.DataFrame({"at": hours.strftime("%Y~%m~%d~%H"), "y": range(60)}))
        assert "--date 'at:FORMAT'" in refusal(run, content)
        assert fit(run, None, "--date at:%Y~%m~%d~%H")["test"]["error"] < 0.01

    def test_a_date_among_numbers_is_a_gap_in_any_batch(self, rows):
        model = line(rows)
        with pytest.warns(rbfit.RBFitWarning, match="no number"):
            alone = model.predict({"a": datetime(2020, 1, 1), "b": 5})
        assert_allclose(alone, 3 * rows["a"].median() + 5, atol=0.5)

    @pytest.mark.parametrize(
        "spelled",
        ["shop {}".format, "{}A".format, lambda k: f"{k}-{k + 5}", lambda k: f"<={k % 2}K"],
    )
    def test_codes_and_ranges_stay_categories(self, run, rows, spelled):
        rows["code"] = [spelled(k % 12) + "B" * (k % 5 == 0) for k in range(len(rows))]
        assert fit(run, lines(rows))["read_as"]["code"] == "category"

    @pytest.mark.parametrize(("name", "ticks"), [("n", 1), ("n", 1000), ("created_at", 1)])
    def test_a_time_counted_from_1970(self, run, name, ticks):
        hours = np.arange(120)
        seconds = 1_682_899_200 + 3600 * hours + hours % 7 * (name != "n")
        rows = pd.DataFrame({name: ticks * seconds, "y": 50 + 20 * np.sin(hours * np.pi / 12)})
        assert fit(run, lines(rows[:96]))["read_as"][name].startswith("date (Unix time")
        rows[96:].to_csv("new", index=False)
        assert_allclose(predicted(run), rows["y"][96:], atol=0.1)
        assert_allclose(rbfit.load("m").predict(rows[96:]), rows["y"][96:], atol=0.1)

    def test_large_amounts_are_no_times(self, run, rows):
        rows["lifetime_value"] = (1e9 + 1e8 * rows.pop("a")).round().astype(int)
        assert fit(run, lines(rows))["read_as"]["lifetime_value"] == "number"

    @pytest.mark.parametrize("form", ["{0.year}年{0.month}月", "{0.year}년 {0.month}월"])
    def test_months_in_signs(self, run, form):
        months = pd.date_range("2015", periods=40, freq="MS")
        fit(run, ["month,y", *(f"{form.format(m)},{k}" for k, m in enumerate(months))])
        Path("new").write_text("month\n2016-01-01\n")
        assert_allclose(predicted(run), [12], atol=0.05)

    @pytest.mark.parametrize("flags", ["", "--date month"])
    @pytest.mark.parametrize(
        "names",
        [
            "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
            "tammi helmi maalis huhti touko kesä heinä elo syys loka marras joulu",
        ],
    )
    def test_months_in_another_language(self, run, names, flags):
        content = ["month,y", *(f"{names.split()[k % 12]} {2015 + k // 12},{k}" for k in range(48))]
        assert "month names are known only in English" in refusal(run, content, flags=flags)

    def test_dates_among_other_words_stop_the_fit(self, run, rows):
        rows["day"] = [f"week {k}" if k % 4 == 0 else f"2020-03-{k % 28 + 1:02}" for k in range(60)]
        assert "mostly dates, but cells such as 'week 0'" in refusal(run, lines(rows))

    def test_a_frame_of_dates_in_doubt_is_refused(self, rows):
        with pytest.raises(InputError, match="day and month cannot be told apart"):
            line(rows.assign(day=[f"{k % 12 + 1}/{k % 5 + 1}/2020" for k in range(60)]))


def with_totals(rows, label, above=False, size=10):
    parts = []
    for k in range(0, len(rows), size):
        part = rows[k : k + size].assign(region=f"r{k}")
        total = pd.DataFrame([{**part[list("aby")].sum().round(1), "region": label.format(k)}])
        parts += [total, part] if above else [part, total]
    return pd.concat(parts)


class TestOtherRows:
    @pytest.mark.parametrize(
        ("label", "above"), [("r{} Total", False), ("Summe", False), ("", False), ("r{}", True)]
    )
    def test_subtotals(self, run, rows, label, above):
        summary = fit(run, lines(with_totals(rows, label, above)), "--drop region")
        assert summary["rows"] == 60
        assert "6 row(s) of totals" in summary["err"]
        assert len(predicted(run, "data")) == 60

    def test_totals_of_totals_with_decimal_commas(self, run, rows):
        def total(part, label):
            return pd.DataFrame([{**part.sum(), "region": label}])

        halves = [[with_totals(h, "Subtotal"), total(h, "Total")] for h in (rows[:30], rows[30:])]
        table = pd.concat([*halves[0], *halves[1], total(rows, "Grand total")]).round(2)
        summary = fit(run, lines(table, sep=";", decimal=","), "--drop region")
        assert (summary["rows"], "9 row(s) of totals" in summary["err"]) == (60, True)

    def test_subtotals_in_a_long_file(self, run, rng, small_memory):
        rows = pd.DataFrame(rng.uniform(1, 10, (7000, 3)).round(2), columns=list("aby"))
        assert fit(run, lines(with_totals(rows, "Total", size=50)), "--drop region")["rows"] == 7000

    @pytest.mark.parametrize("order", ["block", "by year", "shuffled"])
    @pytest.mark.parametrize("label", ["World", "Insgesamt"])
    def test_a_level_that_is_the_total_of_the_others(self, run, rng, label, order):
        rows = pd.DataFrame(
            {"land": np.repeat(list("ABCDE"), 12), "year": np.tile(range(2000, 2012), 5)}
        )
        rows["y"] = rng.uniform(10, 90, 60).round(1)
        sums = rows.groupby("year", as_index=False)["y"].sum().round().assign(land=label)
        rows = pd.concat([rows, sums])
        by_year = rows.sort_values("year", kind="stable")
        rows = {"block": rows, "by year": by_year, "shuffled": rows.sample(72, random_state=0)}
        assert fit(run, lines(rows[order]))["rows"] == 60

    def test_totals_of_groups_of_any_size_and_one_that_is_stale(self, run, rows):
        content = ["region,a,b,y"]
        for k, group in enumerate(np.split(rows.to_numpy(), [1, 3, 20, 33, 50])):
            content += [f"r{k},{a},{b},{y}" for a, b, y in group]
            content.append(f"r{k} Ergebnis,,,{group[:, 2].sum() + 40 * (k == 3):.2f}")
        assert fit(run, content)["rows"] == 60

    def test_rows_of_statistics_at_the_foot(self, run, rows):
        foot = rows.agg(["sum", "mean", "max"]).round(2).assign(what=["Summe", "Mittel", "Max"])
        table = pd.concat([rows.assign(what="sale", shop=["x", "z"] * 30), foot])
        assert fit(run, lines(table))["rows"] == 60

    def test_means_of_groups_need_their_label(self, run, rows):
        parts = [rows[k : k + 10].assign(g=f"r{k}") for k in range(0, 60, 10)]
        means = [
            p[list("aby")].mean().to_frame().T.assign(g=f"{p['g'].max()} Average") for p in parts
        ]
        assert fit(run, lines(pd.concat(chain(*zip(parts, means, strict=True)))))["rows"] == 60

    @pytest.mark.parametrize("levels", [[1, 2, 3], [1, 2, 3, 6], [5, 10, 15]])
    def test_a_design_whose_levels_add_up_stays(self, run, rng, levels):
        names = np.resize(["All", "Average", "high", "Total loss"][-len(levels) :], 60)
        rows = pd.DataFrame({"arm": names, "dose": np.resize(levels, 60), "y": rng.normal(size=60)})
        assert fit(run, lines(rows))["rows"] == 60

    def test_sizes_that_double_stay(self, run):
        assert fit(run, ["n,y", *(f"{2**k},{3 * 2**k}" for k in range(11))])["rows"] == 11
        Path("new").write_text("n\n" + "".join(f"{2**k}\n" for k in range(10)))
        assert len(predicted(run)) == 10

    def test_years_among_months(self, run):
        content = ["month,y"]
        for year in range(2015, 2019):
            values = 100.0 + 12 * (year - 2015) + np.arange(12)
            content += [f"{year}-{k + 1:02},{y}" for k, y in enumerate(values)]
            content.append(f"{year},{values.sum()}")
        summary = fit(run, content)
        assert (summary["rows"], summary["read_as"]) == (48, {"month": "date (ymd)"})

    @pytest.mark.parametrize("seed", range(4))
    def test_rows_that_only_resemble_totals_stay(self, run, seed):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"a": rng.poisson(1, 40), "y": rng.poisson(2, 40)})
        assert fit(run, lines(rows), "--task regression")["rows"] == 40
        rows = rows.assign(claim=rng.choice(["Total loss", "Repair"], 40), y=rng.random(40) + 1)
        assert fit(run, lines(rows.drop(columns="a")))["rows"] == 40

    @pytest.mark.parametrize(
        "second",
        [
            ["depot,staff,budget"],
            ["Depots", "depot,staff"],
            ["depot,staff,budget,x"],
            ["id,2019,2020"],
        ],
    )
    def test_a_second_table(self, run, rows, second):
        width = second[-1].count(",") + 1
        more = [",".join([str(100 + k)] * width) for k in range(10)]
        summary = fit(run, [*lines(rows), "", *second, *more])
        assert (summary["rows"], "of a second table" in summary["err"]) == (60, True)
        assert_allclose(predicted(run), [8, 32], atol=0.01)

    def test_a_second_table_below_cells_of_several_lines(self, run, rows):
        first = lines(rows.assign(note="one\ntwo"))
        summary = fit(run, [*first, "", "depot,staff,budget,town", "1,5,607,Cork"], "--drop note")
        assert (summary["rows"], "of a second table" in summary["err"]) == (60, True)

    @pytest.mark.parametrize("heading", ["Page 2,,Printed", "Depot,Leeds"])
    def test_the_heading_of_a_section_ends_no_table(self, run, rows, heading):
        assert fit(run, [*lines(rows[:45]), "", heading, *lines(rows[45:])[1:]])["rows"] == 60

    @pytest.mark.parametrize("form", ["{:.2f} kg", "USD {:.2f}"])
    def test_totals_with_units(self, run, rows, form):
        table = with_totals(rows, "r{} Total")
        table[list("aby")] = table[list("aby")].map(form.format)
        assert fit(run, lines(table), "--drop region")["rows"] == 60

    @pytest.mark.parametrize("form", ["parquet", "ndjson"])
    def test_totals_among_typed_cells(self, run, rows, form):
        getattr(pl.from_pandas(with_totals(rows, "Total")), f"write_{form}")("data")
        assert fit(run, None, "--drop region")["rows"] == 60

    @pytest.mark.parametrize("form", ["csv", "parquet"])
    def test_a_last_row_labelled_total_in_any_format(self, run, rows, form):
        table = pd.concat([rows.assign(shop="N"), rows[:1].assign(shop="Total", y=1000)])
        getattr(pl.from_pandas(table), f"write_{form}")("data")
        assert fit(run, None, "--drop shop")["rows"] == 60

    def test_a_second_table_early_in_a_long_file(self, run, rows, small_memory):
        more = lines(pd.concat([rows] * 100))[1:]
        content = [*lines(rows), "depot,staff,budget", *more]
        assert "line 62 looks like the headings of a second table" in refusal(run, content)

    def test_a_second_table_that_is_longer(self, run, rows):
        content = [*lines(rows[:20]), "", "depot,staff,budget", *["1,5,607"] * 50]
        assert "a second table seems to start in line 23" in refusal(run, content)

    def test_blank_lines_between_all_rows_end_no_table(self, run, rows):
        fit(run, lines(rows))
        Path("new").write_text("\n\n".join(["a,b", *["1,5"] * 30, "unknown,pending", "9,5"]))
        assert len(predicted(run)) == 32

    def test_notes_in_the_next_column(self, run, rows):
        content = [text + "," + "check" * (k == 5) for k, text in enumerate(lines(rows))]
        assert fit(run, content)["rows"] == 60
        assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)

    def test_years_in_the_lower_row_of_a_header(self, run, rows):
        summary = fit(run, ["Sales,,y", "2019,2020,", *lines(rows)[1:]])
        assert (summary["rows"], list(summary["read_as"])) == (60, ["Sales 2019", "Sales 2020"])

    def test_a_second_table_right_below_the_first(self, run, rows):
        content = [*lines(rows), "depot,staff,budget", *["1,5,607"] * 5]
        assert "line 62 looks like the headings of a second table" in refusal(run, content)

    @pytest.mark.parametrize("heading", [",,Notes", ""])
    def test_notes_at_the_side(self, run, rows, heading):
        content = lines(rows)
        content[0] += heading
        for row, note in [(1, "checked in May"), (9, "mean,12.5"), (30, "ask the depot")]:
            content[row] += f",,{note}"
        summary = fit(run, content)
        assert (summary["rows"], "notes beside the table" in summary["err"]) == (60, True)
        assert_allclose(predicted(run), [8, 32], atol=0.01)

    @pytest.mark.parametrize("upper", ["In,,Out,,y", "In,In,Out,Out,y"])
    def test_a_header_of_two_rows(self, run, rows, upper):
        fit(
            run,
            [upper, "t,f,t,f,", *(f"{a},{b},{a * b % 1:.2f},1,{y}" for a, b, y in rows.to_numpy())],
        )
        Path("new").write_text("Out,,In,\nt,f,t,f\n0.5,1,1,5\n0.5,1,9,5\n")
        assert_allclose(predicted(run), [8, 32], atol=0.02)


class TestOneRowForEach:
    @pytest.mark.parametrize("word", ["unknown", "TBD", "n.d."])
    @pytest.mark.parametrize("town", ["Leeds", "Ely"])
    def test_a_first_row_with_a_word_for_a_number(self, run, rows, town, word):
        fit(run, lines(rows.assign(town=["Leeds", "York"] * 30).drop(columns="b")))
        others = [f"H{k},{['Leeds', 'York'][k % 2]},{k}" for k in range(1, 10)]
        Path("new").write_text("\n".join(["ref,town,a", f"H0,{town},{word}", *others]))
        assert run("predict m new --keep ref").out.splitlines()[1].startswith("H0,")

    @pytest.mark.parametrize(
        "content",
        [
            ["a,b", *["1,5"] * 5, "5,5"],
            ["a,b", "30,5", *["5,5"] * 4, "10,5"],
            ["grade,a,b", "Good,1,5", "Poor,2,5", "Average,7,5"],
            ["shop,a,b", "N,1,5", "N,2,5", "", "S,unknown,", "S,3,5"],
        ],
    )
    def test_a_few_rows_are_all_data(self, run, rows, content):
        fit(run, lines(rows))
        Path("new").write_text("\n".join(content))
        assert len(predicted(run)) == len(list(filter(None, content))) - 1

    def test_an_infinite_first_row_is_refused_as_any_other(self, run, rows):
        fit(run, lines(rows))
        Path("new").write_text("ref,a,b\nH0,inf,inf\nH1,1,5\nH2,2,5\nH3,2,5\n")
        assert "infinite value in line 2" in run("predict m new", code=2).err

    @pytest.mark.parametrize("first", ["TBD,TBD", "unknown,pending"])
    def test_a_first_row_of_words_alone(self, run, rows, first):
        fit(run, lines(rows))
        Path("new").write_text(f"a,b\n{first}\n1,5\n9,5\n")
        assert_allclose(predicted(run)[1:], [8, 32], atol=0.01)

    @pytest.mark.parametrize(("trained", "new"), [("mm,mm,kg", "mm,mm"), (None, "(mm),(mm)")])
    def test_true_units_are_still_no_row(self, run, rows, trained, new):
        fit(run, ["a,b,y", *filter(None, [trained]), *lines(rows)[1:]])
        Path("new").write_text(f"a,b\n{new}\n1,5\n9,5\n")
        assert_allclose(predicted(run), [8, 32], atol=0.01)


class TestFormats:
    @pytest.mark.parametrize(
        "form", ["ndjson", "json", "ipc", "ipc_stream", "avro", "zip", "bz2", "xz"]
    )
    def test_those_that_are_read(self, run, rows, form):
        text = rows.to_csv(index=False).encode()
        if form == "zip":
            with zipfile.ZipFile("data", "w") as archive:
                for name in ("out/rows.csv", "__MACOSX/._rows.csv", "README.txt"):
                    archive.writestr(name, text)
        elif form in ("bz2", "xz"):
            Path("data").write_bytes((bz2 if form == "bz2" else lzma).compress(text))
        else:
            getattr(pl.from_pandas(rows), f"write_{form}")("data")
        assert fit(run, None)["rows"] == 60
        assert_allclose(predicted(run), [8, 32], atol=0.01)
        assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)

    def test_json_lines_whose_keys_come_and_go(self, run, rows):
        records = rows.assign(a=rows["a"].round()).to_dict("records")
        records[0] = {"a": 1, "y": 8}
        assert fit(run, map(json.dumps, records))["read_as"] == {"a": "number", "b": "number"}

    def test_a_json_number_beside_text(self, run):
        fit(run, ["w;y", *(f"{k},5;{10 * k + 5}" for k in range(30))])
        Path("new").write_text('{"w": 1.125, "more": {"k": 1}}\n{"w": ""}\n')
        assert_allclose(predicted(run)[0], 11.25)

    def test_json_by_columns_is_named(self, run, rows):
        assert "JSON, but no list of records" in refusal(run, [rows.to_json()])

    def test_a_zip_of_two_tables(self, run):
        with zipfile.ZipFile("data", "w") as archive:
            archive.writestr("a.csv", "a,y")
            archive.writestr("b.csv", "a,y")
        assert "zip archive of 2 files, not of one table: a.csv, b.csv" in refusal(run, None)

    @pytest.mark.parametrize("kind", ["Stata", "old Stata", "SPSS", "SAS", "HTML"])
    def test_those_that_are_named(self, run, rows, kind):
        starts = {
            "SPSS": b"$FL2@(#) SPSS DATA FILE\0\0",
            "SAS": b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!\0",
            "HTML": rows.to_html().encode(),
        }
        if kind in starts:
            Path("data").write_bytes(starts[kind])
        else:
            rows.to_stata("data", version=114 if "old" in kind else 118)
        message = refusal(run, None)
        assert kind.split()[-1] in message
        assert "pandas.read_" in message
