"""The course's notebooks are current, hide their answers from students, and run in Jupyter."""

import runpy
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

COURSE = Path(__file__).parents[1] / "examples/course"
LESSONS = sorted(path.stem for path in COURSE.glob("[0-9]*.py"))


def read(version, lesson):
    return nbformat.read(COURSE / version / f"{lesson}.ipynb", as_version=4)


def test_the_notebooks_are_those_that_their_source_makes():
    made = dict(runpy.run_path(COURSE / "make_notebooks.py")["notebooks"]())
    stored = {p.relative_to(COURSE): p.read_text("utf-8") for p in COURSE.glob("*/[0-9]*.ipynb")}
    assert len(made) == 2 * len(LESSONS)
    assert stored == made, "run python examples/course/make_notebooks.py"


@pytest.mark.parametrize("lesson", LESSONS)
def test_students_get_the_whole_lesson_and_then_only_the_questions(lesson):
    theirs, whole = (
        [cell.source for cell in read(v, lesson).cells] for v in ("students", "answers")
    )
    first = next(place for place, text in enumerate(whole) if text.startswith("## Exercise"))
    questions = [text for text in whole if text.startswith("## Exercise")]
    assert theirs[:first] == whole[:first]
    assert theirs[first:] == [text for each in questions for text in (each, "# Your answer.")]
    assert "**Answer" not in "".join(theirs)
    assert "".join(whole).count("**Answer") == len(questions) == 2


def run(notebook, folder, monkeypatch):
    """Return what the cells wrote to standard error, which is where warnings go."""
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    # Over TCP, two kernels that start together can pick the same port.
    config = Config({"KernelManager": {"transport": "ipc", "ip": str(folder / "k")}})
    NotebookClient(notebook, config=config, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return "".join(output.text for output in outputs if output.get("name") == "stderr")


@pytest.mark.slow
@pytest.mark.parametrize("lesson", LESSONS)
def test_a_lesson_runs_without_a_warning(lesson, tmp_path, monkeypatch):
    notebook = read("answers", lesson)
    (setup,) = (cell for cell in notebook.cells if "QUICK = False" in cell.source)
    setup.source = setup.source.replace("QUICK = False", "QUICK = True")
    assert not run(notebook, tmp_path, monkeypatch)
    assert "image/png" in nbformat.writes(notebook)


@pytest.mark.slow
def test_a_planted_warning_is_seen(tmp_path, monkeypatch):
    cell = nbformat.v4.new_code_cell("import warnings; warnings.warn('In doubt')")
    assert "In doubt" in run(nbformat.v4.new_notebook(cells=[cell]), tmp_path, monkeypatch)
