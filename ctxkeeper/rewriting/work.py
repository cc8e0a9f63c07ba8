"""One call, with all that the steps after intake need."""

from dataclasses import dataclass

from ctxkeeper.config.limits import Limits
from ctxkeeper.faults import Faults
from ctxkeeper.history.branch import Branch
from ctxkeeper.history.conversations import OpenConversation
from ctxkeeper.history.journal import Journal
from ctxkeeper.history.reader import Items
from ctxkeeper.prepared import Call
from ctxkeeper.prompt.turn import Turn
from ctxkeeper.providers.correction import Correction


@dataclass(frozen=True, slots=True)
class Work:
    """One call, open on its locked branch."""

    call: Call
    conversation: OpenConversation
    branch: Branch
    items: Items
    limits: Limits
    correction: Correction
    journal: Journal
    faults: Faults
    turn: Turn

    @property
    def shift(self) -> int:
        """From a position in the transcript to an index in the request."""
        return self.items.opening - self.turn.offset

    @property
    def is_bounded(self) -> bool:
        """False where the provider keeps the history within bounds, until it refuses a request after all."""
        call = self.call
        return bool(call.refusal) or not (
            call.format.provider_compacts(call.request) or self.turn.transcript.compactions
        )
