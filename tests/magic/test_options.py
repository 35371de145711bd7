import shlex
from dataclasses import fields

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ze_streamer_magic.magics.arguments import parse
from ze_streamer_magic.options import Options


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("run{n}.csv", "run3.csv"),
        ("$n-${n}x", "3-3x"),
        ("'{n + 1}'", "4"),
        ("$text", "a b # {n} it's"),
        ("a{2}$", "a{2}$"),
        ("{n}a{2}$", "3a{2}$"),
        ("$$n{{n}}", "$n{n}"),
        ("run#2", "run#2"),
        ("'#2'  # it's {missing} --nonesuch", "#2"),
    ],
)
def test_words_are_split_and_then_expanded(typed, meant):
    assert parse(f"--group {typed}", {"n": 3, "text": "a b # {n} it's"})[0].group == meant


@given(st.text(min_size=1))
def test_any_text_can_be_given_by_a_variable_or_escaped(text):
    escaped = "".join(each * 2 if each in "${}" else each for each in text)
    for typed in ("$text", shlex.quote(escaped)):
        assert parse(f"--group=x{typed} # note", {"text": text})[0].group == f"x{text}"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--nonesuch", "--nonesuch"),
        ("--period 5", "unit"),
        ("--repeat 0", "repeat"),
        ("-o class", "name of a variable"),
        ("--top {missing}", "'missing' is not defined"),
        ("--group 'open", "quotation"),
        ("--save absent/run.csv", "absent"),
    ],
)
def test_a_bad_option_is_named_and_the_body_does_not_run(kernel, line, cause):
    reply = kernel.run(f"%%gpumetrics {line}\nran = True")
    assert (reply.status, reply.content["ename"]) == ("error", "UsageError")
    assert cause in reply.stderr
    assert not kernel.value("'ran' in globals()")
    assert kernel.run("%%gpumetrics --quiet # a note\npass").status == "ok"


def test_repeat_runs_the_body_again_and_shows_the_last_value(kernel):
    kernel.run("runs = 0; n = 3")
    assert kernel.run("%%gpumetrics --repeat {n} --quiet\nruns += 1\nruns").results == ["3"]


def test_repeat_stops_at_an_error(kernel):
    kernel.run("runs = 0")
    reply = kernel.run("%%gpumetrics --repeat 5 -o p\nruns += 1\nassert runs < 2")
    assert len(reply.tracebacks) == 1
    assert kernel.value("(runs, p.partial)") == (2, True)


def test_quiet_still_stores_and_saves(kernel):
    reply = kernel.run("%%gpumetrics --quiet -o p --save kept.gpumetrics\nimport ze_streamer_magic")
    assert reply.outputs == []
    assert kernel.value("ze_streamer_magic.last() is p")
    assert kernel.value("ze_streamer_magic.load('kept.gpumetrics').setup_ns == p.setup_ns")


def test_help_lists_every_option(kernel):
    (page,) = kernel.run("%%gpumetrics?").content["payload"]
    assert all(f"--{option.name}" in page["data"]["text/plain"] for option in fields(Options))


def test_gpuinfo_gives_the_inventory(kernel):
    assert kernel.run("found = %gpuinfo  # a note").status == "ok"
    assert kernel.value("type(found.devices).__name__") == "DataFrame"
