"""Calls in Connect's JSON, written by hand so that they owe nothing to our client."""

import json
import struct
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from pug_async.schema import rpcs

T0 = datetime(2026, 3, 2, tzinfo=UTC)  # a Monday
SESSION = str(uuid.UUID(int=1))
old_server = pytest.mark.parametrize("options", [{"old": True}])
_CASES = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}


def at(seconds=0.0, **delta):
    return (T0 + timedelta(seconds=seconds, **delta)).isoformat().replace("+00:00", "Z")


def during(start=0, end=86_400):
    return {"from": at(start), "to": at(end)}


def event(user="u", kind="seen", seconds=0, properties=(), **fields):
    values = {
        key: value if isinstance(value, dict) else {_CASES[type(value)]: value}
        for key, value in dict(properties).items()
    }
    return {
        "eventId": str(uuid.uuid4()),
        "sessionId": SESSION,
        "distinctId": user,
        "kind": kind,
        "occurTime": at(seconds),
        "autoProperties": {key: value for key, value in values.items() if key[0] == "$"},
        "customProperties": {key: value for key, value in values.items() if key[0] != "$"},
    } | fields


def where(key, operator, *operands, source="UNSPECIFIED"):
    listed = operator.endswith(("IN", "BETWEEN"))
    return {
        "property": key,
        "operator": f"FILTER_OPERATOR_{operator}",
        "source": f"PROPERTY_SOURCE_{source}",
    } | ({"values": operands} if listed else {"value": "".join(operands)})


class Caller:
    def __init__(self, session, server):
        self.session, self.server = session, server

    async def post(self, method, data=b"{}", headers=(), query=""):
        path = next(path for path in rpcs() if path.endswith(f"/{method}"))
        usual = {"x-api-key": self.server.api_key, "Content-Type": "application/json"}
        url = self.server.url + path + query
        async with self.session.post(url, data=data, headers=usual | dict(headers)) as response:
            await response.read()
            return response

    async def attempt(self, method, headers=(), **fields):
        return await (await self.post(method, json.dumps(fields), headers)).json()

    async def __call__(self, method, **fields):
        reply = await self.attempt(method, **fields)
        assert "code" not in reply, reply
        return reply

    async def send(self, *events):
        reply = await self("BatchCreate", events=events)
        assert reply["accepted"] == len(events), reply

    async def identify(self, user, traits=(), **fields):
        await self("Identify", externalId=user, traits=dict(traits), **fields)

    async def stream(self, headers=(), **fields):
        """Return the messages of List, and its closing envelope."""
        body = json.dumps(fields).encode()
        headers = {"Content-Type": "application/connect+json"} | dict(headers)
        response = await self.post("List", struct.pack(">BI", 0, len(body)) + body, headers)
        assert response.status == 200
        data, envelopes = response._body, []
        while data:
            flags, length = struct.unpack_from(">BI", data)
            envelopes.append(json.loads(data[5 : 5 + length]))
            data = data[5 + length :]
        assert flags == 2
        return envelopes[:-1], envelopes[-1]

    async def people(self, **fields):
        messages, end = await self.stream(**fields)
        assert end == {}
        return [each.get("externalId", each["id"]) for m in messages for each in m["profiles"]]

    async def walk(self, method, name, **fields):
        pages, token = [], ""
        while token is not None:
            reply = await self(method, pageToken=token, **fields)
            pages.append(reply.get(name, []))
            token = reply.get("nextPageToken")
        return pages
