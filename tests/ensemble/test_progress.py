import io
import re

import pytest
from reference import wave

from rbfit import RBFRegressor, progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def plain(screen):
    return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", screen.getvalue())


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Terminal, Notebook])
def test_who_watches_gets_one_bar(monkeypatch, kind):
    monkeypatch.setattr("sys.stderr", screen := kind())
    monkeypatch.setenv("COLUMNS", "60")
    RBFRegressor(verbose=True).fit(*wave(200))
    route, bar, rest = plain(screen).split("\n")
    *frames, last = bar.split("\r")
    assert "Route" in route
    assert frames
    assert all(re.search(r" \d+ s left", frame) and len(frame) == 60 for frame in frames)
    assert ("Fitted in" in last, rest) == (True, "")


def test_a_log_gets_plain_lines(capsys):
    RBFRegressor(verbose=True).fit(*wave(60))
    log = capsys.readouterr().err
    assert "\r" not in log
    assert re.search(r"Fitting .* \(1 of \d", log)


def test_an_interrupted_bar_ends_its_line(monkeypatch):
    monkeypatch.setattr("sys.stderr", screen := Terminal())
    with pytest.raises(KeyboardInterrupt), progress.Progress(True).through({"all": 5}):
        raise KeyboardInterrupt
    assert re.search(r"Stopped after \d+ s +\n$", plain(screen))


def test_the_time_left_follows_the_pace(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: clock[0])
    with (own := progress.Progress(False)).through({"first": 40, "second": 40, "third": 20}):
        clock[0] = 10
        assert own.seconds_left() == pytest.approx(90)
        clock[0] = 160  # four times as slow as was stated
        assert own.seconds_left() > 0
        own.ended("first")
        assert 2 * 60 < own.seconds_left() < 4 * 60
        own.only(["third"])
        assert 2 * 20 < own.seconds_left() < 4 * 20
