"""Reads the line after `%%gpumetrics`."""

import argparse
import io
import keyword
import re
import shlex
from typing import Any, NoReturn

from ..errors import OptionError
from ..options import Options

_EXPANDABLE = re.compile(
    r"(?P<doubled>\$\$|\{\{|\}\})|\$(?P<name>[^\W\d]\w*)|\$?\{(?P<expression>[^\W\d][^{}]*)\}"
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}. Type {self.prog}? for the options.")


def parser() -> argparse.ArgumentParser:
    made = Parser(prog="%%gpumetrics", add_help=False, allow_abbrev=False)
    made.add_argument("-o", dest="variable", metavar="NAME", help="store the Profile in NAME")
    Options.add_arguments(made)
    return made


def parse(line: str, namespace: dict[str, Any]) -> tuple[Options, str | None]:
    """The options, and the name given to `-o`."""
    arguments = parser().parse_args([_expanded(word, namespace) for word in words_of(line)])
    name = arguments.variable
    if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
        raise OptionError(f"-o needs the name of a variable, not {name!r}.")
    return Options.from_arguments(arguments), name


def words_of(line: str) -> list[str]:
    stream = io.StringIO(line)
    lexer = shlex.shlex(stream, posix=True)
    # shlex would also start a comment in the middle of a word, as in run#2.csv.
    lexer.whitespace_split, lexer.commenters = True, ""
    words = []
    try:
        while line[stream.tell() :].lstrip()[:1] not in ("", "#"):
            words.append(lexer.get_token() or "")
    except ValueError as error:
        raise OptionError(f"{error} in the options: {line}") from None
    return words


def _expanded(word: str, namespace: dict[str, Any]) -> str:
    def value(match: re.Match[str]) -> str:
        if match["doubled"]:
            return match[0][0]
        try:
            return str(eval(match["name"] or match["expression"], dict(namespace)))
        except Exception as error:
            raise OptionError(
                f"Cannot expand {match[0]}: {error}. For the characters themselves, "
                "write $$, {{ and }}."
            ) from None

    return _EXPANDABLE.sub(value, word)
