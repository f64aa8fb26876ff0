"""Print pip constraints that hold each dependency to the lowest series that is stated."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    if lowest := re.match(r"([\w-]+)>=([\d.]+)", requirement):
        print(f"{lowest[1]}=={lowest[2]}{'.0' * ('.' not in lowest[2])}.*")
