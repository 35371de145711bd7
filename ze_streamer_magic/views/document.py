"""What a report says, apart from how: the same blocks become plain text or HTML."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .wording import printable

Bar = Sequence[tuple[float, str]]  # stacked parts: a percentage of the bar's length, and a colour


@dataclass(frozen=True)
class Cell:
    text: str = ""
    aside: str = ""  # follows the text quietly: an error bar or a mark
    bar: Bar = ()  # decoration: the numbers must be in some cell's text too
    tooltip: str = ""
    color: str = ""
    quiet: bool = False


@dataclass(frozen=True)
class Column:
    header: str
    cells: list[Cell]
    kind: Literal["number", "words", "code", "source", "bar"] = "number"
    tooltip: str = ""

    @property
    def aside_width(self) -> int:
        return max((len(cell.aside) for cell in self.cells), default=0)


@dataclass(frozen=True)
class Grid:
    columns: list[Column]
    picked: int | None = None  # the row that stands out


@dataclass(frozen=True)
class Headline:
    title: str
    facts: list[str]


@dataclass(frozen=True)
class Remarks:
    """Sentences, in which `backticks` mark what to type."""

    kind: Literal["warning", "reading", "note", "small print"]
    sentences: list[str]


Block = Grid | Headline | Remarks
SEPARATOR = " · "
_PREFIXES = {"warning": "! ", "reading": "* ", "note": "Note: ", "small print": ""}


def as_text(blocks: Sequence[Block]) -> str:
    return "\n\n".join(filter(None, ("\n".join(text_lines(block)) for block in blocks)))


def text_lines(block: Block) -> list[str]:
    if isinstance(block, Headline):
        return [printable(SEPARATOR.join([block.title, *block.facts]))]
    if isinstance(block, Grid):
        columns = [_padded(column) for column in block.columns if column.kind != "bar"]
        return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    prefix = _PREFIXES[block.kind]
    return [
        (" " * len(prefix) if number else prefix) + printable(line)
        for sentence in block.sentences
        for number, line in enumerate(sentence.split("\n"))
    ]


def _padded(column: Column) -> list[str]:
    aside_width = column.aside_width if column.kind == "number" else 0
    texts = [printable(column.header)]
    for cell in column.cells:
        aside = cell.aside.ljust(aside_width)
        texts.append(printable(f"{cell.text} {aside}" if aside else cell.text))
    width = max(map(len, texts))
    return [text.rjust(width) if column.kind == "number" else text.ljust(width) for text in texts]
