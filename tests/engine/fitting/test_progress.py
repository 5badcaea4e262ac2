"""The progress bar keeps moving through work whose length nothing knows."""

from types import SimpleNamespace

import numpy as np

from slopewise.engine import monitor
from slopewise.engine.data.blocks import LocalExecutor, watched
from slopewise.engine.monitor import Progress
from tests.engine.fits import Recorder


def test_each_slow_block_moves_the_bar_but_not_past_its_stage(monkeypatch):
    progress = Progress(recorder := Recorder())
    clock = [progress.started]
    monkeypatch.setattr(monitor, "time", SimpleNamespace(perf_counter=lambda: clock[0]))

    def slow_block():
        clock[0] += 3
        progress.advance()

    report = progress.stage("preparing", 0, 0.5)
    assert watched(LocalExecutor(), slow_block).blocks(range(40)).reduce(float) == 780
    report(0.1)
    fractions = [fraction for _, fraction in recorder.stages]
    assert len(fractions) == 41
    assert np.diff(fractions).min() > 1e-3
    assert fractions[-1] < 0.5
    progress.stage("fitting", 0.5, 1)
    assert recorder.stages[-1] == ("fitting", 0.5)
