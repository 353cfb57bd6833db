"""A stand-in for OpenAI's Batch API on loopback.

What it sends is built from the SDK's own types.
"""

import json
import random
import threading
import time
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from openai.types import Batch, FileDeleted, FileObject
from openai.types.chat import ChatCompletion

from tests.support.scripted_server import Asked, Raw, completion, error

_ENDED = ("completed", "expired", "cancelled", "failed")


class BatchServer:
    """A batch ends when it is first looked at, unless `holding`.

    `before` and `after` may break a request.
    """

    def __init__(self, script):
        self.script, self.holding = script, False
        self.files, self.batches, self.direct, self.answered = {}, {}, [], []
        self.deleted = set()
        # While set, a new batch runs but is missing from the list, as at a provider that is slow to
        # register it.
        self.is_unlisted = False
        self.before = self.after = lambda method, path: None
        # From a batch's requests to how it ends, and how many of them are answered by then.
        self.fate = lambda lines: ("completed", len(lines))
        self._lock, outer = threading.Lock(), self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body, path = (
                    self.rfile.read(int(self.headers.get("Content-Length", 0))),
                    self.path.partition("?")[0],
                )
                with outer._lock:
                    reply = outer.before(self.command, path) or outer._route(
                        self.command, path, self.headers, body
                    )
                    reply = outer.after(self.command, path) or reply
                if reply.status:
                    sent = (
                        reply.body
                        if isinstance(reply.body, bytes)
                        else json.dumps(reply.body).encode()
                    )
                    self.send_response(reply.status)
                    self.send_header("Content-Type", "application/json")
                    self.send_header("Content-Length", str(len(sent)))
                    self.end_headers()
                    self.wfile.write(sent)

            do_POST = do_DELETE = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def lines_of(self, batch):
        return [json.loads(line) for line in self.files[batch.input_file_id].splitlines()]

    @property
    def submitted(self):
        return [
            line["custom_id"]
            for batch in list(self.batches.values())
            for line in self.lines_of(batch)
        ]

    def _route(self, method, path, headers, body):
        match method, path.split("/")[2:]:
            case "POST", ["chat", "completions"]:
                asked = Asked(json.loads(body))
                self.direct += [asked] * (not asked.is_probe)
                return (
                    completion(f"OK {asked.get('seed')}") if asked.is_probe else self._reply(asked)
                )
            case "POST", ["files"]:
                form = message_from_bytes(
                    f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body
                )
                [content] = [
                    part.get_payload(decode=True)
                    for part in form.get_payload()
                    if part.get_filename()
                ]
                about = {
                    "bytes": len(content),
                    "created_at": 0,
                    "filename": "in.jsonl",
                    "status": "processed",
                }
                return _sent(
                    FileObject(id=self._keep(content), object="file", purpose="batch", **about)
                )
            case "DELETE", ["files", name] if name in self.files:
                self.deleted.add(name)
                return _sent(FileDeleted(id=name, object="file", deleted=True))
            case "POST", ["batches"] if json.loads(body)["input_file_id"] not in self.deleted:
                name, now = f"batch_{len(self.batches)}", int(time.time())
                batch = Batch(
                    id=name,
                    object="batch",
                    status="in_progress",
                    created_at=now,
                    **json.loads(body),
                )
                assert len({line["body"]["model"] for line in self.lines_of(batch)}) == 1
                return _sent(self.batches.setdefault(name, batch))
            case "GET", ["batches"]:
                newest_first = [
                    batch.to_dict()
                    for batch in reversed(self.batches.values())
                    if not self.is_unlisted
                ]
                return Raw(200, {"object": "list", "data": newest_first, "has_more": False})
            case "GET", ["batches", name] if name in self.batches:
                if (batch := self.batches[name]).status == "cancelling":
                    self._end(batch, "cancelled", len(self.lines_of(batch)) // 2)
                elif batch.status not in _ENDED and not self.holding:
                    self._end(batch, *self.fate(self.lines_of(batch)))
                return _sent(self.batches[name])
            case "POST", ["batches", name, "cancel"]:
                self.batches[name].status = "cancelling"
                return _sent(self.batches[name])
            case "GET", ["files", name, "content"]:
                return Raw(200, self.files[name])
        return error(404)

    def _reply(self, asked):
        reply = self.script(asked)
        reply = reply if isinstance(reply, Raw) else completion(reply)
        if reply.status != 200:
            return reply
        return _sent(ChatCompletion(id="c", created=0, object="chat.completion", **reply.body))

    def _keep(self, content):
        self.files[name := f"file-{len(self.files)}"] = content
        return name

    def _end(self, batch, status, answered):
        if status == "token_limit_exceeded":
            errors = {"data": [{"code": status, "message": "Too many tokens are queued."}]}
            self.batches[batch.id] = Batch(
                **batch.to_dict() | {"status": "failed", "errors": errors}
            )
            return
        lines, files = self.lines_of(batch), {"output_file_id": [], "error_file_id": []}
        random.Random(0).shuffle(lines)
        for place, line in enumerate(lines):
            result = {"response": None, "error": {"code": f"batch_{status}", "message": "Not run."}}
            if reply := place < answered and self._reply(Asked(line["body"])):
                result = {
                    "response": {"status_code": reply.status, "body": reply.body},
                    "error": None,
                }
                self.answered += [line["custom_id"]] * (reply.status == 200)
            kind = "output_file_id" if reply and reply.status == 200 else "error_file_id"
            files[kind].append(
                json.dumps({"custom_id": line["custom_id"], **result}, ensure_ascii=False) + "\n"
            )
        for kind, written in files.items():
            setattr(batch, kind, self._keep("".join(written).encode()) if written else None)
        batch.status = status


def _sent(model):
    return Raw(200, model.to_dict())
