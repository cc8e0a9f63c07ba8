"""Keeps a chat's facts within the distance that a model uses well.

Names load on first use, so importing this package is quick and does no I/O.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctxkeeper.calls import ModelCall as ModelCall
    from ctxkeeper.clients import keeper_of as keeper_of
    from ctxkeeper.clients import wrap as wrap
    from ctxkeeper.config import Config as Config
    from ctxkeeper.config.loading import load_config as load_config
    from ctxkeeper.context import Conversation as Conversation
    from ctxkeeper.context import bypass as bypass
    from ctxkeeper.context import conversation as conversation
    from ctxkeeper.errors import BudgetError as BudgetError
    from ctxkeeper.errors import ConfigError as ConfigError
    from ctxkeeper.errors import ConflictError as ConflictError
    from ctxkeeper.errors import CtxKeeperError as CtxKeeperError
    from ctxkeeper.errors import FactError as FactError
    from ctxkeeper.errors import RequestError as RequestError
    from ctxkeeper.errors import StoreError as StoreError
    from ctxkeeper.facts import Fact as Fact
    from ctxkeeper.keeper import Keeper as Keeper
    from ctxkeeper.policies.base import Policy as Policy
    from ctxkeeper.prepared import Prepared as Prepared
    from ctxkeeper.prompt.blocks import Block as Block
    from ctxkeeper.prompt.view import View as View
    from ctxkeeper.recall import recall_tool as recall_tool
    from ctxkeeper.report import Report as Report
    from ctxkeeper.session import AsyncChatSession as AsyncChatSession
    from ctxkeeper.session import ChatSession as ChatSession
    from ctxkeeper.session import Reply as Reply
    from ctxkeeper.session import ReplyError as ReplyError
    from ctxkeeper.session import ToolCall as ToolCall
    from ctxkeeper.session import TurnConflictError as TurnConflictError

_NAMES = {
    "prompt.blocks": "Block",
    "calls": "ModelCall",
    "clients": "keeper_of wrap",
    "config": "Config",
    "config.loading": "load_config",
    "context": "Conversation bypass conversation",
    "errors": "BudgetError ConfigError ConflictError CtxKeeperError FactError RequestError StoreError",
    "facts": "Fact",
    "keeper": "Keeper",
    "prepared": "Prepared",
    "policies.base": "Policy",
    "recall": "recall_tool",
    "report": "Report",
    "session": "AsyncChatSession ChatSession Reply ReplyError ToolCall TurnConflictError",
    "prompt.view": "View",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:  # a type checker must not take every misspelt name for a real one
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'ctxkeeper' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"ctxkeeper.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
