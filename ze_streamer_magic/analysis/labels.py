"""Short, unique labels for kernel names, which in C++ can run to thousands of characters."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import count, zip_longest

MAX_WIDTH = 60
_MAX_PARSED = 20_000  # characters of one name
_MAX_MARKS = 4  # template arguments added to tell relatives apart

_PREAMBLE = re.compile(r"^(?:typeinfo name for |void )+|\(anonymous namespace\)::")
_HEAD = re.compile(r"(?:\w+::)*(\w+)(?=[<(]|$)")
# A word that is not a namespace, or a lambda with its number.
_WORD = re.compile(r"(?:unsigned |long )*-?\b\w+\b(?!::)|#\d+")
# Template arguments that say nothing about the operation: scalar types and generic wrappers.
_PLUMBING = re.compile(
    r"(?:unsigned |long )*"
    r"(?:void|bool|char|short|int|long|float|double|unsigned|signed|const|true|false|operator|"
    r"lambda\d*|auto|complex|_*(?:nv_)?(?:half|bfloat16)|Half|BFloat16|[Aa]rray|tuple|pair|vec|"
    r"handler|queue|event|(?:nd_)?(?:item|range)|id|gpu_kernel_impl\w*|\w*(?:Una|Bina)ryFunctor|"
    r"\w*OffsetCalculator|\w*Indexer|TensorIterator\w*|TensorListMetadata|ReduceOp|Scalar|"
    r"func_wrapper_t|(?:Load|Store)With\w+|\w*OpScalar\w*Functor|\w*OpList\w*Functor|"
    r"[-#]?\d\w*|\w{1,2})"
)


def short_labels(names: Sequence[str]) -> dict[str, str]:
    """A label for each distinct name. It keeps what identifies the operation."""
    distinct = list(dict.fromkeys(names))
    parsed = {name: _parse(name) for name in distinct}
    relatives: dict[str, list[str]] = defaultdict(list)
    for name in distinct:
        relatives[_label(*parsed[name][:2])].append(name)
    labels = {}
    for family in relatives.values():
        marks = _marks([parsed[name][2] for name in family])
        for name, own in zip(family, marks, strict=True):
            stem, subject, words = parsed[name]
            labels[name] = _label(stem, [*subject, *own] if words else subject)
    return dict(zip(distinct, numbered([labels[name] for name in distinct]), strict=True))


def numbered(labels: Sequence[str]) -> list[str]:
    """Adds " #2", " #3" to labels that came before."""
    taken, seen = set(labels), Counter[str]()
    numbers = defaultdict[str, "count[int]"](lambda: count(2))
    unique = []
    for label in labels:
        seen[label] += 1
        if seen[label] > 1:
            candidates = (f"{label} #{number}" for number in numbers[label])
            label = next(each for each in candidates if each not in taken)
            taken.add(label)
        unique.append(label)
    return unique


@lru_cache(maxsize=1024)  # cell after cell has the same kernels
def _parse(name: str) -> tuple[str, list[str], list[str]]:
    """The function's own name, the operation that it was made for, and all words after it."""
    text = _PREAMBLE.sub("", name[:_MAX_PARSED])
    head = _HEAD.match(text)
    is_plain = text == name and "::" not in text and not (head and text.endswith(")"))
    if not head or (is_plain and len(name) <= MAX_WIDTH + 20):
        return " ".join(name.split()) or "(unnamed)", [], []
    rest = text[head.end() :]
    arguments = _WORD.findall(_template_arguments(rest))
    subject = next(([word] for word in arguments if not _PLUMBING.fullmatch(word)), [])
    # Generated names spell their parameters out between underscores.
    own_words = head[1].split("_") if is_plain else re.findall(r"\w+", head[0])
    return head[1], subject, _WORD.findall(rest) + own_words


def _template_arguments(text: str) -> str:
    """`text` up to its parameter list. A lambda's kernel is named by all that follows."""
    if not text.endswith(")"):
        return text
    depth = 0
    for bracket in reversed(list(re.finditer(r"[()]", text))):
        depth += 1 if bracket[0] == ")" else -1
        if depth == 0:
            return text[: bracket.start()]
    return text


def _marks(word_lists: list[list[str]], depth: int = 0) -> list[list[str]]:
    """For each list, the few words at which it parts from the others."""
    marks: list[list[str]] = [[] for _ in word_lists]
    columns = enumerate(zip_longest(*word_lists, fillvalue=""))
    position, words = next(((at, each) for at, each in columns if len(set(each)) > 1), (0, ()))
    if depth == _MAX_MARKS:
        return marks
    branches: dict[str, list[int]] = defaultdict(list)
    for row, word in enumerate(words):
        branches[word].append(row)
    for word, rows in branches.items():
        later = _marks([word_lists[row][position + 1 :] for row in rows], depth + 1)
        for row, more in zip(rows, later, strict=True):
            marks[row] = [word, *more] if word else more
    return marks


def _label(stem: str, arguments: list[str]) -> str:
    if not arguments:
        return _shortened(stem, MAX_WIDTH)
    inside = _shortened(", ".join(arguments), MAX_WIDTH - 2 - min(len(stem), 16))
    room = MAX_WIDTH - 2 - len(inside)
    # What tells kernels apart is in the arguments, so the stem gives way, from its end.
    return f"{stem if len(stem) <= room else stem[: room - 1] + '…'}<{inside}>"


def _shortened(text: str, width: int) -> str:
    if len(text) <= width:
        return text
    tail = (width - 1) // 2
    return f"{text[: width - 1 - tail]}…{text[-tail:]}"
