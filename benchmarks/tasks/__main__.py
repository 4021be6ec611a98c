import os
import sys
import tempfile

from benchmarks.harness import QUICK, in_fresh_process, in_turns, print_table, sink, verdict
from tests.support.brokers import rabbitmq_server, redis_server

US = "pug-async"
COUNT = 640 if QUICK else 32_000
FEW = COUNT // 5 // 32 * 32
"""For what is several times slower."""
BACKLOG = 2000 if QUICK else 1_000_000
COLUMNS = {"drain": "drain", "callers": "submit, 32 callers", "singly": "singly", "bulk": "in bulk"}


def measure(job, python=sys.executable, **arguments):
    return in_fresh_process("benchmarks.tasks._measure", python, job=job, **arguments)


def on_redis(job, **arguments):
    with redis_server() as server:
        return measure(job, url=server.url, **arguments)


def print_rates(title, rows):
    print_table(
        [f"{title}, tasks/s", *COLUMNS.values()],
        [
            [name, *(f"{row[k]:,.0f}" if k in row else "" for k in COLUMNS)]
            for name, row in rows.items()
        ],
    )


def target(what, ours, theirs, name, times):
    ratio = ours / theirs
    return [what, f"{ratio:.2f}x {name}", f"{times}x", verdict(ratio >= times)]


def against_best(what, key, ours, peers, times):
    best = max(peers, key=lambda name: peers[name].get(key, 0))
    return target(what, ours[key], peers[best][key], best, times)


def redis():
    jobs = {US: {"count": COUNT}, "taskiq": {"count": FEW}, "FastStream": {"count": FEW}}
    if python := os.environ.get("OLD_REDIS_PYTHON"):
        jobs |= {name: {"count": FEW // 2, "python": python} for name in ("arq", "saq")}
    peers = in_turns(lambda name: on_redis("throughput", name=name, **jobs[name]), jobs)
    ours = peers.pop(US)
    print_rates("Redis", {US: ours, **peers})
    goals = {"drain": 4, "callers": 2, "singly": 0.8, "bulk": 1}
    return [against_best(f"Redis: {COLUMNS[k]}", k, ours, peers, n) for k, n in goals.items()]


def backlog():
    empty, deep = in_turns(
        lambda waiting: on_redis("throughput", name=US, count=COUNT, backlog=waiting), [0, BACKLOG]
    ).values()
    print_rates("Redis", {"starting empty": empty, f"with {BACKLOG:,} waiting": deep})
    return [
        target(
            f"Redis: {name}, with {BACKLOG:,} waiting", deep[key], empty[key], "starting empty", 0.8
        )
        for key, name in COLUMNS.items()
    ]


def rabbitmq():
    with rabbitmq_server() as server, redis_server() as store:
        common = {"job": "throughput", "singly": False, "count": FEW}
        # Warms the server.
        measure(**common | {"count": FEW // 2}, name=US, url=server.fresh_url())
        peers = {
            "FastStream": measure(**common | {"count": 2 * FEW}, name="FastStream", url=server.url)
        }
        ours = measure(**common, name=US, url=server.fresh_url())
        stored = measure(**common, name=US, url=server.fresh_url(), store=store.url)
    print_rates("RabbitMQ", {US: ours, f"{US}, with a store": stored, **peers})
    return [
        against_best("RabbitMQ: drain", "drain", ours, peers, 1.5),
        against_best("RabbitMQ: drain, with a store", "drain", stored, peers, 1.5),
    ]


def sqlite():
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/tasks.db"
        print_rates("SQLite", {US: measure("throughput", name=US, url=url, count=FEW)})
    return []


def latency():
    count = 10 if QUICK else 80
    rows = {
        f"{name}, Redis": on_redis("latency", name=name, count=count) for name in (US, "taskiq")
    }
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/tasks.db"
        rows[f"{US}, SQLite"] = measure("latency", name=US, url=url, count=count // 2)
    print_table(
        ["submit to start, ms", "median", "95th percentile"],
        [[name, f"{row['median']:.2f}", f"{row['p95']:.2f}"] for name, row in rows.items()],
    )
    median = rows[f"{US}, Redis"]["median"]
    return [["Redis: submit to start", f"{median:.2f} ms", "under 2 ms", verdict(median < 2)]]


def relay():
    count = 2000 if QUICK else 200_000
    with sink() as pug, redis_server() as server:
        direct = measure("events", count=count, endpoint=pug.url)["client"]
        pug.totals(reset=True)
        through = measure("events", count=count, endpoint=pug.url, broker=server.url)
        assert pug.totals()["items"] == count
    rows = {"client to Pug": direct, "client to Redis": through["client"]}
    rows["relay, Redis to Pug"] = through["relay"]
    print_table(["path", "events/s"], [[name, f"{rate:,.0f}"] for name, rate in rows.items()])
    return [target("relay", through["relay"], direct, "the client's burst", 1)]


def main():
    parts = [redis, backlog, rabbitmq, sqlite, latency, relay]
    chosen = [part for part in parts if part.__name__ in sys.argv] or parts
    with tempfile.TemporaryDirectory() as state:
        os.environ["PUG_SPOOL_DIR"] = state
        targets = [row for part in chosen for row in part()]
    print_table(["measure", "result", "target", ""], targets)


if __name__ == "__main__":
    main()
