"""Make the lessons' notebooks: a version with the answers, and one for students without them.

The source of each is the script of the same name, in which `# %%` starts a cell and the tag
"answer" marks the cells that students do not get. Needs `pip install '.[course]'`.
"""

import argparse
from itertools import groupby
from pathlib import Path

import jupytext
import nbformat
from nbformat.v4 import new_code_cell, new_notebook

COURSE = Path(__file__).parent
CLONE = "../../.."
"""The clone, as seen from a notebook in it."""

INSTALL = """\
# This installs pmbandit if it is missing. SOURCE is the folder of a clone, or "git+" and a git URL.
from importlib.util import find_spec

SOURCE = {source!r}
if find_spec("pmbandit") is None:
    %pip install --quiet "{{SOURCE}}"\
"""
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def without_answers(cells):
    """Put one empty cell in the place of each answer."""
    kept = []
    for is_answer, group in groupby(cells, lambda cell: "answer" in cell.metadata.get("tags", ())):
        kept += [new_code_cell("# Your answer.")] if is_answer else group
    return kept


def as_text(cells):
    """Ids are numbered, so that the same source always gives the same file."""
    numbered = [
        nbformat.from_dict({**cell, "id": f"cell-{number}", "metadata": {}})
        for number, cell in enumerate(cells)
    ]
    return nbformat.writes(new_notebook(cells=numbered, metadata={"kernelspec": KERNEL})) + "\n"


def notebooks(source=CLONE):
    """Yield each notebook's path within the course, and its text."""
    for lesson in sorted(COURSE.glob("[0-9]*.py")):
        title, *rest = jupytext.read(lesson, fmt="py:percent").cells
        cells = [title, new_code_cell(INSTALL.format(source=source)), *rest]
        yield Path("answers", f"{lesson.stem}.ipynb"), as_text(cells)
        yield Path("students", f"{lesson.stem}.ipynb"), as_text(without_answers(cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=COURSE, help="where to write them")
    parser.add_argument("--source", help='where students install from, such as "git+https://..."')
    options = parser.parse_args()
    is_in_clone = options.folder.resolve() == COURSE.resolve()
    source = options.source or (CLONE if is_in_clone else COURSE.resolve().parents[1].as_posix())
    for name, text in notebooks(source):
        path = options.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        print(f"Wrote {path}")


if __name__ == "__main__":
    main()
