"""A strict fake of OpenAI's and Anthropic's APIs, on loopback or called directly."""

import base64
import gzip
import json
import re
import struct
import threading
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import contract, replies
from tests.support.contract import Refusal
from tests.support.replies import Reply, ToolCall, history_items, tool_results

__all__ = [
    "MODELS",
    "FakeProvider",
    "Received",
    "Refusal",
    "Reply",
    "ToolCall",
    "history_items",
    "request",
    "resource",
    "sdk_client",
    "tool_results",
]

MODELS = {"chat": "gpt-6-luna", "responses": "gpt-6.2-sol", "messages": "claude-sonnet-5-6"}
DEFAULT_TEXT = "Understood, thank you."
_LONGEST_PAUSE = 30  # seconds; a failing test must not hang


@dataclass
class Received:
    """One request, and what became of it."""

    api: str
    body: dict
    headers: dict  # names in lower case
    path: str = ""
    tokens: int = 0  # the prompt's size, scaled, before any silent truncation
    dropped: list = field(default_factory=list)  # reasoning that the model never saw
    truncated: bool = False
    refusal: Refusal | None = None  # a breach of the contract; a scripted error is not one
    reply: Reply | None = None
    response: dict | None = None

    @property
    def text(self):
        return contract.visible_text(self.api, self.body)

    @property
    def items(self):
        return contract.items(self.api, self.body)

    def distance(self, text):
        return contract.distance(self.api, self.body, text)


@dataclass(eq=False)
class FakeProvider:
    """Judges each request by the contract, then answers it. Every setting can change between requests."""

    window: int | None = None
    server: str | None = None  # whose overflow: "vllm", "llama.cpp" or "ollama"; by default the API's owner
    usage_scale: float = 1.0  # this model's tokens for each one of o200k_base
    report_usage: bool = True
    alternate: bool = False  # a strict local chat template
    thinking: bool = False  # unscripted replies open with signed reasoning
    trickle: bool = False  # streams are gzipped, with CRLF line ends, and arrive a few bytes at a time
    responder: object = None  # Received -> Reply, text, or None to leave it to the script
    keep: int | None = None  # how many requests to remember; refusals are always kept

    def __post_init__(self):
        self.requests = []
        self.refusals = []
        self.ledger = contract.Ledger()
        self._script = deque()
        self._http = None

    @property
    def last(self):
        return self.requests[-1]

    def script(self, *next_replies):
        """Queues the next replies: each a Reply, a text, a ToolCall or a Refusal."""
        self._script.extend(next_replies)

    def answer(self, api, body, headers=None, reply=None):
        """The response to `body`, without HTTP. Raises Refusal."""
        received = self.receive(api, body, headers or {})
        self.respond(received, reply)
        if received.reply.error:
            raise received.reply.error
        return received.response

    def receive(self, api, body, headers, path=""):
        received = Received(api, body, {name.lower(): value for name, value in headers.items()}, path)
        self.requests.append(received)
        if self.keep is not None:
            del self.requests[: max(0, len(self.requests) - self.keep)]
        try:
            received.dropped = contract.validate(
                api, body, headers, alternate=self.alternate, ledger=self.ledger
            )
        except Refusal as refusal:
            raise self._refused(received, refusal) from None
        received.tokens = self._count(api, body)
        return received

    def respond(self, received, reply=None):
        prompt_tokens = self._fit(received)
        if reply is None and self.responder:
            reply = self.responder(received)
        if reply is None:
            reply = self._script.popleft() if self._script else DEFAULT_TEXT
        received.reply = self._as_reply(reply)
        usage = prompt_tokens if self.report_usage else None
        received.response = replies.whole(
            received.api, received.body, received.reply, usage, received.dropped, self.ledger
        )

    def _as_reply(self, reply):
        thinking = "Let me think." if self.thinking else None
        if isinstance(reply, str):
            return Reply(reply, thinking=thinking)
        if isinstance(reply, ToolCall):
            return Reply(tool_calls=[reply], thinking=thinking)
        return Reply(error=reply) if isinstance(reply, Refusal) else reply

    def _count(self, api, body):
        return round(contract.count_tokens(api, body) * self.usage_scale)

    def _refused(self, received, refusal):
        received.refusal = refusal
        self.refusals.append(received)
        return refusal

    def _fit(self, received):
        """How many tokens the model reads."""
        api, body, size = received.api, received.body, received.tokens
        server = self.server or ("anthropic" if api == "messages" else "openai")
        limits = (body.get(key) for key in ("max_tokens", "max_completion_tokens", "max_output_tokens"))
        reply_room = next(filter(None, limits), 0) if server == "vllm" else 0
        if self.window is None or size + reply_room <= self.window:
            return size
        if server != "ollama":
            raise self._refused(received, contract.overflow(server, api, size, self.window, reply_room))
        received.truncated = True
        system = [item for item in received.items if item.get("role") == "system"]
        rest = [item for item in received.items if item.get("role") != "system"]
        while size > self.window and len(rest) > 1:
            del rest[0]
            size = self._count(api, {**body, contract.history_key(api): system + rest})
        return min(size, self.window)

    def __enter__(self):
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.provider = self
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    @property
    def url(self):
        return f"http://127.0.0.1:{self._http.server_port}"

    @property
    def env(self):
        """The variables that point either SDK here."""
        urls = {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}
        return {**urls, "OPENAI_API_KEY": "test-key", "ANTHROPIC_API_KEY": "test-key"}

    def client(self, api, *, asynchronous=False, **options):
        return sdk_client(self.url, api, asynchronous=asynchronous, **options)


