"""What cron, CI and other people's code do to a process: odd streams, locales and exceptions."""

import os

import pytest


def reopened(descriptor, path):
    """Options that start the command with one standard stream closed, or pointed at a device."""

    def apply():
        os.dup2(os.open(path, os.O_WRONLY), descriptor) if path else os.close(descriptor)

    return {"preexec_fn": apply}


@pytest.mark.parametrize(("path", "cause"), [(None, "it is closed"), ("/dev/full", "No space left")])
def test_a_report_that_cannot_reach_standard_output_replaces_no_file(report, path, cause):
    report.demand(csv={"path": "-"})
    report.fails(f"cannot write standard output: {cause}", **reopened(1, path))


def test_a_reader_may_close_the_pipe_early(report):
    report.loader("return [{'n': n} for n in range(30_000)]")
    report.demand(csv={"path": "-"})
    with report.started() as run:
        assert run.stdout.readline() == "n\n"
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == ("", 0)
    assert report.published()["book.xlsx"].startswith(b"PK")


@pytest.mark.parametrize("descriptor", [0, 1])
def test_a_stream_that_no_report_needs_may_be_closed(report, descriptor):
    report.run(**reopened(descriptor, None))
    assert (report.lines(), report.cells()) == ([["1"]], [[1]])


def test_an_ascii_locale_and_odd_names(report):
    name = "-Zoë's 区域 *%s\n.csv"
    report.loader("return [{'n': 'Zoë 区域'}]")
    report.demand(csv={"path": f"out/{name}"}, sheet="区域")
    report.run(env={"LC_ALL": "C"})
    assert report.project.csv(f"out/{name}") == [["n"], ["Zoë 区域"]]
    assert report.project.sheets("out/book.xlsx") == {"区域": [["n"], ["Zoë 区域"]]}
    report.fails("cannot be spelt in ascii", "PYTHONUTF8=1", env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    report.demand(csv={"filename": "x" * 300})
    report.fails("cannot write", "File name too long")


@pytest.mark.parametrize("ending", ["SystemExit", "BrokenPipeError", "EOFError"])
def test_no_exception_of_a_loader_passes_for_success_or_goes_unexplained(report, ending):
    report.loader(f"yield {{'n': 1}}\nraise {ending}")
    report.fails("source 'main'", ending)
