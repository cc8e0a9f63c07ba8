"""Reads a branch's new messages for the policies: indexes their passages, and captures the user's facts."""

from functools import partial
from typing import TYPE_CHECKING

from ctxkeeper.config import Policies
from ctxkeeper.faults import Faults
from ctxkeeper.history.branch import Branch
from ctxkeeper.history.conversations import OpenConversation
from ctxkeeper.policies.retrieval import Retrieval
from ctxkeeper.prepared import Call
from ctxkeeper.prompt.question import query_of
from ctxkeeper.store.base import Shelf
from ctxkeeper.transcript import Transcript

if TYPE_CHECKING:
    from ctxkeeper.retrieval.index import Index
    from ctxkeeper.retrieval.retriever import Retriever


class Study:
    def __init__(self, policies: Policies) -> None:
        self._policies = policies
        self._retrievers: list[Retriever] = []  # of threads that race to make one, all use the first's

    def index(
        self,
        conversation: OpenConversation,
        branch: Branch,
        anchor: int,
        delta_star: int,
        faults: Faults,
        *,
        wait: bool,
    ) -> None:
        transcript, settings = branch.transcript, self._policies.retrieval
        if settings and not branch.index and (wait or _will_be_searched(transcript, delta_star)):
            branch.index = self._new_index(settings, transcript, conversation.shelf)
        if branch.index:
            expected = "" if wait else query_of(transcript.messages[anchor].user_text)
            faults.attempt("index", partial(branch.index.update, wait=wait, expected=expected))

    def capture(self, call: Call, conversation: OpenConversation, branch: Branch, faults: Faults) -> None:
        state = self._policies.state_block
        if state and state.capture:
            branch.captured.update()
        if state and state.extractor and conversation.shelf:
            extract = partial(
                branch.captured.extract, call.ask, conversation.shelf, state.extractor, call.model
            )
            faults.attempt("extractor", extract)

    def _new_index(self, settings: Retrieval, transcript: Transcript, shelf: Shelf | None) -> "Index":
        # These load numpy and FAISS, which short chats never need.
        from ctxkeeper.retrieval.index import Index
        from ctxkeeper.retrieval.retriever import Retriever

        if not self._retrievers:
            self._retrievers.append(Retriever(settings))
        return Index(self._retrievers[0], transcript, shelf if shelf and shelf.store.durable else None)


def _will_be_searched(transcript: Transcript, delta_star: int) -> bool:
    """Whether it is a conversation, and not a one-shot request, and its start will soon leave Δ*."""
    return transcript.tokens > delta_star // 2 and any(
        message.role == "assistant" for message in transcript.messages
    )
