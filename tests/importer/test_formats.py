"""Files as people save them give the same events as a clean one."""

import csv
import gzip
import io
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pug_async.importer import BadImportError, Options, preview_file

SAMPLES = Path(__file__).parent / "samples"
CLEAN = (SAMPLES / "events.csv").read_text()
LINES = (SAMPLES / "events.jsonl").read_text()
OBJECTS = [json.loads(line) for line in LINES.splitlines()]
HEADER, *ROWS = csv.reader(io.StringIO(CLEAN))
TOP = "user_id,event,time,x\n"
GOOD = "u,k,1700000000,1\n"


def table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def amounts(spell):
    return [HEADER, *([*row[:4], spell(float(row[4])), *row[5:]] for row in ROWS)]


def german(amount):
    return f"{amount:,}".translate(str.maketrans(",.", ".,"))


SAME = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": table([HEADER, *ROWS], delimiter="\t"),
    "quoted": table([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "decimal commas": table(amounts(german), delimiter=";"),
    "thousands": table(amounts("{:,}".format)),
    "ledger": table(amounts(lambda a: f"({-a})" if a < 0 else a)),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Event export; March\nMade by,someone\n\n" + CLEAN,
    "sep line": "sep=;\n" + table([HEADER, *ROWS], delimiter=";"),
    "spaces": table([[f" {cell} " for cell in row] for row in (HEADER, *ROWS)]),
    "aliases": CLEAN.replace("user_id,event,timestamp", "Distinct ID,KIND,Event Time"),
    "column order": table([row[::-1] for row in (HEADER, *ROWS)]),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "header again": table([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "json lines": LINES,
    "json array": json.dumps(OBJECTS),
    "indented array": "\ufeff" + json.dumps(OBJECTS, indent=2),
    "indented objects": "\n".join(json.dumps(each, indent=2) for each in OBJECTS),
    "nested properties": "\n".join(
        json.dumps({**dict(pairs[:3]), "properties": dict(pairs[3:])})
        for pairs in (list(each.items()) for each in OBJECTS)
    ),
    "properties as text": table(
        [[*HEADER[:3], "properties"]]
        + [[*r[:3], json.dumps(dict([*o.items()][3:]))] for r, o in zip(ROWS, OBJECTS, strict=True)]
    ),
}


async def test_a_clean_file(read):
    first, *_, last = (await read(CLEAN)).items
    assert (first.distinct_id, first.kind) == ("007", "signed_up")
    assert first.timestamp == datetime(2026, 3, 4, 9, 15, tzinfo=UTC)
    assert repr(first.properties) == repr(
        {"amount": 0.5, "coupon": "0042", "note": "first visit", "plan": "free"}
        | {"seats": 1, "trial": True}
    )
    assert last.distinct_id == "12345678901234567890"


async def test_ids_never_change_between_releases(read):
    first = (await read(CLEAN)).items[0]
    assert first.event_id == "019cb821-0e20-7f82-850b-6ef0696edf75"
    assert first.session_id == "019cb624-f000-762b-8c84-3da42b9d34a4"


@pytest.mark.parametrize("name", SAME)
async def test_the_same_events(read, name):
    preview = await read(SAME[name], "saved")
    assert not preview.problems
    assert preview.items == (await read(CLEAN)).items


cells = st.text(st.characters(codec="utf-8") | st.sampled_from('",;\t\n|'), max_size=12)


@settings(max_examples=40)
@given(st.lists(cells, min_size=1, max_size=5), st.sampled_from(",;\t|"))
async def test_any_text_survives(tmp_path_factory, texts, delimiter):
    texts = [f"<{text}>".replace("\r", "") for text in texts]
    rows = [["user_id", "event", "time", "x"], *([t, "k", 1_700_000_000, t] for t in texts)]
    path = tmp_path_factory.mktemp("text") / "data"
    path.write_bytes(table(rows, delimiter=delimiter).encode())
    items = (await preview_file(path)).items
    assert [(e.distinct_id, e.properties["x"]) for e in items] == [(t, t) for t in texts]
    assert len({event.event_id for event in items}) == len(texts)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
async def test_another_encoding_must_be_named(read, encoding):
    data = (TOP + "u,k,1700000000,Zoë\n").encode(encoding)
    with pytest.raises(BadImportError, match=r"not UTF-8.*--encoding"):
        await read(data)
    assert (await read(data, encoding=encoding)).items[0].properties == {"x": "Zoë"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
        (TOP + 'u,k,1700000000,"open\n' + GOOD * 2, "quote that opens on line 2"),
        (json.dumps(OBJECTS)[:-1], "never closed"),
        (json.dumps(OBJECTS, indent=1).replace('"u_2"', "u_2"), "begins on line 13"),
        ("user_id,distinct_id,event,time\n", "'user_id', 'distinct_id' could each.*--id-column"),
        ("user_id,event,event,time\n", "could each be the kind.*--kind-column"),
        ("user_id,time\n", "no column looks like the kind.*--kind"),
        ("user_id,event\n", "no column looks like the timestamp.*--timestamp"),
        (TOP + "u,k,46085.5,1\n", "no row can be imported.*--epoch"),
        (TOP + "u,a b,1700000000,\nu,a_b,1700000000,\n", "both become.*--rename-kind"),
        (LINES * 300 + '{"user_id": 1, "kind": "k"}', "could each be the kind"),
        ("ann@example.com,k,1700000000\n", "no line near its top names the columns"),
        (json.dumps({"next": None, "results": OBJECTS}), "inside 'results'"),
        ("{not json\n", "no row can be read"),
        ("x" * 2**21, "over 1,048,576 characters"),
        (gzip.compress(TOP.encode() + b"x" * 70 * 2**20, 1), "over 67,108,864 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_what_stops_an_import(read, content, message):
    with pytest.raises(BadImportError, match=rf"data\.csv: .*{message}"):
        await read(content)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (",k,1700000000,1", "user_id: it is empty"),
        ("NULL,k,1700000000,1", "user_id: it is empty"),
        ("1.23457E+17,k,1700000000,1", "rounded by a spreadsheet"),
        ("cookieless-1,k,1700000000,1", "must not begin with"),
        ("u,,1700000000,1", "event: it is empty"),
        ("u,why?,1700000000,1", "--rename-kind"),
        ("u,k,1969-12-31T00:00:00Z,1", "outside the years"),
        ("Total,,,many", "time: it is empty"),
        ("u,k,1700000000", "3 cells, and the header has 4"),
        ("u,k,1700000000,1,2", "5 cells"),
        ('u,k,1700000000,"a"b', "not valid CSV"),
        ("u,k,1700000000," + "x" * 2**20, "over 1,048,576 characters"),
    ],
    ids=lambda value: value[:20],
)
async def test_a_bad_row_costs_only_itself(read, row, reason):
    preview = await read(f'Title\n{TOP}"two\nlines",k,1700000000,1\n{row}\n{GOOD}')
    [(line, why)] = preview.problems
    assert line == 5
    assert reason in why
    assert [event.properties for event in preview.items] == [{"x": 1}] * 2


@pytest.mark.parametrize(
    "line",
    ["{oops", "[1]", "[" * 100_000, '{"user_id": true, "event": "k", "time": 1700000000}'],
    ids=lambda value: value[:10],
)
async def test_a_bad_json_line_costs_only_itself(read, line):
    preview = await read(f"{LINES}{line.replace('time', 'timestamp')}\n{LINES}")
    assert [line for line, _ in preview.problems] == [5]
    assert len(preview.items) == 8


async def test_an_array_longer_than_the_buffer(read):
    row = {"user_id": "u", "event": "k", "time": 1_700_000_000, "pad": "x" * 1000}
    preview = await read(json.dumps([row] * 4000 + [{}], indent=0))
    assert len({event.event_id for event in preview.items}) == 4000
    assert [line for line, _ in preview.problems] == [4000 * 6 + 2]


async def test_flags_map_rename_and_skip(read):
    preview = await read(
        "Report\nwho,what,at,Secret,Plan Name\n7,Log in!,1700000000,x,pro\n",
        id_column="WHO",
        kind_column="what",
        timestamp_column="at",
        skip=["secret"],
        rename={"plan name": "plan"},
        rename_kind={"Log in!": "logged_in"},
    )
    [event] = preview.items
    assert (event.distinct_id, event.kind, event.properties) == ("7", "logged_in", {"plan": "pro"})


async def test_one_kind_and_time_for_all(read):
    [event] = (await read("email\na@b.c\n", kind="joined", timestamp="2026-01-02T00:00Z")).items
    assert (event.distinct_id, event.kind, event.timestamp.day) == ("a@b.c", "joined", 2)


async def test_a_misspelt_skip_sends_nothing(read):
    with pytest.raises(BadImportError, match="no one column is named 'secert'"):
        await read(CLEAN, skip=["secert"])


@pytest.mark.parametrize(
    "options",
    [{"timezone": "Mars/Base"}, {"encoding": "hex"}, {"decimal": "."}, {"type": {"x": "int"}}],
)
def test_a_bad_option_names_its_flag(options):
    with pytest.raises(BadImportError, match=f"--{next(iter(options))} takes"):
        Options(**options)


async def test_stray_quotes_in_a_tsv_swallow_no_row(read):
    content = 'user_id\tevent\ttime\tsize\na\tk\t1700000000\t"5\nb\tk\t1700000001\t6"\n'
    with pytest.raises(BadImportError, match=r"line 2.*--quotes none"):
        await read(content)
    unquoted = await read(content, quotes="none")
    assert [event.properties["size"] for event in unquoted.items] == ['"5', '6"']
    assert (await read(content, quotes="double")).total == 1


async def test_two_objects_on_a_line_are_not_read_as_one(read):
    row = '{"user_id": "a", "event": "k", "time": 1700000000}'
    preview = await read(f"{row}\n{row} {row}\n", "data.jsonl")
    assert [line for line, _ in preview.problems] == [2]
