"""The main flows, in real Chromium. Any error in a page, or request to another host, fails."""

import asyncio
import re
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import async_playwright, expect

from pug_async import Client
from pug_async.console import Console, mount_dev_console
from pug_async.console._dev import _events
from pug_async.tasks import Worker
from pug_async.testing import DevServer
from tests.console.support import MARKUP, TOKEN, dead_letters, send_unchecked
from tests.support import require_program

FLAGS = ["gpu", "quic", "background-networking", "component-update", "sync"]
expect.set_options(timeout=30_000)


@pytest.fixture
async def page():
    chromium = require_program("chromium", "chromium-browser", "google-chrome")
    faults = []

    def on_message(message):
        expected = re.search("Failed to load resource|WebSocket connection", message.text)
        if message.type == "error" and not expected:
            faults.append(message.text)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=chromium, args=[f"--disable-{flag}" for flag in FLAGS]
        )
        page = await browser.new_page(locale="en-US", color_scheme="light")
        page.on("console", on_message)
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
        await browser.close()
    assert faults == []


def rows(page):
    return page.locator("main tbody .cover")


async def press(scope, name):
    await scope.get_by_role("button", name=name, exact=True).click()


async def test_the_first_page_shows_code_that_makes_an_event_appear(page, server):
    await page.goto(server.url)
    script = await page.locator("pre").text_content()
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", script)
    assert await process.wait() == 0
    await expect(rows(page)).to_have_text(["report.exported"])


async def test_events_are_paused_filtered_and_opened_and_links_survive_a_reload(page, server, pug):
    await page.goto(server.url)
    await pug.track("ada", "saved", {"big": 2**62 + 1, "note": MARKUP, "ratio": 2.0})
    await expect(rows(page)).to_have_text(["saved"])

    await press(page, "Pause")
    await pug.track("bob", "shared", {"with": "team"})
    await expect(page.get_by_text("1 newer")).to_be_visible()
    await page.reload()
    await expect(rows(page)).to_have_text(["saved"])
    await press(page, "Resume")
    await expect(rows(page)).to_have_text(["shared", "saved"])

    await page.get_by_label("Search events").fill("TEAM")
    await expect(rows(page)).to_have_text(["shared"])
    await pug.track("bob", "ignored")
    await pug.track("bob", "joined", {"what": "a team"})
    await expect(rows(page)).to_have_text(["joined", "shared"])
    await page.get_by_label("Person's id").fill("ada")
    await page.get_by_role("link", name="Clear filters").click()
    await expect(page.get_by_label("Person's id")).to_have_value("")
    await page.get_by_label("Kind").select_option("saved")
    await expect(rows(page)).to_have_text(["saved"])

    await rows(page).click()
    await page.reload()
    cells = page.locator("#drawer table").first.locator("td")
    await expect(cells).to_have_text(
        ["big", str(2**62 + 1), "int", "note", MARKUP, "string", "ratio", "2.0", "double"]
    )
    await expect(page.get_by_label("Kind")).to_have_value("saved")


async def test_a_long_search_goes_on_by_itself_and_pages_follow(page, server, pug, monkeypatch):
    monkeypatch.setattr(_events, "_SEARCH_STRETCH", 30)
    monkeypatch.setattr(_events, "_SEARCH_SECONDS", -1)
    for n in range(130):
        await pug.track("ada", f"needle{n}" if n < 60 else "hay")
    assert await pug.flush()
    await page.goto(f"{server.url}/#/events?text=needle")
    await expect(rows(page)).to_have_text([f"needle{n}" for n in range(59, 9, -1)])
    await page.get_by_role("link", name="Next page").click()
    await expect(rows(page)).to_have_text([f"needle{n}" for n in range(9, -1, -1)])


async def test_the_keyboard_alone_is_enough(page, server, pug):
    await pug.track("ada", "first")
    await pug.track("ada", "second")
    await page.goto(server.url)
    await expect(rows(page)).to_have_count(2)
    for key in ("j", "ArrowDown", "Enter"):
        await page.keyboard.press(key)
    await expect(page.get_by_role("dialog").get_by_role("heading", level=2)).to_have_text("first")
    await page.keyboard.press("Escape")
    await expect(rows(page).last).to_be_focused()
    await pug.track("ada", "third")
    await expect(rows(page)).to_have_count(3)
    await expect(rows(page).last).to_be_focused()
    await page.keyboard.type("/sec")
    await expect(rows(page)).to_have_text(["second"])
    await expect(page.get_by_label("Search events")).to_be_focused()


async def test_refusals_profiles_and_insights(page, http, server, pug):
    await send_unchecked(http, server, MARKUP)
    await pug.identify(MARKUP, {"plan": "pro", "name": "", "tags": [MARKUP]})
    for person, kind in [(MARKUP, "page_view"), ("bob", "page_view"), (MARKUP, "purchase")]:
        await pug.track(person, kind)
    assert await pug.flush()

    await page.goto(f"{server.url}/#/refused")
    await expect(rows(page)).to_have_text([MARKUP])
    await expect(page.locator("main tbody")).to_contain_text("string.pattern")

    await page.get_by_role("link", name="Profiles").click()
    await page.get_by_role("link", name=MARKUP).click()
    await expect(page.locator(".properties")).to_contain_text("planpro")
    await expect(page.locator(".timeline .cover")).to_have_count(2)

    await page.get_by_role("link", name="Insights").click()
    await expect(page.locator(".legend li")).to_have_text(["page_view2", "purchase1"])
    await expect(page.get_by_text("50% of people finish")).to_be_visible()
    await press(page, "Remove step 1")
    await expect(page.get_by_text("100% of people finish")).to_be_visible()


