"""``pug-async demo``: track a shop's traffic into a dev server, and read it back."""

import argparse
import asyncio
import tempfile
import time
from datetime import UTC, datetime, timedelta

from pug_async._support.settings import check_count
from pug_async.cli._common import print_table
from pug_async.cli._dev import interrupt_on_sigterm, serve
from pug_async.client import Client
from pug_async.console import mount_dev_console
from pug_async.devserver import DevServer, _shop
from pug_async.errors import PugError
from pug_async.reads import to_dict

_SHOWN = 5


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments."""
    parser.add_argument(
        "--visitors", type=int, default=2000, metavar="N", help="how many (default: 2000)"
    )
    parser.add_argument(
        "--open", action="store_true", help="leave the server running, and open its console"
    )


def run(args: argparse.Namespace) -> int:
    """Run the demo, with a server, a key and a spool of its own."""
    check_count("--visitors", args.visitors, high=100_000)
    server = DevServer(record=False)
    if args.open:
        mount_dev_console(server)
    interrupt_on_sigterm()
    with server, tempfile.TemporaryDirectory(prefix="pug-demo-") as spool:
        print(f"Started a dev server at {server.url}. Nothing leaves this machine.\n", flush=True)
        asyncio.run(_demo(server, spool, args.visitors))
        if args.open:
            serve(server, show_key=True, browser=True)
        else:
            print("\nTo look around in a browser: pug-async demo --open")
            print("To send events of your own:   pug-async dev")
    return 0


async def _demo(server: DevServer, spool: str, visitors: int) -> None:
    now = datetime.now(UTC)
    week = now - timedelta(days=_shop.DAYS + 1), now
    async with Client(server.api_key, endpoint=server.url, spool=spool) as pug:
        await _send(pug, server, list(_shop.visits(visitors, now)))
        await _show_kinds(pug, week)
        await _show_profiles(pug)
        await _show_funnel(pug, week)


async def _send(pug: Client, server: DevServer, visits: list[_shop.Visit]) -> None:
    # The server shares this interpreter. It is held back, so that the client is timed alone.
    server.delay(3600, times=None)
    started = time.perf_counter()
    for visit in visits:
        for event in visit.events:
            await pug.track(**event)
        if visit.identify:
            await pug.identify(**visit.identify)
    queued = time.perf_counter()
    await pug.persist()
    safe = time.perf_counter()
    server.recover()
    if not (result := await pug.flush()):
        raise PugError(f"the demo's events did not all arrive ({result}): please report this")
    stages = {
        "client: calls returned": queued - started,
        "client: checked, packed and safe on disk": safe - started,
        "then the dev server: checked and stored": time.perf_counter() - safe,
    }
    events = sum(len(visit.events) for visit in visits)
    print(
        f"Tracked a week of a made-up shop: {events:,} events and"
        f" {result.delivered - events:,} identifies from {len(visits):,} visitors.\n"
    )
    print_table(
        ["stage", "took", "calls a second"],
        [
            [name, f"{t * 1000:,.0f} ms", f"{result.delivered / t:,.0f}"]
            for name, t in stages.items()
        ],
    )


async def _show_kinds(pug: Client, week: tuple[datetime, datetime]) -> None:
    reply = await pug.insights.query(
        spec={"insight_type": "trends"}, time_range=week, granularity="day"
    )
    totals = {s.event_kind: sum(point.value for point in s.points) for s in reply.trends.series}
    print(f"\nThe server has {sum(totals.values()):,.0f} events:\n")
    ranked = sorted(totals.items(), key=lambda pair: -pair[1])
    print_table(["kind", "events"], [[kind, f"{total:,.0f}"] for kind, total in ranked])


async def _show_profiles(pug: Client) -> None:
    people, customers = 0, []
    async for profile in pug.profiles.list():
        people += 1
        if profile.external_id:
            customers.append(to_dict(profile))
    print(f"\nStreamed {people:,} profiles, of which {len(customers):,} signed up. The newest:\n")
    print_table(
        ["external id", "plan", "city", "events"],
        [
            [
                each["external_id"],
                each["properties"]["plan"],
                each["properties"]["city"],
                each["activity"]["total_events"],
            ]
            for each in customers[:_SHOWN]
        ],
    )


async def _show_funnel(pug: Client, week: tuple[datetime, datetime]) -> None:
    reply = await pug.insights.query(
        spec={"insight_type": "funnel", "events": list(_shop.FUNNEL)},
        time_range=week,
        granularity="day",
    )
    steps = reply.funnel.series[0].steps
    shares = [(step, step.total / steps[0].total) for step in steps]
    print("\nThe funnel, which follows each person from before they signed up:\n")
    print_table(
        ["step", "people", "share", ""],
        [[s.event_kind, f"{s.total:,.0f}", f"{n:.0%}", "#" * round(30 * n)] for s, n in shares],
    )
