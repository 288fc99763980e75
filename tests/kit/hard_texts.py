"""Seeded texts that are hard for the text kernels."""

import random
import string

HARD_PIECES = [
    *"aAbBeEkK019_",
    *string.punctuation,
    *" " * 12,
    *"\n" * 4,
    *"\t\r\v\f\x00\x1c\x1f\x7f\x85\xa0\u1680\u2000\u2028\u2029\u3000\u200b\ufeff\xad",  # spaces, and some that are not
    *"ΣΣΣσςΑοİıſßẞǅǄªʰⅣⓐ𝐀\N{KELVIN SIGN}\N{ANGSTROM SIGN}",  # letter case
    *"\u0301\u0301\u0323\u0327\u0334\u0345\u0344\u0f73\u05b0\U0001d165",  # marks of several combining classes
    *"éẠṩΐᾇ≠\u037e각が\U0001d160\uf9b2",  # NFD takes these apart
    *"½²万٣５…•–▪”’“。।！👍\U000e0041\U0010ffff",
    *["...", "--", "\r\n", "\n\n", "[1]", "[٣]", "[]", "[edit]", "[citation needed]", "[Edit]"],
    *[
        "the",
        "The",
        " of ",
        "Lorem ipsum",
        "lorem ıpsum",
        "LOREM, ipſum",
        " JavaScript ",
        "java-script",
        "bad ",
        "very ",
    ],
    *["Terms of Use", "use coo\N{KELVIN SIGN}ies", "privacy polİcy"],
]


def hard_texts(seed, count):
    """Jumbles of `HARD_PIECES`. Each draws on a few of them, so that words and n-grams repeat."""
    rng = random.Random(seed)
    for _ in range(count):
        pieces = [" ", *rng.sample(HARD_PIECES, rng.choice([1, 2, 4, 10, 60]))]
        yield "".join(rng.choices(pieces, k=rng.choice([1, 2, 3, 8, 30, 200])))


def random_words(rng, count, lengths=(3, 8)):
    return ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(*lengths))) for _ in range(count)]


def flawed_pages(seed, count):
    """Pages of prose, each with a few flaws of random strength, so that FineWeb's rules are met from both sides."""
    rng = random.Random(seed)

    def sometimes(strongest):
        return rng.uniform(0, strongest) if rng.random() < 0.12 else 0

    for _ in range(count):
        lengths = rng.choice([(3, 8)] * 10 + [(1, 4), (8, 14)])
        vocabulary = random_words(rng, 300, lengths) + rng.choice([["the", "of", "with"] * 9] * 9 + [["the"] * 9])
        oddity, odd_share = rng.choice(["#", "...", "…", "12", "it's", "3.5", "a-b", None, None]), sometimes(0.4)
        phrase, phrase_share = rng.choices(vocabulary, k=rng.randint(2, 11)), sometimes(0.9)
        bullets, ellipses, unended, copies = sometimes(3), sometimes(0.6), sometimes(3), sometimes(0.6)
        longest, gap = rng.choice([4, 6, 25, 25, 25, 25]), rng.choice(["\n"] * 6 + ["\n\n"] * 3 + ["\r\n", "\u2028"])
        lines = []
        for _ in range(rng.choice([4, 10, 10, 25])):
            words = rng.choices(vocabulary, k=rng.randint(2, longest))
            words = [oddity or rng.choice(HARD_PIECES) if rng.random() < odd_share else word for word in words]
            words += phrase if rng.random() < phrase_share else []
            words += [rng.choice(HARD_PIECES)] if rng.random() < 0.15 else []
            start = rng.choice(["• ", " - "]) if rng.random() < bullets else ""
            end = "… " if rng.random() < ellipses else "" if rng.random() < unended else rng.choice([".", "?", '."'])
            lines.append(rng.choice(lines) if lines and rng.random() < copies else start + " ".join(words) + end)
        yield gap.join(lines)
