"""All of a session's logic, written once as coroutines. For a sync client none of them ever suspends."""

import inspect
import logging
import secrets
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

from ctxkeeper.clients import keeper_of, wrap
from ctxkeeper.config.loading import ConfigLike
from ctxkeeper.context import Conversation, conversation, is_bypassed
from ctxkeeper.driver import in_worker, settled
from ctxkeeper.errors import ConfigError, RequestError, StoreError
from ctxkeeper.facts import GivenFacts
from ctxkeeper.formats import Api, format_of
from ctxkeeper.formats.json import Json, plain
from ctxkeeper.keeper import Keeper
from ctxkeeper.recall import NAME as RECALL
from ctxkeeper.recall import recall_tool
from ctxkeeper.session.cleanup import delete_when_dropped
from ctxkeeper.session.dialects import DIALECTS, System, text_of
from ctxkeeper.session.history import History, Snapshot
from ctxkeeper.session.images import Image, image_url
from ctxkeeper.session.reply import Reply, ReplyError, ToolCall, TurnConflictError
from ctxkeeper.store.memory import MemoryStore
from ctxkeeper.text import well_formed

log = logging.getLogger("ctxkeeper")

T = TypeVar("T")
Content = str | Sequence[Json] | None
ToolResults = Mapping[str, object] | Sequence[Json] | None

MAX_RECALL_ROUNDS = 6
NOT_RUN = "This call was not run, because the user sent a new message."

_RESERVED = {
    **dict.fromkeys(("messages", "input"), "give earlier messages as history="),
    **dict.fromkeys(("previous_response_id", "conversation", "thread"), "to resume one, give it an id="),
    "stream": "use its stream() method",
    "system": "give the system prompt when you create it",
    "background": "it waits for each reply",
}


@dataclass(frozen=True, slots=True)
class Message:
    """What the app gave for one turn."""

    content: Content
    images: Image | Sequence[Image]
    tool_results: ToolResults
    facts: GivenFacts | None
    options: Json


