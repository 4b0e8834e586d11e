from hypothesis import given
from hypothesis import strategies as st

from pages.charts.bars import ranking_bars, sample_strip
from pages.charts.plots import progress_plot, record_plot
from pages.charts.scales import MAX_TICKS, Scale
from pages.charts.timeline import MAX_LANES, timeline
from tests.helpers.exports import id_of
from tests.helpers.profiles import made_up_profile


def step(at, value, diff_url=None):
    return {
        "at": f"2026-01-{at:02}T00:00:00.000Z",
        "runId": id_of(str(at)),
        "implementation": {"name": f"kernel {at}"},
        "value": {"value": value, "unit": "us"},
        "diffUrl": diff_url,
    }


def place(rank, value, interval=None, disputed=False):
    primary = {"value": value, "uncertainty": interval}
    return {"rank": rank, "primary": primary, "disputed": disputed, "tiedWithPrevious": False}


@given(st.lists(st.just(0.0) | st.floats(1e-12, 1e15), min_size=1, max_size=6))
def test_any_values_and_their_ticks_lie_in_order_inside_the_frame(values):
    scale = Scale.over(values).at_least(1.25)
    places = [scale.percent(value) for value in sorted([*values, *scale.ticks()])]
    assert places == sorted(places)
    assert 0 < places[0] <= places[-1] < 100
    assert 1 <= len(scale.ticks()) <= MAX_TICKS + 1


def test_a_record_holds_until_it_falls_and_each_step_leads_to_its_diff():
    plot = record_plot([step(21, 10, "/api/v1/diffs/a/b"), step(11, 100), step(1, 1000)])
    (series,) = plot["series"]
    assert series["line"] == "4.0,4.0 50.0,4.0 50.0,50.0 96.0,50.0 96.0,96.0"
    assert [point["url"] for point in series["points"][1:]] == [
        f"/runs/{id_of('11')}",
        "/diffs/a/b",
    ]
    assert [label for _, label in plot["x_ticks"]] == ["2026-01-01", "2026-01-11", "2026-01-21"]
    assert (50.0, "100 µs") in plot["y_ticks"]


def test_half_a_percent_is_not_a_cliff():
    (series,) = progress_plot([step(2, 719.4), step(1, 722.1)], 2)["series"]
    before, after = (float(point["y"]) for point in series["points"])
    assert 0 < after - before < 2


def test_bars_are_measured_against_the_best_that_is_believed():
    rows = [place(1, 1, disputed=True), place(2, 10), place(3, 20, {"low": 18, "high": 30})]
    doubted, best, slow = (bar for _, bar in ranking_bars(rows))
    assert (doubted["length"], best["length"], slow["length"]) == (100, 90, 45)
    assert (slow["interval"], slow["ratio"]) == ((30, 50), 2)


def test_one_outlier_does_not_squeeze_the_other_samples():
    samples = [[*range(990, 1011)], [1000, 50_000]]
    strip = sample_strip({"medianNs": 1000, "lowNs": 995, "highNs": 1005, "samplesNs": samples})
    assert strip["right_ns"] < 1020
    assert strip["path"].count("M") == 23


def test_a_timeline_has_a_lane_for_each_stream_and_a_band_for_each_gap():
    drawn = timeline(made_up_profile(launch_count=4, stream_count=2))
    places = [(bar["x"], bar["width"], bar["y"]) for bar in drawn["bars"]]
    starts = ["0.000", "22.222", "55.556", "77.778"]
    assert places == [(x, "22.222", y) for x, y in zip(starts, [4, 32, 4, 32], strict=True)]
    assert drawn["gaps"] == [{"x": "44.444", "width": "11.111", "ns": 1000}]
    assert [label for _, label in drawn["ticks"]] == ["0", "2 µs", "4 µs", "6 µs", "8 µs"]


@given(st.lists(st.tuples(*[st.integers(-(2**63), 2**63)] * 4), max_size=20))
def test_whatever_a_kernel_reports_stays_inside_its_timeline(rows):
    profile = made_up_profile(launch_count=len(rows))
    for launch, row in zip(profile["launches"], rows, strict=True):
        launch.update(zip(("stream", "startNs", "durationNs", "gapNs"), row, strict=True))
    drawn = timeline(profile)
    assert len(drawn["lanes"]) <= MAX_LANES
    for part in (*drawn["bars"], *drawn["gaps"]):
        assert 0 <= float(part["x"]) <= float(part["x"]) + float(part["width"]) <= 100.002
