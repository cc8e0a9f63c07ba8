"""Lists a named conversation's captured facts outside any request."""

from collections.abc import Sequence

from ctxkeeper.facts import Fact
from ctxkeeper.faults import Faults
from ctxkeeper.formats import format_of
from ctxkeeper.history import seen
from ctxkeeper.history.conversations import Conversations
from ctxkeeper.prepared import Call
from ctxkeeper.rewriting.intake import Intake


def captured_facts(name: str, conversations: Conversations, intake: Intake) -> Sequence[Fact]:
    """Those of its latest request, whether this worker or another took that."""
    shelf = conversations.open(name, None, Faults(), save=False).shelf
    # A one-shot request under the same name, such as for a title, is not the conversation.
    latest = max(
        reversed(conversations.branches.of(name)),
        key=lambda branch: len(branch.items) > 1,
        default=None,
    )
    if latest and not (shelf and shelf.store.durable):
        return latest.captured.facts
    if not (stored := shelf and seen.stored_history(shelf)):
        return ()
    api, history = stored
    request = {"model": latest.model if latest else "", format_of(api).history_key: history}
    with intake.opened(Call(request, api, name, is_preview=True)) as work:
        return work.turn.captured if work else ()
