"""However a moment is spelt, it is set on the clock of the place where training's were written."""

from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from pydantic import ValidationError

from slopewise.tables.options import ReadOptions
from slopewise.tables.rows import RowReader
from slopewise.tables.zones import transitions
from tests.tables.test_parquet import file_of


def times_in(*zones, days=365):
    start = datetime(2023, 1, 1, tzinfo=UTC)
    moments = (start + timedelta(hours=hours) for hours in range(0, 24 * days, 23))
    cells = (when.astimezone(ZoneInfo(zone)).isoformat() for when in moments for zone in zones)
    return "at\n" + "\n".join(cells) + "\n"


@pytest.fixture
def clocks(score):
    """The clocks that a model reads, which must be the same from JSON rows and from a file."""

    def read(trained, *cells):
        frame, gaps = RowReader(trained.info.schema, ["at"]).read([{"at": cell} for cell in cells])
        assert not gaps
        for order in (slice(None), slice(None, None, -1)):
            [batch] = score(trained, "at\n" + "\n".join(map(str, cells[order])))
            assert batch.frame.values["at"][order].tolist() == frame.values["at"].tolist()
        return {str(np.datetime64(int(seconds), "s")) for seconds in frame.values["at"]}

    return read


@pytest.mark.parametrize(
    "zone",
    ["Europe/Paris", "Europe/London", "America/Chicago", "Asia/Kolkata", "America/Santiago"],
)
@pytest.mark.parametrize("month", [1, 7])
def test_one_moment_has_one_clock(upload, clocks, zone, month):
    trained = upload(times_in(zone))
    local = datetime(2025, month, 15, 8, tzinfo=ZoneInfo(zone))
    spellings = (
        local.isoformat(),
        f"{local:%Y-%m-%d %H:%M}",
        int(local.timestamp() * 1000),
        local.astimezone(ZoneInfo("Asia/Tokyo")).isoformat(),
        f"{local.astimezone(UTC):%Y-%m-%d %H:%M:%S}+00",
        f"{local.astimezone(UTC):%Y-%m-%dT%H:%M:%S}.000Z",
    )
    assert clocks(trained, *spellings) == {f"2025-{month:02}-15T08:00:00"}
    assert trained["at"] == [cell[:19] for cell in times_in(zone).split()[1:]]
    assert trained.codes == []


@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe", "Africa/Casablanca"])
def test_transitions_agree_with_the_zone_database(zone):
    starts, offsets = transitions(zone)
    anywhere = np.random.default_rng(0).integers(0, 4e9, 300).tolist()
    for when in (*anywhere, *starts, *(start - 1 for start in starts)):
        expected = datetime.fromtimestamp(when, ZoneInfo(zone)).utcoffset().total_seconds()
        assert offsets[bisect_right(starts, when)] == expected


def test_one_season_leaves_daylight_saving_open(upload, clocks):
    winter, summer = times_in("Europe/Paris", days=40), "2023-07-01T06:00:00Z"
    guessed = upload(winter)
    assert clocks(guessed, summer) == {"2023-07-01T08:00:00"}
    [finding] = guessed.info.findings
    assert finding.code == "ambiguous_time_zone"
    told = upload(winter, **finding.remedies[0])
    assert (clocks(told, summer), told.codes) == ({"2023-07-01T07:00:00"}, [])


def test_a_few_times_from_elsewhere_are_moved_to_the_place_of_the_rest(upload):
    table = upload(times_in("Europe/Paris") + "2023-07-01T06:00:00Z\n2023-07-01T02:00:00-04:00\n")
    assert table["at"][-2:] == ["2023-07-01T08:00:00"] * 2


def test_times_from_several_places_stay_as_written_and_an_unseen_offset_warns(upload, score):
    trained = upload(times_in("Europe/Paris", "America/Chicago"))
    assert trained["at"][:2] == ["2023-01-01T01:00:00", "2022-12-31T18:00:00"]
    cells = ["2024-01-01T08:00:00-06:00", "2024-01-01", "2024-01-01T08:00:00Z", 1704096000000]
    reader = RowReader(trained.info.schema, ["at"])
    [batch] = score(trained, "at\n" + "\n".join(map(str, cells)))
    for gaps in (batch.gaps, reader.read([{"at": cell} for cell in cells])[1]):
        assert [(gap.row, gap.reason) for gap in gaps] == [(2, "offset"), (3, "offset")]
    assert [len(reader.read_one({"at": cell})[1]) for cell in cells] == [0, 0, 1, 1]


def test_the_option_places_times_that_name_no_place(upload, clocks):
    for cell in ("2023-07-01 08:00", "2023-07-01T06:00:00Z", "1688191200"):
        trained = upload(f"at\n{cell}\n", time_zone="Europe/Paris", types={"at": "datetime"})
        assert trained["at"] == ["2023-07-01T08:00:00"]
        assert clocks(trained, "2024-01-01T07:00:00Z") == {"2024-01-01T08:00:00"}


def test_unix_times_are_in_utc(upload, clocks):
    trained = upload("at\n1688191200\n", types={"at": "datetime"})
    assert clocks(trained, 1688191200, "2023-07-01T08:00:00+02:00") == {"2023-07-01T06:00:00"}


def test_a_stored_rule_with_no_zone_keeps_the_clock_as_written(upload):
    schema = upload(times_in("Europe/Paris")).info.schema
    stored = schema.model_dump(exclude={"columns": {0: {"time_zone", "offsets"}}})
    reader = RowReader(schema.model_validate(stored), ["at"])
    assert reader.read_one({"at": "1970-01-01T07:00:00Z"}) == ({"at": 7 * 3600}, [])
    assert reader.read_one({"at": 86_400_000}) == ({"at": 26 * 3600}, [])


@pytest.mark.parametrize(
    ("zone", "named", "clock"),
    [
        ("Z", None, "1970-01-01T00:00:00Z"),
        ("UTC+02:00", "+02:00", "1970-01-01T02:00:00"),
        ("Africa/Lagos", "Africa/Lagos", "1970-01-01T01:00:00"),
    ],
)
def test_parquet_names_its_zone(upload, zone, named, clock):
    table = upload(file_of(pa.array([0], pa.timestamp("ms", zone))))
    assert (table["x"], table.info.read_as.time_zone, table.codes) == ([clock], named, [])


@pytest.mark.parametrize("name", ["Paris", "Europe", "localtime", "+25:00", ""])
def test_an_unknown_zone_is_refused(name):
    with pytest.raises(ValidationError, match="not a time zone"):
        ReadOptions(time_zone=name)
