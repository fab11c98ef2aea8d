import numpy as np
import pytest

from manylabel.report.figures import figure_bytes
from manylabel.report.study_plots import cliques, critical_difference_diagram, difference_plot


@pytest.mark.parametrize(
    ("difference", "expected"),
    [(0.1, []), (0.7, [(0, 1), (2, 3)]), (1.6, [(0, 1), (1, 2), (2, 3)]), (9, [(0, 3)])],
)
def test_bars_join_the_longest_runs_within_the_critical_difference(difference, expected):
    assert cliques([1.2, 1.7, 3.2, 3.8], difference) == expected


@pytest.mark.filterwarnings("error")
def test_the_diagram_shows_names_as_they_are_and_repeats_exactly():
    ranks = {"$\\bad{": 1.5, "<b>方法</b>": 2.0, "c": 2.5}
    svg = figure_bytes(critical_difference_diagram(ranks, 0.8))
    for text in ("$\\bad{ (1.50)", "&lt;b&gt;方法&lt;/b&gt; (2.00)", "CD = 0.80"):
        assert text in svg.decode()
    assert svg == figure_bytes(critical_difference_diagram(ranks, 0.8))


def test_the_trend_is_the_least_squares_line():
    x, y = np.array([1.0, 2, 3, 4]), np.array([0.1, 0.0, 0.05, -0.2])
    trend = difference_plot(x, y, "x", "y").axes[0].lines[-1]
    np.testing.assert_allclose(trend.get_ydata(), np.polyval(np.polyfit(x, y, 1), [1, 4]))
