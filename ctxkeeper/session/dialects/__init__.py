"""How a session writes to each API, and reads its replies."""

from ctxkeeper.session.dialects.base import Dialect
from ctxkeeper.session.dialects.chat import Chat
from ctxkeeper.session.dialects.messages import Messages
from ctxkeeper.session.dialects.responses import Responses

DIALECTS: dict[str, type[Dialect]] = {"chat": Chat, "responses": Responses, "messages": Messages}
