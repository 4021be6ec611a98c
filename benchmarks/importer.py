"""`pug-async import` runs in a fresh process against the loopback sink, with an empty checkpoint.
The time covers the whole command after Python's imports: the check of the file, the sending, and a
checkpoint after every batch. Rows have ten columns (an id, a kind, an ISO time, three texts, two
whole numbers, a decimal and a truth value), 100,000 users and 20 kinds, in order of time unless
the table says otherwise. Memory is the process's peak. The run of ten million rows has the
same million in each of ten years. It needs 2 GB of temporary disk.
"""

import contextlib
import csv
import gzip
import io
import json
import os
import random
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.harness import (
    API_KEY,
    QUICK,
    in_fresh_process,
    peak_memory_mb,
    print_table,
    sink,
    verdict,
)

TARGET = 40_000
SAME_MEMORY = 1.1
START = datetime(2023, 1, 1, tzinfo=UTC)
KINDS = [f"feature_{number}.used" for number in range(20)]


def rows(count, *, shuffled=False, kinds=KINDS, spelling="%Y-%m-%dT%H:%M:%SZ"):
    chance = random.Random(count).random
    for number in range(count):
        when = START + timedelta(seconds=int(chance() * 9e7) if shuffled else number * 7)
        yield {
            "user_id": f"user_{int(chance() * 100_000)}",
            "event": kinds[int(chance() * len(kinds))],
            "timestamp": when.strftime(spelling),
            "plan": ("free", "pro", "team")[number % 3],
            "page": f"/reports/{int(chance() * 5000)}",
            "country": ("DE", "US", "JP", "BR", "IN")[number % 5],
            "items": int(chance() * 40),
            "duration_ms": int(chance() * 60_000),
            "amount": round(chance() * 500, 2),
            "trial": chance() < 0.2,
        }


def as_posthog(rows):
    for number, row in enumerate(rows):
        yield {
            "uuid": f"0195604a-7c00-7a11-8f00-{number:012x}",
            "distinct_id": row.pop("user_id"),
            "event": row.pop("event"),
            "timestamp": row.pop("timestamp"),
            "properties": {"$current_url": f"https://example.com{row.pop('page')}", **row},
        }


def write(path, rows):
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "wt", newline="") as file:
        if ".csv" in path.suffixes:
            first, writer = next(rows), csv.writer(file)
            writer.writerows([first.keys(), first.values()])
            writer.writerows(row.values() for row in rows)
        elif ".jsonl" in path.suffixes:
            file.writelines(f"{json.dumps(row)}\n" for row in rows)
        else:
            file.writelines(f"{',' if n else '['}{json.dumps(row)}" for n, row in enumerate(rows))
            file.write("]")


def repeat_yearly(path, years):
    """Much quicker than making up more rows, and every event is still a new one."""
    body = path.read_bytes().partition(b"\n")[2]
    with path.open("ab") as file:
        for year in range(START.year + 1, START.year + years):
            file.write(body.replace(b",%d-" % START.year, b",%d-" % year))


def child(arguments, state):
    os.environ["PUG_SPOOL_DIR"] = state
    import pug_async.cli._import

    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        status = pug_async.cli.main(["import", *arguments])
    seconds = time.perf_counter() - started
    print(json.dumps({"status": status, "seconds": seconds, "memory": peak_memory_mb()}))


def measure(server, count, name, rows, *flags, again=False, years=1):
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, name), rows)
        if years > 1:
            repeat_yearly(path, years)
        arguments = [str(path), "--api-key", API_KEY, "--endpoint", server.url, *flags]
        for expected in [count, 0] if again else [count]:
            result = in_fresh_process("benchmarks.importer", arguments=arguments, state=folder)
            arrived = server.totals(reset=True)["items"]
            if result["status"] or arrived != expected:
                raise SystemExit(f"{name}: status {result['status']}, {arrived} of {expected} rows")
    return count / result["seconds"], result["memory"]


def main():
    million, few = (10_000, 2000) if QUICK else (1_000_000, 100_000)
    with sink() as server:
        speed, memory = measure(server, million, "a.csv", rows(million))
        goal = f"{TARGET:,} rows/s: {verdict(speed >= TARGET)}"
        table = [("CSV", million, speed, memory, goal)]
        speed, more = measure(server, 10 * million, "a.csv", rows(million), years=10)
        goal = f"the same memory, within 10%: {verdict(more <= memory * SAME_MEMORY)}"
        table.append(("CSV", 10 * million, speed, more, goal))
        local = rows(few, spelling="%d/%m/%Y %H:%M:%S")
        day_first = ["--timezone", "Asia/Tokyo", "--date-order", "dmy"]
        people = ({**row, "user_id": f"user_{n}"} for n, row in enumerate(rows(few)))
        for title, *case in [
            ("CSV, gzipped, times in no order", "a.csv.gz", rows(few, shuffled=True)),
            ("CSV, day-first local times", "a.csv", local, *day_first),
            ("CSV, well-known kinds", "a.csv", rows(few, kinds=["search", "purchase", "signup"])),
            ("JSON Lines", "a.jsonl", rows(few)),
            ("JSON array", "a.json", rows(few)),
            ("PostHog export", "a.jsonl", as_posthog(rows(few))),
            ("CSV, `--profiles`", "a.csv", people, "--profiles"),
        ]:
            table.append((title, few, *measure(server, few, *case), ""))
        again = measure(server, few, "a.csv", rows(few), again=True)
        table.append(("CSV, a second time (sends nothing)", few, *again, ""))
    print_table(
        ["Input", "Rows", "Rows/s", "Peak memory", "Target"],
        [(a, f"{n:,}", f"{speed:,.0f}", f"{mb:.0f} MB", goal) for a, n, speed, mb, goal in table],
    )


if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1].startswith("{"):
        child(**json.loads(sys.argv[1]))
    else:
        main()
