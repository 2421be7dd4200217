import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def enforced_layers():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"][0]
    return [layer.split(" | ") for layer in contract["layers"]]


def test_the_architecture_page_lists_the_layers_that_are_enforced():
    section = (ROOT / "docs/architecture.md").read_text("utf-8").partition("## Layers")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert [re.findall(r"\w+", cell) for cell in cells] == enforced_layers()


def test_every_module_is_in_a_layer():
    modules = {path.relative_to(ROOT).parts[2].removesuffix(".py") for path in ROOT.glob("src/agentreach/**/*.py")}
    assert modules - {"__init__", "__main__"} == {name for layer in enforced_layers() for name in layer}
