"""Weighted counts of the values that are not zero, taken from an activity's bits for 16 steps at once."""

from typing import NamedTuple

import numpy as np

from signal_sgn.sim.activity import STEP_LANES, WORD_BITS, pack_words
from signal_sgn.sim.kernels import kernel
from signal_sgn.simd import count_bits, item, load, splat, store


def terms_of(weights: np.ndarray, first_word: int) -> np.ndarray:
    """[joints, channels] as rows of (word, mask, weight).

    The weights in a word are nearly equal, so it takes their largest, less each bit of their shortfalls.
    """
    joints, channels = weights.shape
    by_word = np.zeros((joints, channels + -channels % WORD_BITS), np.int32)
    by_word[:, :channels] = weights
    by_word = by_word.reshape(-1, WORD_BITS)
    words = np.flatnonzero(by_word.any(axis=1))
    present, largest = by_word[words] > 0, by_word[words].max(axis=1, keepdims=True)
    shortfalls = (largest - by_word[words]) * present
    powers = 1 << np.arange(int(shortfalls.max(initial=0)).bit_length())
    terms = np.empty((len(words), 1 + len(powers), 3), np.int32)
    terms[..., 0] = first_word + words[:, None]
    terms[..., 1:2] = pack_words(
        np.hstack([present[:, None], shortfalls[:, None] & powers[:, None] > 0])
    ).view(np.int32)
    terms[:, :1, 2], terms[:, 1:, 2] = largest, -powers
    return terms[terms[..., 1] != 0]


class Census(NamedTuple):
    terms: np.ndarray
    starts: np.ndarray  # of each question's terms

    @classmethod
    def of(cls, questions: list[np.ndarray]) -> "Census":
        terms = np.concatenate([np.zeros((0, 3), np.int32), *questions])
        return cls(terms, np.cumsum([0, *map(len, questions)]))

    def take(self, bits: np.ndarray) -> np.ndarray:
        """[questions, steps]"""
        return _take(bits.view(np.int32), self.terms, self.starts)


@kernel
def _take(bits: np.ndarray, terms: np.ndarray, starts: np.ndarray) -> np.ndarray:
    steps = bits.shape[1]
    answers = np.empty((len(starts) - 1, steps), np.int32)
    for question in range(len(answers)):
        for step in range(0, steps, STEP_LANES):
            count = splat(np.int32(0), STEP_LANES)
            for term in range(starts[question], starts[question + 1]):
                chosen = load(bits, item(terms, 3 * term) * steps + step, STEP_LANES) & item(
                    terms, 3 * term + 1
                )
                count += count_bits(chosen) * item(terms, 3 * term + 2)
            store(answers, question * steps + step, count)
    return answers
