// What an empty server shows: how to send it something.

import { card } from "../ui/cards.js";
import { empty } from "../ui/states.js";
import { code } from "../ui/values.js";

const snippet = () => `import asyncio
import pug_async

async def main():
    async with pug_async.Client("prv_dev", endpoint="${location.origin}") as pug:
        await pug.identify("user_42", {"plan": "pro"})
        await pug.track("user_42", "report.exported", {"format": "csv", "rows": 1200})

asyncio.run(main())`;

export function welcome() {
  const text =
    "Run this, and the event appears here. If the server was started with a key, use that one.";
  return card(empty("pulse", "Send your first event", text, code(snippet(), { colour: true })));
}
