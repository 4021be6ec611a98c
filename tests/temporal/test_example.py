import asyncio
import os
import re
import sys

from tests.temporal.rig import API_KEY, KEY, ROOT, write_events

USE_THE_MANUAL = """
async def main():
    temporal = await connect(os.environ["TEMPORAL_ADDRESS"])
    await ship(temporal)
    async with Worker(temporal, task_queue="shop"):
        await erase(temporal)
        await load(temporal)

if __name__ == "__main__":
    import asyncio, os
    asyncio.run(main())
"""


async def run(script, rig, cwd):
    await rig.plain_client()
    env = {"TEMPORAL_ADDRESS": rig.address, "PUG_ENDPOINT": rig.server.url, "PUG_API_KEY": API_KEY}
    env["PUG_TEMPORAL_KEYS"] = KEY
    process = await asyncio.create_subprocess_exec(
        sys.executable, script, cwd=cwd, env=os.environ | env, stdout=asyncio.subprocess.PIPE
    )
    try:
        output, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0
    return output.decode()


async def test_the_example_runs(rig, tmp_path):
    output = await run(ROOT / "examples" / "temporal_orders.py", rig, tmp_path)
    assert "order.shipped" in output
    assert "left for user_42: 0" in output


async def test_the_manuals_code_runs(rig, tmp_path):
    page = (ROOT / "docs" / "temporal.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    for year in (2025, 2026):
        write_events(tmp_path / f"{year}.csv", 10, f"year.{year}")
    (tmp_path / "manual.py").write_text(code + USE_THE_MANUAL)
    assert "The rate was 500" in await run("manual.py", rig, tmp_path)
    assert "order.shipped" in {event.kind for event in rig.sent()}
    assert {event.kind for event in rig.server.events} == {"year.2025", "year.2026"}