async def test_a_page_says_when_the_server_is_gone_and_reconnects(page):
    first = DevServer()
    mount_dev_console(first)
    async with first:
        await page.goto(first.url)
        await expect(page.get_by_text("Connected")).to_be_visible()
    await expect(page.get_by_text("Reconnecting")).to_be_visible()
    await page.get_by_role("link", name="Profiles").click()
    await expect(page.get_by_role("alert")).to_contain_text("does not answer")

    second = DevServer(port=first.port)
    mount_dev_console(second)
    async with second, Client(second.api_key, endpoint=second.url, max_wait=0) as pug:
        await pug.track("ada", "back")
        await expect(page.get_by_text("Connected")).to_be_visible()
        await expect(rows(page)).to_contain_text(["ada"])


async def test_an_operator_signs_in_and_watches_a_queue_drain(page, app):
    await app.submit("add", [20, 22])
    async with Console(app, token=TOKEN) as console:
        await page.goto(console.url)
        await page.get_by_label("Token").fill("a-wrong-token")
        await press(page, "Sign in")
        await expect(page.get_by_text("That is not the token")).to_be_visible()
        await page.get_by_label("Token").fill(TOKEN)
        await press(page, "Sign in")
        await expect(page.get_by_text("Connected")).to_be_visible()
        waiting = page.locator(".figure dd").first
        await expect(waiting).to_have_text("1")
        async with Worker(app):
            await expect(waiting).to_have_text("0")
            await page.get_by_role("link", name="Workers").click()
            await expect(page.locator("main tbody tr")).to_contain_text(["s ago"])
        await page.get_by_role("link", name="Tasks", exact=True).click()
        await page.get_by_role("link", name="Succeeded").click()
        await rows(page).click()
        await expect(page.get_by_role("dialog")).to_contain_text('"sum": 42')


@pytest.mark.parametrize("app", ["sqlite", "rabbitmq alone"], indirect=True)
async def test_dead_letters_are_replayed_and_purged_singly_and_together(page, app, console):
    await dead_letters(app, *[MARKUP] * 5)
    drawer, question = page.locator("#drawer"), page.locator("#question")
    await page.goto(f"{console.url}/#/dead-letters")
    await rows(page).first.click()
    await expect(drawer.locator("pre").first).to_contain_text(f"PermanentError: declined: {MARKUP}")
    await press(drawer, "Replay")
    await expect(page.get_by_text("Replayed 1 dead letter")).to_be_visible()
    await expect(rows(page)).to_have_count(4)

    for at in (0, 1):
        await page.get_by_label("Select charge").nth(at).check()
    await press(page, "Purge selected")
    await press(question, "Cancel")
    await press(page, "Purge selected")
    await expect(question).to_contain_text("Purge 2 dead letters?")
    await press(question, "Purge")
    await expect(rows(page)).to_have_count(2)

    await press(page, "Replay all")
    await press(question, "Replay")
    await expect(page.get_by_text("No dead letters")).to_be_visible()
    await page.get_by_role("link", name="Audit log").click()
    await expect(page.locator("main td:first-child")).to_have_text(["replay", "purge", "replay"])


async def test_a_page_on_another_port_can_neither_read_nor_change(page, app, console, api):
    async def blank(_):
        return web.Response(text="<title>Another site</title>", content_type="text/html")

    await dead_letters(app, 1)
    site = web.Application()
    site.router.add_get("/", blank)
    async with TestServer(site) as other:
        tab = await page.context.browser.new_page()
        await tab.goto(str(other.make_url("/")))
        outcomes = await tab.evaluate(
            """(url) => Promise.allSettled([
                fetch(`${url}/api/stats`),
                fetch(`${url}/api/dead-letters/purge`, {
                    method: "POST", mode: "no-cors", body: '{"all": true}',
                }),
                new Promise((onmessage, onerror) => Object.assign(
                    new WebSocket(`${url.replace("http", "ws")}/api/live`), { onmessage, onerror },
                )),
            ]).then((all) => all.map(({ status }) => status))""",
            console.url,
        )
        await tab.close()
    assert outcomes == ["rejected"] * 3
    assert (await api.get("stats"))["counts"]["dead"] == 1


async def test_every_page_fits_a_phone_and_the_theme_is_kept(page, http, server, pug, app, console):
    long = "long" * 15
    await pug.identify(long, {long: long})
    await pug.track(long, long, {long: long})
    await send_unchecked(http, server, f"{long} {long}")
    await dead_letters(app, long, queue=long)
    assert await pug.flush()
    await page.set_viewport_size({"width": 360, "height": 700})
    for url, names in [
        (console.url, ["queues", "workers", "tasks?state=dead", "dead-letters", "audit"]),
        (server.url, ["events", "refused", "profiles", f"profile?id={long}", "insights"]),
    ]:
        for name in names:
            await page.goto(f"{url}/#/{name}")
            await expect(page).to_have_title(re.compile(name[:4], re.IGNORECASE))
            await expect(page.get_by_role("progressbar")).to_have_count(0)
            await expect(page.get_by_role("alert")).to_have_count(0)
            assert await page.evaluate("document.documentElement.scrollWidth") == 360, name
    await expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 250)")
    await press(page, "Switch between light and dark")
    await page.reload()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(13, 14, 19)")
