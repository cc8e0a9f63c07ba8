"""All of a session's logic, written once as coroutines. `chat` gives it its sync and async faces."""

import inspect
import logging
import secrets
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

from ctxkeeper.clients import keeper_of, wrap
from ctxkeeper.config.loading import ConfigLike
from ctxkeeper.context import Conversation, conversation, is_bypassed
from ctxkeeper.coroutines import blocking, each, entered, settled
from ctxkeeper.errors import ConfigError, RequestError, StoreError
from ctxkeeper.formats import Api
from ctxkeeper.formats.json import Json, plain
from ctxkeeper.keeper import Keeper
from ctxkeeper.recall import recall_tool
from ctxkeeper.session.cleanup import delete_when_dropped
from ctxkeeper.session.dialects import DIALECTS
from ctxkeeper.session.dialects.base import System, text_of
from ctxkeeper.session.given import Given, checked_options, opening_items, result_items, results_by_id
from ctxkeeper.session.history import History, Start
from ctxkeeper.session.reply import Reply, ReplyError, ToolCall, TurnConflictError
from ctxkeeper.session.running import Running
from ctxkeeper.store.memory import MemoryStore
from ctxkeeper.transcript import RECALL_TOOL

log = logging.getLogger("ctxkeeper")

T = TypeVar("T")

MAX_RECALL_ROUNDS = 6
_BROKE_OFF = "The stream ended before the reply did, so the turn was not kept. Send it again."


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
        self._dialect = DIALECTS[self.api](cache=cache)
        self._open_calls = Running[list[ToolCall]]([], self._dialect.open_calls)
        self._options = checked_options(options)
        self._recall = recall
        self._name = id or f"unnamed-session-{secrets.token_hex(12)}"
        self._changes: deque[Callable[[], object]] = deque()  # pins and forgets that nobody has awaited
        store = self.keeper.store if id else MemoryStore()
        self._history = History(
            store, self._name, self.api, opening_items(history, self.api, has_system=bool(system))
        )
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
        return self._apps_calls(self._open_calls.of(self._items()), self._options)

    @property
    def saved(self) -> bool:
        """Whether the store holds every turn."""
        return self._history.is_saved

    def _items(self) -> list[Json]:
        if not self._history.is_loaded:
            raise StoreError("The session has not read its history yet. First `await session.sync()`.")
        return self._history.items

    async def _blocking(self, work: Callable[..., T], *args: Any) -> T:
        return await blocking(work, *args, asynchronous=self._asynchronous)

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

    async def _send(self, given: Given) -> Reply:
        replies: list[Reply] = []
        async for _ in self._turn(given, stream=False, on_reply=replies.append):
            pass
        return replies[0]

    async def _turn(
        self, given: Given, *, stream: bool, on_reply: Callable[[Reply], object] = lambda reply: None
    ) -> AsyncGenerator[str]:
        """Yields a streamed reply's text as it comes. The history changes only at the very end."""
        if is_bypassed():
            raise RequestError("A session cannot be bypassed. Use the client itself, or set `report_only`.")
        options = self._turn_options(given)
        chat = conversation(self._name, given.facts)
        await self._apply_changes()
        begun = await self._blocking(self._history.begin)
        turn = await self._blocking(self._new_items, given, begun.items, options)
        texts: list[str] = []

        for rounds_left in reversed(range(MAX_RECALL_ROUNDS + 1)):
            if not rounds_left:
                options["tool_choice"] = self._dialect.no_tools
            request = await self._blocking(self._request, [*begun.items, *turn], options)
            if stream:
                collector, gap = self._dialect.collector(), "\n\n" if any(texts) else ""
                async with AsyncExitStack() as stack:
                    events = await self._start(chat, request, stack)
                    async for event in each(events):
                        if text := collector.add(event):
                            yield gap + text
                            gap = ""
                    if (response := collector.response(events)) is None:
                        raise ReplyError(_BROKE_OFF)
            else:
                response = await self._start(chat, request)
            kept = self._dialect.kept(response)
            turn += kept.items
            texts.append(text_of(kept.items))
            calls = self._dialect.open_calls((), kept.items)
            apps_calls = tuple(self._apps_calls(calls, options))
            if apps_calls or not calls or not rounds_left:
                break
            await self._blocking(self._history.check_alive, begun, turn)
            turn += await self._blocking(self._results, [*begun.items, *turn], {}, options)

        assert chat.report is not None
        reply = Reply("\n\n".join(filter(None, texts)), response, chat.report, apps_calls, kept.cut_off)
        on_reply(await self._blocking(self._commit, begun, turn, reply))

    async def _start(self, chat: Conversation, request: Json, stream: AsyncExitStack | None = None) -> Any:
        """The response or, given a stack to close it with, its stream."""
        with chat:  # never across a yield, where the app's own calls would fall inside it
            response = await settled(self._dialect.start(self._client, request, stream=stream is not None))
            return response if stream is None else await entered(stream, response)

    def _request(self, history: list[Json], options: Json) -> Json:
        return self._dialect.request(self.system, history, options)

    def _new_items(self, given: Given, history: list[Json], options: Json) -> list[Json]:
        said, answers = given.user_message(self.api, self._dialect), given.tool_results or {}
        if not isinstance(answers, Mapping):
            return [*result_items(answers), *said]
        awaited = [call.id for call in self._apps_calls(self._open_calls.of(history), options)]
        results = results_by_id(answers, awaited, user_spoke=bool(said))
        if not (said or history):
            raise RequestError("There is nothing to send. Give a message.")
        return [*self._results(history, results, options), *said]

    def _results(self, history: list[Json], given: Mapping[str, object], options: Json) -> list[Json]:
        """An answer to each open call: the app's own, or else what the recall tool finds."""

        def recalled(call: ToolCall) -> object:
            return self.keeper.recall(
                self._request(history, options), self.api, call.input, conversation=self._name
            )

        calls = self._open_calls.of(history)
        return self._dialect.results(
            [(call, given[call.id] if call.id in given else recalled(call)) for call in calls]
        )

    def _apps_calls(self, calls: list[ToolCall], options: Json) -> list[ToolCall]:
        """The calls, less those of the recall tool, which the session answers itself."""
        is_offered = self._recall or recall_tool(self.api) in (options.get("tools") or ())
        return [call for call in calls if not (is_offered and call.name == RECALL_TOOL)]

    def _turn_options(self, given: Given) -> Json:
        options = {"model": self.model, **self._options, **checked_options(given.options)}
        options = {key: value for key, value in options.items() if value is not None}
        if self._recall and recall_tool(self.api) not in options.get("tools", ()):
            options["tools"] = [*options.get("tools", ()), recall_tool(self.api)]
        return options

    def _commit(self, begun: Start, turn: list[Json], reply: Reply) -> Reply:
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