def sdk_client(url, api, *, asynchronous=False, **options):
    """A real SDK client for the provider at `url`, which may be in another process. It does not retry."""
    if api == "messages":
        import anthropic as sdk

        kind = sdk.AsyncAnthropic if asynchronous else sdk.Anthropic
    else:
        import openai as sdk

        kind, url = sdk.AsyncOpenAI if asynchronous else sdk.OpenAI, f"{url}/v1"
    http = (sdk.DefaultAsyncHttpxClient if asynchronous else sdk.DefaultHttpxClient)(
        verify=False, trust_env=False
    )
    return kind(**{"base_url": url, "api_key": "test-key", "max_retries": 0, "http_client": http, **options})


def request(api, history, **fields):
    """The smallest valid body that holds `history`."""
    required = {"max_tokens": 256} if api == "messages" else {}
    return {"model": MODELS[api], contract.history_key(api): history, **required, **fields}


def resource(client, api):
    """The part of `client` whose create, stream and parse speak `api`."""
    return client.chat.completions if api == "chat" else getattr(client, api)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # a client may abandon its stream
            super().handle()

    def do_GET(self):
        self._send_json(200, {"object": "list", "data": [], "has_more": False})

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(sent := self.rfile.read(length)) < length:
            raise ConnectionError("the client went away")
        body = json.loads(sent)
        path = self.path.partition("?")[0]
        api = next((api for api, pattern in _ROUTES.items() if re.search(pattern, path)), None)
        if api is None:
            self._send_json(404, Refusal(f"no such endpoint: {path}").body)
            return
        if model := re.search(r"/models?/([^/]+?)(/invoke|:\w+$)", path):  # Bedrock and Vertex
            body.setdefault("model", model[1])
        try:
            self._answer(self.server.provider.receive(api, body, self.headers, self.path), path)
        except Refusal as refusal:
            self._send_json(refusal.status, refusal.body)

    def _answer(self, received, path):
        if re.search(r"count.tokens|input_tokens", path):
            self._send_json(200, {"input_tokens": received.tokens})
            return
        self.server.provider.respond(received)
        reply, response = received.reply, received.response
        if reply.error and not reply.error_in_stream:
            raise reply.error
        if path.endswith("/compact"):
            item = {"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"}
            self._send_json(200, {**response, "object": "response.compaction", "output": [item]})
        elif received.body.get("stream") or path.endswith("-stream"):
            self._stream(received, on_bedrock=path.endswith("-stream"))
        else:
            if reply.pause:
                reply.pause.wait(_LONGEST_PAUSE)
            self._send_json(200, response)

    def _send_json(self, status, payload):
        data = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, received, on_bedrock):
        reply = received.reply
        events = replies.events(received.api, received.body, received.response)
        if reply.error:
            events = [*events[: received.api == "responses"], reply.error.body]
        frames = [(_aws_frame if on_bedrock else _sse_frame)(event) for event in events]
        if received.api == "chat":
            frames.append(b"data: [DONE]\n\n")
        self.send_response(200)
        self.send_header(
            "Content-Type", "application/vnd.amazon.eventstream" if on_bedrock else "text/event-stream"
        )
        self.send_header("Transfer-Encoding", "chunked")
        if self.server.provider.trickle:
            self.send_header("Content-Encoding", "gzip")
            data = gzip.compress(b"".join(frames).replace(b"\n", b"\r\n"), compresslevel=0)
            frames = [data[at : at + 3] for at in range(0, len(data), 3)]
        self.end_headers()
        opening = next((i + 1 for i, event in enumerate(events) if replies.carries_text(event)), 1)
        self.wfile.write(_chunk(b"".join(frames[:opening])))
        if reply.pause:
            reply.pause.wait(_LONGEST_PAUSE)
        if reply.break_stream:
            self.close_connection = True
        else:
            self.wfile.write(b"".join(map(_chunk, [*frames[opening:], b""])))


_ROUTES = {
    "chat": r"/chat/completions$",
    "responses": r"/responses(/input_tokens|/compact)?$",
    "messages": r"/messages(/count_tokens)?$|/invoke(-with-response-stream)?$|[rR]awPredict$",
}


def _chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def _sse_frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _aws_frame(event):
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    fields = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in fields.items())
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
