"""The reasons, thresholds and lists of FineWeb's four filters, as in datatrove 0.10.1 with its defaults."""

from enum import IntEnum


class Reason(IntEnum):
    """Why a document is dropped. In lower case, each name is datatrove's."""

    KEPT = 0
    EMPTY = 1
    # Gopher's repetition filter
    DUP_PARA_FRAC = 2
    DUP_PARA_CHAR_FRAC = 3
    DUP_LINE_FRAC = 4
    DUP_LINE_CHAR_FRAC = 5
    TOP_2_GRAM = 6
    TOP_3_GRAM = 7
    TOP_4_GRAM = 8
    DUPLICATED_5_N_GRAMS = 9
    DUPLICATED_6_N_GRAMS = 10
    DUPLICATED_7_N_GRAMS = 11
    DUPLICATED_8_N_GRAMS = 12
    DUPLICATED_9_N_GRAMS = 13
    DUPLICATED_10_N_GRAMS = 14
    # Gopher's quality filter
    GOPHER_SHORT_DOC = 15
    GOPHER_LONG_DOC = 16
    GOPHER_BELOW_AVG_THRESHOLD = 17
    GOPHER_ABOVE_AVG_THRESHOLD = 18
    GOPHER_TOO_MANY_HASHES = 19
    GOPHER_TOO_MANY_ELLIPSIS = 20
    GOPHER_TOO_MANY_BULLETS = 21
    GOPHER_TOO_MANY_END_ELLIPSIS = 22
    GOPHER_BELOW_ALPHA_THRESHOLD = 23
    GOPHER_ENOUGH_STOP_WORDS = 24
    # C4's filter
    LOREM_IPSUM = 25
    CURLY_BRACKET = 26
    TOO_FEW_SENTENCES = 27
    # FineWeb's own filter
    LINE_PUNCT_RATIO = 28
    SHORT_LINE_RATIO = 29
    CHAR_DUP_RATIO = 30
    LIST_RATIO = 31


def _characters(ranges: str) -> frozenset[str]:
    bounds = [[int(code, 16) for code in each.split("-")] for each in ranges.split()]
    return frozenset(chr(code) for each in bounds for code in range(each[0], each[-1] + 1))


TOP_NGRAM_LIMITS = ((2, 0.2, Reason.TOP_2_GRAM), (3, 0.18, Reason.TOP_3_GRAM), (4, 0.16, Reason.TOP_4_GRAM))
"""n, the largest share of the text that its commonest n-gram may take, and the reason."""
DUPLICATE_NGRAM_LIMITS = (
    (5, 0.15, Reason.DUPLICATED_5_N_GRAMS),
    (6, 0.14, Reason.DUPLICATED_6_N_GRAMS),
    (7, 0.13, Reason.DUPLICATED_7_N_GRAMS),
    (8, 0.12, Reason.DUPLICATED_8_N_GRAMS),
    (9, 0.11, Reason.DUPLICATED_9_N_GRAMS),
    (10, 0.10, Reason.DUPLICATED_10_N_GRAMS),
)
"""Likewise, for the share that the repeats of all n-grams may take."""

STOP_WORDS = ("the", "be", "to", "of", "and", "that", "have", "with")
POLICY_PHRASES = ("terms of use", "privacy policy", "cookie policy", "uses cookies", "use of cookies", "use cookies")
C4_LINE_ENDS = ".?!\"'"
CLOSERS = "\"'”’)]"
"""What may stand between the mark that ends a sentence and the space after it."""

PUNCTUATION = _characters(
    "0-8 B-1F 21-2F 3A-40 5B-60 7B-9F AB B4 BB 2013-2014 2019 201C-201E 2026 2236 2501 25BA 3001-3002 3008-300D "
    "3010-3011 FF01 FF05 FF08-FF09 FF0C FF0E FF11 FF1A-FF1B FF1F FF5E"
)
TERMINAL_MARKS = _characters(
    "21 2E 3F 589 61D-61F 6D4 700-702 7F9 837 839 83D-83E 964-965 104A-104B 1362 1367-1368 166E 1735-1736 17D4-17D6 "
    "17D9-17DA 1803 1809 1944-1945 1AA8-1AAB 1B5A-1B5B 1B5E-1B5F 1B7D-1B7E 1C3B-1C3C 1C7E-1C7F 203C-203D 2047-2049 "
    "2E2E 2E3C 2E53-2E54 3002 A4FF A60E-A60F A6F3 A6F7 A876-A877 A8CE-A8CF A92F A9C8-A9C9 AA5D-AA5F AAF0-AAF1 ABEB "
    "FE52 FE56-FE57 FF01 FF0E FF1F FF61 10A56-10A57 10F55-10F59 10F86-10F89 11047-11048 110BE-110C1 11141-11143 "
    "111C5-111C6 111CD 111DE-111DF 11238-11239 1123B-1123C 112A9 1144B-1144C 115C2-115C3 115C9-115D7 11641-11642 "
    "1173C-1173E 11944 11946 11A42-11A43 11A9B-11A9C 11C41-11C42 11EF7-11EF8 11F43-11F44 16A6E-16A6F 16AF5 "
    "16B37-16B38 16B44 16E98 1BC9F 1DA88"
)
