"""Runs every measurement of the client, and prints the tables."""

from functools import partial

from benchmarks.client.sdks import OURS, PEERS
from benchmarks.client.workloads import WORKLOADS
from benchmarks.harness import QUICK, in_fresh_process, in_turns, print_table, sink, verdict
from tests.support import refusing_address

US = "pug-async"
SDKS = [US, "Segment"] if QUICK else [*OURS, *PEERS]
RIVALS = [name for name in SDKS if name in PEERS]


def measure(sdk, url, scenario, count, **arguments):
    job = {"sdk": sdk, "url": url, "scenario": scenario, **arguments}
    return in_fresh_process(
        "benchmarks.client.measure", count=min(count, 500) if QUICK else count, **job
    )


def compare(label, figures, key, unit, target, *, ours=None, higher=False):
    """Return a row that sets our figure beside the best peer's."""
    ours = figures[US][key] if ours is None else ours
    peer = (max if higher else min)(RIVALS, key=lambda name: figures[name][key])
    theirs = figures[peer][key]
    ratio = ours / theirs if higher else theirs / ours
    digits = 0 if theirs > 100 else 2 if theirs < 10 else 1
    shown = [f"{ours:,.{digits}f} {unit}", f"{theirs:,.{digits}f} {unit} ({peer})"]
    return [label, *shown, f"{ratio:.1f}x", f"{target}x", verdict(ratio >= target)]


def far_rate(name, slow):
    """Most peers send one small request at a time, so their rate shows in a shorter burst."""
    sdk, options = (US, {"max_in_flight": 4}) if name == "parallel" else (name, {})
    count = 50_000 if sdk in {*OURS, "Amplitude"} else 5000
    return {"far": measure(sdk, slow.url, "burst", count, options=options)["rate"]}


def headline(fast, slow):
    steady = in_turns(lambda name: measure(name, fast.url, "steady", 15_000), SDKS)
    burst = in_turns(lambda name: measure(name, fast.url, "burst", 50_000), SDKS)
    far = in_turns(lambda name: far_rate(name, slow), [*SDKS, "parallel"])
    figures = {name: steady[name] | burst[name] | far[name] for name in SDKS}
    parallel = far["parallel"]["far"]
    repeats = 2 if QUICK else 100
    with refusing_address() as nowhere:
        down = measure(US, f"http://{nowhere}", "outage", 10_000, repeats=repeats)
    rows = [
        compare("burst of 50,000", figures, "rate", "events/s", 4, higher=True),
        compare("the same, against our aim", figures, "rate", "events/s", 6, higher=True),
        compare("CPU per event", figures, "cpu", "µs", 2.5),
        compare("the `track` call, median", figures, "call", "µs", 5),
        compare("50 ms per request, in order", figures, "far", "events/s", 1.25, higher=True),
        compare(
            "the same, `max_in_flight=4`", figures, "far", "events/s", 4, ours=parallel, higher=True
        ),
        compare("loop lag p99 at 5,000 events/s", figures, "lag", "ms", 1),
        compare("bytes sent per event", figures, "bytes", "B", 5),
        [
            f"memory above idle, {down['kept'] + down['dropped']:,.0f} events in an outage",
            f"{down['memory']:.0f} MB ({down['dropped']:,.0f} dropped)",
            "",
            "",
            "under 50 MB",
            verdict(down["memory"] < 50),
        ],
    ]
    print_table(["measure", US, "best peer", "ratio", "target", ""], rows)
    columns = {
        "rate": ",.0f",
        "lost": ",.0f",
        "cpu": ".1f",
        "call": ".2f",
        "far": ",.0f",
        "lag": ".2f",
        "bytes": ".0f",
    }
    print_table(
        ["SDK", "events/s", "lost", "CPU µs", "call µs", "events/s at 50 ms", "lag ms", "bytes"],
        [
            [name, *(format(f[key], spec) for key, spec in columns.items())]
            for name, f in figures.items()
        ],
    )


def other_inputs(fast):
    rows = []
    for workload in list(WORKLOADS)[-1 if QUICK else 1 :]:
        count = 3000 if workload.startswith(("100", "200", "long")) else 15_000
        burst = partial(measure, url=fast.url, scenario="burst", count=count, workload=workload)
        figures = in_turns(burst, [US, *RIVALS])
        rows.append(compare(workload, figures, "rate", "/s", 2, higher=True))
    if not QUICK:
        figures = {name: measure(name, fast.url, "trickle", 5) for name in [US, *RIVALS]}
        rows.append(compare("one event a second, CPU each", figures, "cpu", "µs", 1))
        million = measure(US, fast.url, "burst", 1_000_000)
        rows.append(
            [
                "a million at once",
                f"{million['rate']:,.0f} /s",
                "",
                "",
                "none lost",
                verdict(not million["lost"]),
            ]
        )
    print_table(["input", US, "best peer", "ratio", "target", ""], rows)


if __name__ == "__main__":
    with sink() as fast, sink(0.05) as slow:
        headline(fast, slow)
        other_inputs(fast)
