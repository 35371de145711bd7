"""`gpumetrics show` prints what `load` opens."""

import os
import subprocess
import sys

import pytest

from tests.recording.examples import DATA, gemm_run
from ze_streamer_magic import Profile, load
from ze_streamer_magic.cli import main

STREAMER = DATA / "peer_outputs" / "ze_metric_streamer.txt"
SHOW = [sys.executable, "-m", "ze_streamer_magic", "show"]


@pytest.fixture
def show(capsys):
    return lambda *arguments: (main(["show", *map(str, arguments)]), *capsys.readouterr())


def test_the_table_goes_to_standard_output_and_the_notes_do_not(show):
    path = DATA / "recordings" / "version1.gpumetrics"

    status, output, errors = show(path)

    assert (status, output) == (0, load(path).to_text() + "\n")
    assert "Note: A note.\n" in errors and "Partial result" in errors


def test_top_shortens_the_table_but_not_the_saved_file(show, tmp_path):
    _, output, _ = show(STREAMER, "--top", 1, "--save", tmp_path / "all")

    assert "gemm_up" in output and "gemm_down" not in output
    assert len(load(tmp_path / "all").kernels) == 12


def test_a_glob_joins_ranks(show, tmp_path):
    for rank in range(2):
        Profile(gemm_run(rank=rank)).save(tmp_path / f"run-{rank}")

    _, output, _ = show(tmp_path / "run-*")

    assert "gemm [rank 0]" in output and "gemm [rank 1]" in output


def test_a_file_cannot_send_escapes_to_the_terminal(show, tmp_path):
    escape = "\x1b]0;title\x07\x9b2J"
    Profile(gemm_run(names=[escape], notes=[escape])).save(tmp_path / "run")

    _, output, errors = show(tmp_path / "run")

    for text in (output, errors):
        assert "title" in text and text.replace("\n", "").isprintable()


def test_a_bad_file_gives_one_line_and_a_failing_status(show, tmp_path):
    status, output, errors = show(tmp_path / "absent")

    assert (status, output) == (1, "")
    assert errors == f"gpumetrics: Cannot open {tmp_path / 'absent'}: No such file or directory.\n"


def test_saving_over_a_file_that_is_being_shown_is_refused(show, tmp_path):
    (tmp_path / "run.txt").write_bytes(STREAMER.read_bytes())

    status, _, errors = show(tmp_path / "*.txt", "--save", tmp_path / "run.txt")

    assert status == 2 and "one of the files to show" in errors
    assert (tmp_path / "run.txt").read_bytes() == STREAMER.read_bytes()


def test_a_tools_output_can_be_piped_in():
    done = subprocess.run([*SHOW, "/dev/stdin"], input=STREAMER.read_bytes(), capture_output=True)

    assert done.stdout.decode() == load(STREAMER).to_text() + "\n"


def test_a_terminal_without_a_names_letters_gets_them_spelled_out(tmp_path):
    table = (DATA / "peer_outputs/ze_metric_streamer.txt").read_text().replace("gelu", "gëlu")
    (tmp_path / "table.txt").write_text(table, encoding="utf-8")
    command = [sys.executable, "-m", "ze_streamer_magic", "show", tmp_path / "table.txt"]

    shown = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})

    assert rb"g\xeblu" in shown


def test_a_reader_that_stops_early_causes_no_traceback():
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*SHOW, STREAMER], **pipes) as process:
        process.stdout.close()

        assert (process.stderr.read(), process.wait()) == (b"", 141)
