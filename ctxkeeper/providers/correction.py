"""What one endpoint's responses have taught us about one model.

Every conversation on that model shares it, so no single odd response may move it far.
"""

import logging
import time
from dataclasses import dataclass

from ctxkeeper.providers.models import Profile, Sourced
from ctxkeeper.providers.refusals import Overflow
from ctxkeeper.text import digest

log = logging.getLogger("ctxkeeper")

LEAST_SCALE, MOST_SCALE = 0.55, 4.0
MOSTLY_TEXT = 0.9
DOUBTFUL_RISE = 1.5  # over the model's usual ratio, where the error may lie in a guess
TEMPLATE_TOKENS = 60  # what a server may add to any request, whatever its size
TELLING_SIZE = 400  # tokens; a request of this size can double the scale, and a smaller one less
TELLING_GROWTH = 200
SMALLEST_WINDOW = 512
SHRINK = 0.75  # after a refusal that names no limit
GUESS_LIFETIME_SECONDS = 3_600


@dataclass(slots=True)
class Sent:
    """A request's size by our own count."""

    tokens: int
    certain: int  # the plain text among them
    is_whole: bool  # the provider reads this request, and nothing else
    link: tuple[
        str, tuple[int, str] | None
    ]  # whose count it is, and its rewrite as `Rewrite.parent` names it
    # (certain, reported) for the last request that this one extends and that was surely read whole
    baseline: tuple[int, int] | None = None
    stalls: int = 0  # how many requests since then have grown while their usage has not
    reported: int | None = None


class Correction:
    """Threads may race here: the worst outcome is one observation lost."""

    def __init__(self, profile: Profile, endpoint: str) -> None:
        self.scale = profile.token_ratio
        self.binds_reasoning = False
        self.window: Sourced | None = None  # as a refusal stated it
        self.key = digest(endpoint, profile.name).hex()[:8]
        self._profile = profile
        self._guess: Sourced | None = None
        self._guessed_at = 0.0
        self._largest = 0

    @property
    def guessed_window(self) -> Sourced | None:
        """A window that the server gave away. It lapses, so that a wrong guess heals."""
        return self._guess if time.monotonic() - self._guessed_at < GUESS_LIFETIME_SECONDS else None

    @property
    def learned(self) -> tuple[str, float] | None:
        """The scale and whose it is, once usage has moved it."""
        return None if self.scale == self._profile.token_ratio else (self.key, self.scale)

    def inherit(self, learned: tuple[str, float] | None) -> None:
        """Start from another process's scale, so that a restart moves no limit and causes no cut."""
        if learned and learned[0] == self.key:
            self.scale = learned[1]

    def observe(self, sent: Sent, reported: int) -> None:
        sent.reported = reported
        if not sent.is_whole:
            return
        self._largest = max(self._largest, reported)
        grew = _grew_as_expected(sent, reported)
        if grew or not sent.baseline:
            sent.baseline, sent.stalls = (sent.certain, reported), 0
        if grew is False or reported < sent.certain * LEAST_SCALE:
            sent.stalls += 1
            # A listed model is hosted, and a host that drops messages is rare enough to need more proof.
            if sent.stalls >= (1 if self._profile.assumed else 3) and reported >= SMALLEST_WINDOW:
                self._note_truncation()
            return
        may_be_truncated = self._profile.assumed and not grew and sent.tokens >= 2 * SMALLEST_WINDOW
        if not self._raise_scale(sent, reported) and not may_be_truncated:
            self._lower_scale(sent, reported)

    def overflowed(self, sent: Sent, overflow: Overflow, reply_tokens: int) -> Sourced:
        """Learn from a refusal. Returns the window to aim at in the retry."""
        is_trusted = sent.is_whole and sent.certain >= sent.tokens * MOSTLY_TEXT
        if overflow.prompt_tokens and is_trusted:
            self.scale = min(max(self.scale, overflow.prompt_tokens / sent.tokens), MOST_SCALE)
        size = sent.tokens * self.scale
        if overflow.window:
            self.window = Sourced(overflow.window, "the server's refusal")
            if size + reply_tokens > overflow.window:
                return self.window
        # By our count the request fitted, or no limit was named: all that is known is that it was too large.
        guess = Sourced(int(size * SHRINK) + reply_tokens, "a refusal for length")
        if is_trusted and size > SMALLEST_WINDOW:
            self._guess, self._guessed_at = guess, time.monotonic()
        return guess

    def _raise_scale(self, sent: Sent, reported: int) -> bool:
        """Too low a scale gets requests refused, so it rises at once."""
        ratio = (reported - TEMPLATE_TOKENS * (sent.tokens < TELLING_SIZE)) / sent.tokens
        most = 1 + sent.certain / TELLING_SIZE
        if sent.certain < sent.tokens * MOSTLY_TEXT:
            most = min(most, DOUBTFUL_RISE if sent.certain > sent.tokens / 2 else 1)
        if self.scale < ratio <= MOST_SCALE:
            self.scale = max(self.scale, min(ratio, most * self._profile.token_ratio))
        return ratio >= self.scale

    def _lower_scale(self, sent: Sent, reported: int) -> None:
        """It falls slowly, and only as far as it would if all that we guessed at were free."""
        # Where we have the tokenizer, text is never cheaper than we count.
        ratio = max(reported / max(sent.certain, 1), 1.0 if self._profile.encoding else 0.0)
        if ratio < self.scale:
            self.scale += (ratio - self.scale) * 0.3 * sent.tokens / (sent.tokens + TELLING_GROWTH)

    def _note_truncation(self) -> None:
        if not self.guessed_window or self._largest < self.guessed_window.tokens:
            self._guess = Sourced(self._largest, "the most that the server has read")
            self._guessed_at = time.monotonic()
            log.warning(
                "The server of %s seems to drop old messages silently, and has read at most %d tokens. The budget "
                "is lowered to match. Enlarge the server's context, and set it as `context_window` under `models`.",
                self._profile.name,
                self._largest,
            )


def _grew_as_expected(sent: Sent, reported: int) -> bool | None:
    if not sent.baseline or sent.certain < sent.tokens * MOSTLY_TEXT:
        return None
    added, read = sent.certain - sent.baseline[0], reported - sent.baseline[1]
    if added - read >= TELLING_GROWTH and read < added * 0.4:
        return False
    return True if added >= TELLING_GROWTH / 2 and read >= added * 0.6 else None