class Session:
    _asynchronous: ClassVar[bool]

    def __init__(
        self,
        client: Any,
        model: str,
        *,
        api: Api | None = None,
        system: System = None,
        config: ConfigLike = None,
        id: str | None = None,
        history: Iterable[Any] = (),
        recall: bool = False,
        cache: bool = True,
        **options: Any,
    ) -> None:
        """`client` is an OpenAI or Anthropic client; a wrapped one shares its Keeper unless `config` is given.

        `id` names the session in the store, from which it resumes. `history` is earlier messages in the
        API's own format. `recall` gives the model a tool to search archived turns. `options`, such as `tools`
        or `max_tokens`, go to the SDK with every request.
        """
        if id is not None and not (isinstance(id, str) and id.strip()):
            raise ConfigError("A session's id must be text that is not empty, or None.")
        self._client = wrap(client, config)
        if inspect.iscoroutinefunction(client.close) != self._asynchronous:
            twin = "ChatSession" if self._asynchronous else "AsyncChatSession"
            raise TypeError(f"{type(self).__name__} cannot use {type(client).__name__}. Use {twin} with it.")
        self.keeper = keeper_of(self._client)
        self.id = id
        self.model = model
        self.system = system
        self.api = _api_for(client, api)
        self.last_reply: Reply | None = None
        """The reply of the latest turn that finished, streamed or not."""
        self._format = format_of(self.api)
        self._dialect = DIALECTS[self.api]
        self._options = _checked(options)
        self._recall = recall
        self._cache = cache
        self._name = id or f"unnamed-session-{secrets.token_hex(12)}"
        self._changes: deque[Callable[[], object]] = deque()  # pins and forgets that nobody has awaited
        store = self.keeper.store if id else MemoryStore()
        self._history = History(store, self._name, self.api, self._opening(history))
        if not (self._asynchronous and store.durable):
            self._history.sync()
        if id is None:
            delete_when_dropped(self, self.keeper, self._name)
        elif not (store.durable or _shares(client, self.keeper)):
            log.warning(
                "This session has an id but cannot be resumed. Set `store`, or give it a wrapped client."
            )

    @property
    def history(self) -> list[Json]:
        """A copy of the messages so far, in the API's format, without the system prompt or our insertions."""
        return [plain(item) for item in self._items()]

    @property
    def pending_calls(self) -> list[ToolCall]:
        """The tool calls that still await the app's results."""
        calls = self._dialect.open_calls(self._items())
        return [call for call in calls if not self._is_recall(call, self._options)]

    @property
    def saved(self) -> bool:
        """Whether the store holds every turn."""
        return self._history.is_saved

    def _items(self) -> list[Json]:
        if not self._history.is_loaded:
            raise StoreError("The session has not read its history yet. First `await session.sync()`.")
        return self._history.items

    def _opening(self, history: Iterable[Any]) -> list[Json]:
        items = plain(list(history))
        if not all(isinstance(item, dict) and ("role" in item or "type" in item) for item in items):
            raise RequestError(
                "`history` must be a list of messages, such as [{'role': 'user', 'content': 'Hi'}]."
            )
        if self._format.opening_length(items) and (self.system or self.api == "messages"):
            raise RequestError(
                "`history` opens with a system message. Remove it, and give its text as system=."
            )
        return list(items)

    async def _blocking(self, work: Callable[..., T], *args: Any) -> T:
        return await in_worker(work, *args) if self._asynchronous else work(*args)

    async def _apply_changes(self) -> None:
        while self._changes:
            await self._blocking(self._changes.popleft())

    async def _export(self) -> Json:
        await self._blocking(self._history.begin)
        history = await self._blocking(lambda: self.history)
        return {"api": self.api, "model": self.model, "system": plain(self.system), "history": history}

    def _delete(self) -> None:
        self._changes.clear()
        self._history.delete()
        self.keeper.delete(self._name)
        self.last_reply = None

    async def _send(self, message: Message) -> Reply:
        (reply,) = [step async for step in self._turn(message, stream=False) if isinstance(step, Reply)]
        return reply

    async def _stream(self, message: Message) -> AsyncGenerator[str]:
        async with aclosing(self._turn(message, stream=True)) as steps:
            async for step in steps:
                if isinstance(step, str):
                    yield step

    async def _turn(self, message: Message, *, stream: bool) -> AsyncGenerator[str | Reply]:
        """Yields the text as it comes, then the reply. The history changes only at the very end."""
        if is_bypassed():
            raise RequestError("A session cannot be bypassed. Use the client itself, or set `report_only`.")
        options = {"model": self.model, **self._options, **_checked(message.options)}
        options = {key: value for key, value in options.items() if value is not None}
        if self._recall and recall_tool(self.api) not in options.get("tools", ()):
            options["tools"] = [*options.get("tools", ()), recall_tool(self.api)]
        chat = conversation(self._name, message.facts)
        await self._apply_changes()
        begun = await self._blocking(self._history.begin)
        turn = await self._blocking(self._new_items, message, begun.items, options)
        texts: list[str] = []

        for rounds_left in reversed(range(MAX_RECALL_ROUNDS + 1)):
            if not rounds_left:
                options["tool_choice"] = self._dialect.no_tools
            request = await self._blocking(self._request, [*begun.items, *turn], options)
            if stream:
                gap = "\n\n" if any(texts) else ""
                async with aclosing(self._streamed(chat, request)) as pieces:
                    async for response in pieces:
                        if isinstance(response, str):
                            yield gap + response
                            gap = ""
            else:
                with chat:
                    response = await settled(self._dialect.start(self._client, request, stream=False))
            answer = self._dialect.answer(response)
            turn += answer.items
            texts.append(text_of(answer.items))
            calls = self._dialect.open_calls(answer.items)
            apps_calls = tuple(call for call in calls if not self._is_recall(call, options))
            if apps_calls or not calls or not rounds_left:
                break
            await self._blocking(self._history.check_alive, begun, turn)
            turn += await self._blocking(self._results, [*begun.items, *turn], {}, options)

        assert chat.report is not None
        reply = Reply("\n\n".join(filter(None, texts)), response, chat.report, apps_calls, answer.cut_off)
        yield await self._blocking(self._commit, begun, turn, reply)

    async def _streamed(self, chat: Conversation, request: Json) -> AsyncGenerator[Any]:
        """Yields the text as it comes, then the whole response."""
        collector = self._dialect.collector()
        async with AsyncExitStack() as stack:
            with chat:  # never across a yield, where the app's own calls would fall inside it
                opened = await settled(self._dialect.start(self._client, request, stream=True))
                events = (
                    await stack.enter_async_context(opened)
                    if self._asynchronous
                    else stack.enter_context(opened)
                )
            async for event in events if self._asynchronous else _as_async(events):
                if text := collector.add(event):
                    yield text
            response = collector.response(events)
        if response is None:
            raise ReplyError(
                "The stream ended before the reply did, so the turn was not kept. Send it again."
            )
        yield response

    def _request(self, history: list[Json], options: Json) -> Json:
        return self._dialect.request(self.system, history, options, cache=self._cache)

    def _new_items(self, message: Message, history: list[Json], options: Json) -> list[Json]:
        said, given = self._user_message(message), message.tool_results or {}
        if not isinstance(given, Mapping):
            if not all(isinstance(item, dict) for item in given):
                raise RequestError("Give tool_results as a dict of each call's id to its result.")
            return [*plain(given), *said]
        awaited = [
            call.id for call in self._dialect.open_calls(history) if not self._is_recall(call, options)
        ]
        results = given or dict.fromkeys(awaited if said else (), NOT_RUN)
        if set(results) != set(awaited):
            raise RequestError(
                f"tool_results must answer exactly the pending calls, {awaited}, but answers {list(results)}. "
                "See the session's pending_calls."
            )
        if not (said or history):
            raise RequestError("There is nothing to send. Give a message.")
        return [*self._results(history, results, options), *said]

    def _user_message(self, message: Message) -> list[Json]:
        content, images = message.content, message.images
        images = images if isinstance(images, list | tuple) else [images]  # type: ignore[list-item]
        blocks = [self._dialect.image(image_url(image)) for image in images]
        if isinstance(content, str):
            if content.strip() and not blocks:
                return [{"role": "user", "content": well_formed(content)}]
            blocks += [self._format.text_block(well_formed(content))] if content.strip() else []
        elif isinstance(content, list | tuple) and all(
            isinstance(part, dict) and "type" in part for part in content
        ):
            blocks += plain(content)
        elif content is not None:
            raise RequestError(
                f"A message is text or a list of content blocks, not this {type(content).__name__}."
            )
        if content is not None and not blocks:
            raise RequestError("The message is empty. Give it some text or an image.")
        return [{"role": "user", "content": blocks}] if blocks else []

    def _results(self, history: list[Json], given: Mapping[str, object], options: Json) -> list[Json]:
        """An answer to each open call: the app's own, or else what the recall tool finds."""

        def recalled(call: ToolCall) -> object:
            return self.keeper.recall(
                self._request(history, options), self.api, call.input, conversation=self._name
            )

        calls = self._dialect.open_calls(history)
        return self._dialect.results(
            [(call, given[call.id] if call.id in given else recalled(call)) for call in calls]
        )

    def _is_recall(self, call: ToolCall, options: Json) -> bool:
        return call.name == RECALL and (self._recall or recall_tool(self.api) in (options.get("tools") or ()))

    def _commit(self, begun: Snapshot, turn: list[Json], reply: Reply) -> Reply:
        try:
            failure = self._history.commit(begun, turn)
        except TurnConflictError as conflict:
            conflict.reply = replace(reply, saved=False)
            raise
        if failure:
            degraded = (*reply.report.degraded, f"The session's turn is not saved yet. {failure}")
            reply = replace(reply, saved=False, report=reply.report.model_copy(update={"degraded": degraded}))
        self.last_reply = reply
        return reply


async def _as_async(events: Iterable[T]) -> AsyncIterator[T]:
    for event in events:
        yield event


def _shares(client: Any, keeper: Keeper) -> bool:
    try:
        return keeper_of(client) is keeper
    except TypeError:  # it is not wrapped
        return False


def _api_for(client: Any, api: Api | None) -> Api:
    """By default Responses at OpenAI itself, and Chat Completions, which every server speaks, elsewhere."""
    offered: tuple[Api, ...] = ("chat", "responses") if hasattr(client, "responses") else ("messages",)
    if api is None:
        return offered[-1] if client.base_url.host.endswith("api.openai.com") else offered[0]
    if api not in offered:
        choices = " or ".join(map(repr, offered))
        raise ConfigError(f"With {type(client).__name__}, api must be {choices}, not {api!r}.")
    return api


def _checked(options: Json) -> Json:
    for key in options.keys() & _RESERVED.keys():
        raise RequestError(f"A session does not take {key!r}: {_RESERVED[key]}.")
    if options.get("n") not in (None, 1):
        raise RequestError("A session does not take 'n': its history has room for one reply a turn.")
    return {**options, "tools": list(options["tools"])} if options.get("tools") else options
