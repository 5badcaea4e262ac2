"""Made-up reviews, whose mood is known."""

import numpy as np

MOODS = {"superb": 1, "lovely": 1, "quick": 1, "awful": -1, "broken": -1, "late": -1}
FILLER = [
    "the",
    "box",
    "was",
    "and",
    "it",
    "came",
    "with",
    "my",
    "order",
    "on",
    "monday",
    "so",
    "i",
    "told",
    "her",
    "about",
    "this",
    "shop",
]
ODD_TEXTS = [
    "Superb, and quick!",
    None,
    "zzzz qqqq",
    "superbly   lovely\nlovely",
    "好吃 😀 \uff2c\uff21\uff34\uff25 ﬁne ½ Straße",
    '\'); DROP """ \\',
]


def reviews(rows, seed=0):
    """The column `review`, and each row's mood: what its words add up to, with a little noise."""
    random = np.random.default_rng(seed)
    texts, moods = [], []
    for _ in range(rows):
        telling = random.choice(list(MOODS), random.integers(1, 4), replace=False)
        texts.append(" ".join(random.permutation([*telling, *random.choice(FILLER, 6, False)])))
        moods.append(sum(MOODS[word] for word in telling) + random.normal(0, 0.3))
    return {"review": texts}, np.array(moods)
