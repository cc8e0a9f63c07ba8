"""Chats that hold their own history, on top of a wrapped client."""

from ctxkeeper.session.chat import AsyncChatSession, ChatSession
from ctxkeeper.session.reply import Reply, ReplyError, ToolCall, TurnConflictError

__all__ = ["AsyncChatSession", "ChatSession", "Reply", "ReplyError", "ToolCall", "TurnConflictError"]
