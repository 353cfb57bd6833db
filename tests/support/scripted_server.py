"""An OpenAI-compatible server on loopback that says what a script tells it to."""

import asyncio
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

_PROBES = ("Say OK.", "Invent six unrelated", "Reply with exactly")


@dataclass
class Raw:
    """Any status and body. Status 0 drops the connection."""

    status: int
    body: object = None
    headers: dict = field(default_factory=dict)
    delay: float = 0


def error(status, message="no", headers=None, **details):
    return Raw(status, {"error": {"message": message, **details}}, headers or {})


def completion(content, finish_reason="stop", logprobs=None, **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "logprobs": logprobs,
    }
    usage = {"prompt_tokens": 30, "completion_tokens": 10, "total_tokens": 40}
    return Raw(
        200,
        {
            "model": "scripted-2026",
            "choices": [choice | {"finish_reason": finish_reason}],
            "usage": usage,
        },
    )


class Asked(dict):
    @property
    def text(self):
        return "\n".join(message["content"] for message in self["messages"])

    @property
    def is_probe(self):
        return self.text.startswith(_PROBES)

    @property
    def pair(self):
        """The responses that a judge is shown; empty for any other request."""
        return re.findall(
            r"<response(?:_[ab])?>\n(.*?)\n</response", self["messages"][-1]["content"], re.DOTALL
        )


class ScriptedServer:
    """`script` takes a request and gives a reply's text, or a Raw.

    Probes get `probes`, or else a plain reply.
    """

    def __init__(self, script, latency=0.0, probes=None):
        self.script, self.latency = script, latency
        self.probes = probes or (lambda asked: f"OK {asked.get('seed')}")
        self.requests, self.times, self.headers = [], [], {}
        self.at_once, self.crowds = 0, []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        starting = asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=512)
        self._server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"

    def close(self):
        async def end():
            self._server.close()
            for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(end(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
                self.headers = {
                    name.lower(): value
                    for name, _, value in (line.partition(": ") for line in lines[1:])
                }
                reply = await self._answer(
                    Asked(json.loads(await reader.readexactly(int(self.headers["content-length"]))))
                )
                if not reply.status:
                    break
                body = (
                    reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
                )
                headers = {
                    "Content-Type": "application/json",
                    "Content-Length": len(body),
                    **reply.headers,
                }
                head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
                writer.write(f"HTTP/1.1 {reply.status} -\r\n{head}\r\n".encode() + body)
        writer.close()

    async def _answer(self, asked):
        self.at_once += 1
        try:
            if not asked.is_probe:
                self.requests.append(asked)
                self.times.append(time.monotonic())
                self.crowds.append(self.at_once)
            reply = (self.probes if asked.is_probe else self.script)(asked)
            reply = reply if isinstance(reply, Raw) else completion(reply)
            await asyncio.sleep(self.latency + reply.delay)
            return reply
        finally:
            self.at_once -= 1


class RateLimit:
    """A script that answers so many requests a second, with a second's worth in reserve, and
    refuses the rest.
    """

    def __init__(self, script, per_second, headers=None):
        self.refusals = 0
        self._script = script
        self._per_second = per_second
        self._headers = headers
        self._reserve = per_second
        self._counted_at = time.monotonic()

    def __call__(self, asked):
        now = time.monotonic()
        self._reserve = min(
            self._reserve + (now - self._counted_at) * self._per_second, self._per_second
        )
        self._counted_at = now
        if self._reserve < 1:
            self.refusals += 1
            return error(429, "Slow down", self._headers)
        self._reserve -= 1
        return self._script(asked)
