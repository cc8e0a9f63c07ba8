"""Replays saved conversations, and shows what ctxkeeper would do to them and what that would cost."""
