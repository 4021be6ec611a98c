"""Nothing is silently misread."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pug_async.importer import BadImportError, Options
from pug_async.importer._times import Times

MOMENT = datetime(2026, 3, 14, 18, 40, 30, tzinfo=UTC)


def column(cells, name="x", delimiter=","):
    rows = [("user_id", "event", "time", name), *(("u", "k", "1700000000", c) for c in cells)]
    return "".join(delimiter.join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def times(*cells):
    return "user_id,event,time\n" + "".join(f'u,k,"{cell}"\n' for cell in cells)


def values(preview, name="x"):
    return repr([event.properties.get(name) for event in preview.items])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-2", ""], [1, -2, None]),
        (["1", "2.5", "n/a", "#DIV/0!"], [1.0, 2.5, None, None]),
        (["1", "007"], None),
        (["1", "+4915112345"], None),
        (["1", "12E345"], None),
        (["1", "true"], None),
        (["1", "99999999999999999999"], None),
        (["0.5", "9007199254740993"], None),
        (["0.5", "0.12345678901234567891"], None),
        (["1", "1_000"], None),
        (["NA", "DE"], None),
        (["a", r"\N"], ["a", None]),
        (["9007199254740993"], [9007199254740993]),
        (["TRUE", "False"], [True, False]),
        (["1.234"], [1.234]),
        (["1,234", "5.5"], [1234.0, 5.5]),
        (["1.5e-07", "\u22122.5", "\uff10\uff0e\uff15"], [1.5e-07, -2.5, 0.5]),
        (["2026-03-14T19:40:30+01:00"], [MOMENT]),
        (["2026-03-14", "03/04/2026"], None),
    ],
)
async def test_a_column_has_one_type(read, cells, expected):
    assert values(await read(column(cells))) == repr(expected or cells)


async def test_the_last_row_decides_for_the_first(read):
    preview = await read(column([*range(2500), "007"]))
    assert preview.items[1].properties == {"x": "1"}
    assert "x (line 2502)" in preview.notes[0]


async def test_amounts_with_a_sign_stay_text_and_say_so(read):
    assert "x (line 2)" in (await read(column(["$5", "$6"]))).notes[0]


@pytest.mark.parametrize("name", ["order_id", "accountId", "Zip", "app_version"])
async def test_codes_stay_text(read, name):
    assert values(await read(column(["1.10", "12"], name)), name) == "['1.10', '12']"


@pytest.mark.parametrize(
    ("literals", "expected"),
    [
        (["1", "2.5", "NaN", "null"], [1.0, 2.5, None, None]),
        (["1", '"a"', "true"], ["1", "a", "true"]),
        (['"12"'], ["12"]),
        (["123456789012345678901234567890", "1"], ["123456789012345678901234567890", "1"]),
        (["0.12345678901234567891"], ["0.12345678901234567891"]),
        (["1e99999999999999999999"], ["1e99999999999999999999"]),
        (['{"a": [1, "é"]}'], ['{"a":[1,"é"]}']),
    ],
)
async def test_json_values(read, literals, expected):
    rows = (f'{{"user_id": 1, "event": "k", "time": 1700000000, "x": {x}}}' for x in literals)
    assert values(await read("\n".join(rows))) == repr(expected)


@pytest.mark.parametrize(
    ("cell", "delimiter", "point", "comma"),
    [("1,234", ",", 1234, 1.234), ("1.234", ";", 1.234, 1234), ("1,5", ",", "1,5", 1.5)],
)
async def test_an_unclear_decimal_mark_is_asked_for(read, cell, delimiter, point, comma):
    content = column([cell], delimiter=delimiter)
    with pytest.raises(BadImportError, match=r"column 'x'.*--decimal"):
        await read(content)
    assert values(await read(content, decimal="point")) == repr([point])
    assert values(await read(content, decimal="comma")) == repr([comma])
    assert values(await read(content, type={"x": "text"})) == repr([cell])


async def test_another_column_can_prove_the_mark(read):
    [event] = (await read("user_id;event;time;x;y\nu;k;1700000000;1.234;0,5\n")).items
    assert event.properties == {"x": 1234, "y": 0.5}


async def test_a_chosen_type_rejects_what_does_not_fit(read):
    content = column(["soon", *["1"] * 1000, "1,234", "0,5"], delimiter=";")
    preview = await read(content, type={"x": "number"})
    assert [line for line, _ in preview.problems] == [2]
    assert [event.properties["x"] for event in preview.items[-2:]] == [1.234, 0.5]


async def test_a_well_known_field_has_one_type_in_every_kind(read):
    content = "user_id,event,time,amount\nu,purchase,1700000000,5\nu,other,1700000000,6\n"
    assert values(await read(content), "amount") == "[5.0, 6.0]"


async def test_long_text_is_never_cut_unasked(read):
    content = column(["x" * 1025, "x" * 1024])
    assert "--long-values" in (await read(content)).problems[0][1]
    assert values(await read(content, long_values="cut")) == repr(["x" * 1024] * 2)
    assert values(await read(content, long_values="drop")) == repr([None, "x" * 1024])


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("2026-03-15T00:10:30+05:30", {}),
        ("2026-03-14 18:40:30+00", {}),
        ("2026-03-14 18:40:30.000 UTC", {}),
        ("2026-03-14 19:40:30 +0100", {}),
        ("20260314T184030Z", {}),
        ("Sat, 14 Mar 2026 18:40:30 GMT", {}),
        ("Sat Mar 14 2026 19:40:30 GMT+0100 (Central European Standard Time)", {}),
        ("1773513630", {}),
        ("1773513630.0", {}),
        ("1773513630000", {}),
        ("1773513630000000000", {}),
        ("1773517230", {"epoch": "local", "timezone": "Europe/Berlin"}),
        ("46095.778125", {"epoch": "excel", "timezone": "UTC"}),
        ("20260314184030", {"timezone": "UTC"}),
        ("14.03.2026 19:40:30", {"timezone": "Europe/Berlin"}),
        ("3/14/2026 6:40:30 PM", {"timezone": "UTC"}),
        ("2026/03/14 18:40:30", {"timezone": "UTC"}),
        ("March 14, 2026 2:40:30 pm EDT", {"timezone": "America/New_York"}),
        ("14/03/26 18:40:30Z", {"date_order": "dmy"}),
        ("26/03/14 18:40:30Z", {"date_order": "ymd"}),
        ("14-Mar-26 18:40:30 UTC", {"date_order": "dmy"}),
        ("26-Mar-14 18:40:30 UTC", {"date_order": "ymd"}),
    ],
)
async def test_spellings_of_one_moment(read, cell, options):
    assert (await read(times(cell), **options)).items[0].timestamp == MOMENT


@given(
    st.datetimes(datetime(1990, 1, 2), datetime(2060, 1, 1), timezones=st.just(UTC)),
    st.sampled_from(
        [
            ("%d/%m/%Y %H:%M:%S.%f", "dmy"),
            ("%m-%d-%y %I:%M:%S,%f %p", "mdy"),
            ("%d %B %Y %H:%M:%S.%f %z", None),
            ("%H:%M:%S.%f %b %d %Y", None),
            ("%d-%b-%y %H:%M:%S.%f", "dmy"),
        ]
    ),
)
def test_any_moment_survives(moment, spelling):
    assert Times(Options(), "UTC", spelling[1]).read(moment.strftime(spelling[0])) == moment


@pytest.mark.parametrize(
    ("cells", "options", "flag"),
    [
        (["2026-03-14 18:40"], {}, "no time zone.*--timezone"),
        (["2026-03-14"], {}, "--timezone"),
        (["14 Mar 2026 18:40 IST"], {}, "abbreviation.*--timezone"),
        (["03/04/2026"], {"timezone": "UTC"}, "line 2.*--date-order"),
        (["03/04/2026"], {}, r"--timezone.*\n.*--date-order"),
        (["13/04/2026", "04/13/2026"], {"timezone": "UTC"}, "some dates.*--date-order"),
        (["14/03/26"], {"timezone": "UTC"}, "--date-order"),
        (["14-Mar-26"], {"timezone": "UTC"}, "--date-order"),
        (["2026-10-25 02:30"], {"timezone": "Europe/Berlin"}, "--repeated-hour"),
    ],
)
async def test_an_ambiguous_time_stops_the_import(read, cells, options, flag):
    with pytest.raises(BadImportError, match=flag):
        await read(times(*cells), **options)


async def test_a_later_date_proves_the_order(read):
    preview = await read(times(*["03/04/2026"] * 1500, "03/14/2026"), timezone="UTC")
    assert preview.items[0].timestamp == datetime(2026, 3, 4, tzinfo=UTC)


async def test_the_repeated_hour(read):
    preview = await read(
        times("2026-10-25 02:30"), timezone="Europe/Berlin", repeated_hour="second"
    )
    assert preview.items[0].timestamp == datetime(2026, 10, 25, 1, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "cell",
    ["March 2026", "14 March", "18:40", "0", "2026-02-30", "2026-03-29 02:30", "31/02/2026"],
)
async def test_no_part_of_a_time_is_made_up(read, cell):
    preview = await read(times("1773513630", cell), timezone="Europe/Berlin")
    assert [line for line, _ in preview.problems] == [3]


async def test_a_date_column_and_a_time_column(read):
    preview = await read("User,Event,Date,Time\nu,k,14/03/2026,18:40:30\n", timezone="UTC")
    assert (preview.items[0].timestamp, preview.items[0].properties) == (MOMENT, {})


async def test_a_date_column_beside_whole_times_is_a_property(read):
    [event] = (await read("User,Event,Date,Time\nu,k,2026-01-01,1773513630\n")).items
    assert (event.timestamp, event.properties) == (MOMENT, {"Date": "2026-01-01"})


async def test_an_id_that_a_program_reshaped_is_not_sent_as_another_person(read):
    ids = ["120", "12.0", '="12"']
    content = "user_id,event,time\n" + "".join(f"{who},k,1700000000\n" for who in ids)
    assert [line for line, _ in (await read(content)).problems] == [3, 4]
    kept = await read(content, type={"user_id": "text"})
    assert [event.distinct_id for event in kept.items] == ids
