"""What one endpoint's responses have taught us about one model."""

import logging
import time
from dataclasses import dataclass

from ctxkeeper.models import Profile, Sourced
from ctxkeeper.refusals import Overflow
from ctxkeeper.text import digest

log = logging.getLogger("ctxkeeper")

PLAUSIBLE_SCALE = (0.55, 4.0)
MOSTLY_TEXT = 0.9
DOUBTFUL_STEP = 1.15
SMALLEST_WINDOW = 512
TELLING_GROWTH = 200  # tokens
SHRINK = 0.75  # after a refusal that names no limit
GUESS_LIFETIME_SECONDS = 3_600


@dataclass(slots=True)
class Sent:
    """A request's size by our own count."""

    tokens: int
    certain: int  # the plain text among them
    is_whole: bool  # the provider reads this request, and nothing else
    rewrite: tuple[int, str]  # as `Rewrite.parent` names it
    # (certain, reported) for the last request that this one extends and that was surely read whole
    baseline: tuple[int, int] | None = None
    reported: int | None = None


class Correction:
    """Threads may race here: the worst outcome is one observation lost."""

    def __init__(self, profile: Profile, endpoint: str) -> None:
        self.scale = profile.token_ratio
        self.binds_reasoning = False
        self._profile = profile
        self._key = digest(endpoint, profile.name).hex()[:8]
        self._window: Sourced | None = None
        self._expires = float("inf")
        self._largest = 0

    @property
    def window(self) -> Sourced | None:
        """The window that the server stated or gave away. A guess lapses, so that a wrong one heals."""
        return self._window if time.monotonic() < self._expires else None

    @property
    def learned(self) -> tuple[str, float] | None:
        """The scale and whose it is, once usage has moved it."""
        return None if self.scale == self._profile.token_ratio else (self._key, self.scale)

    def inherit(self, learned: tuple[str, float] | None) -> None:
        """Start from another process's scale, so that a restart moves no limit and causes no cut."""
        if learned and learned[0] == self._key:
            self.scale = learned[1]

    def observe(self, sent: Sent, reported: int) -> None:
        sent.reported = reported
        if not sent.is_whole:
            return
        self._largest = max(self._largest, reported)
        grew = self._grew_as_expected(sent, reported)
        if grew or not sent.baseline:
            sent.baseline = sent.certain, reported
        if grew is False or reported < sent.certain * PLAUSIBLE_SCALE[0]:
            self._note_truncation(reported)
            return
        ratio = reported / sent.tokens
        if sent.certain < sent.tokens * MOSTLY_TEXT:
            # The error may lie in a guess, such as the size of a file. Blame text only for what it must.
            if ratio > self.scale:
                ratio = (
                    min(ratio, self.scale * DOUBTFUL_STEP) if sent.certain > sent.tokens / 2 else self.scale
                )
            else:
                ratio = min(reported / max(sent.certain, 1), self.scale)
        may_be_truncated = self._profile.assumed and not grew and sent.tokens >= 2 * SMALLEST_WINDOW
        if ratio < self.scale and may_be_truncated:
            return
        # Too low a scale gets requests refused, so it rises at once and falls slowly.
        weight = sent.tokens / (sent.tokens + 200) * (1 if ratio > self.scale else 0.3)
        if ratio <= PLAUSIBLE_SCALE[1]:  # where we have the tokenizer, text is never cheaper than we count
            self.scale += (max(ratio, 1.0 if self._profile.encoding else 0.0) - self.scale) * weight

    def overflowed(self, sent: Sent, overflow: Overflow, reply_tokens: int) -> Sourced:
        """Learn from a refusal. Returns the window to aim at in the retry."""
        is_trusted = sent.is_whole and sent.certain >= sent.tokens * MOSTLY_TEXT
        if overflow.prompt_tokens and is_trusted:
            self.scale = min(max(self.scale, overflow.prompt_tokens / sent.tokens), PLAUSIBLE_SCALE[1])
        size = sent.tokens * self.scale
        if overflow.window:
            stated = self._learn(Sourced(overflow.window, "the server's refusal"), float("inf"))
            if size + reply_tokens > overflow.window:
                return stated
        # By our count the request fitted, or no limit was named: all that is known is that it was too large.
        guess = Sourced(int(size * SHRINK) + reply_tokens, "a refusal that named no limit")
        if is_trusted and not overflow.window and size > SMALLEST_WINDOW:
            self._learn(guess, GUESS_LIFETIME_SECONDS)
        elif is_trusted and overflow.window:
            self.scale = min(self.scale / SHRINK, PLAUSIBLE_SCALE[1])
        return guess

    def _grew_as_expected(self, sent: Sent, reported: int) -> bool | None:
        if not sent.baseline or sent.certain < sent.tokens * MOSTLY_TEXT:
            return None
        added, read = sent.certain - sent.baseline[0], reported - sent.baseline[1]
        if added - read >= TELLING_GROWTH and read < added * 0.4:
            return False
        return True if added >= TELLING_GROWTH / 2 and read >= added * 0.6 else None

    def _note_truncation(self, reported: int) -> None:
        if reported >= SMALLEST_WINDOW and (self.window is None or self._largest < self.window.tokens):
            self._learn(Sourced(self._largest, "the most that the server has read"), GUESS_LIFETIME_SECONDS)
            log.warning(
                "The server of %s seems to drop old messages silently, and has read at most %d tokens. The budget "
                "is lowered to match. Enlarge the server's context, and set it as `context_window` under `models`.",
                self._profile.name,
                self._largest,
            )

    def _learn(self, window: Sourced, lifetime: float) -> Sourced:
        self._window, self._expires = window, time.monotonic() + lifetime
        return window
