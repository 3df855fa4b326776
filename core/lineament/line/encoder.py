"""Turns an encoder's counts, which may wrap, into counts that never do."""

from __future__ import annotations

from bisect import bisect_right

COMMON_MODULI = (1 << 16, 1 << 32, 1 << 64)  # These wraps are recognised from the first frame on.
# Any other wrap at a power of 2 or 10 is recognised when it makes the step look like the earlier ones.
_MODULI = sorted({*(1 << bits for bits in range(12, 65)), *(10**digits for digits in range(4, 20))})
USUAL_STEP_FACTOR = 2  # A usual step is at most this many times the largest earlier one.
MAX_STEP_SHARE = 0.25  # A step across a wrap is at most this share of the modulus.
MAX_STEP_GROWTH = 8  # Across an uncommon wrap, it is at most this many times the largest earlier step.


class Encoder:
    """Follows one encoder, signed or unsigned, in both directions."""

    def __init__(self, last_raw: int | None = None) -> None:
        self.last_raw = last_raw
        self.largest_step = 0
        self._low = self._high = last_raw or 0

    def step_to(self, raw: int, modulus: int | None) -> int:
        """Return the counts travelled since the last call. Without a `modulus`, a wrap is recognised by its size."""
        if self.last_raw is None:
            self.last_raw = self._low = self._high = raw
        self._low, self._high = min(self._low, raw), max(self._high, raw)
        step, self.last_raw = raw - self.last_raw, raw
        return _shortest(step, modulus) if modulus else self._unwrapped(step)

    def signed_count(self, modulus: int | None) -> int:
        """Return the last count, as a negative number if it lies just before a wrap."""
        raw = self.last_raw or 0
        return _shortest(raw, modulus or next((each for each in COMMON_MODULI if each > abs(raw)), COMMON_MODULI[-1]))

    def record_step(self, step: int) -> None:
        """Note a true step. One long gap between two frames must not make a later jump look usual."""
        limit = USUAL_STEP_FACTOR * self.largest_step or abs(step)
        self.largest_step = max(self.largest_step, min(abs(step), limit))

    def is_unusually_long(self, step: int) -> bool:
        return abs(step) > USUAL_STEP_FACTOR * self.largest_step

    def _unwrapped(self, step: int) -> int:
        if not self.is_unusually_long(step):
            return step
        first = bisect_right(_MODULI, self._high - self._low)  # The modulus exceeds the range that was seen.
        for modulus in _MODULI[first : first + 2]:
            wrapped = _shortest(step, modulus)
            usual = modulus in COMMON_MODULI or abs(wrapped) <= MAX_STEP_GROWTH * self.largest_step
            if wrapped != step and usual and abs(wrapped) <= MAX_STEP_SHARE * modulus:
                return wrapped
        return step


def _shortest(step: int, modulus: int) -> int:
    """Return the step of the smallest size that is congruent to this one."""
    return (step + modulus // 2) % modulus - modulus // 2
