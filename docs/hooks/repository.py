"""An MkDocs hook that brings files from outside docs/ into the site.

The pages are written to be read in the repository too, so they link to the README, the examples and the source.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"

_PAGES = {
    ROOT / "README.md": "index.md",
    ROOT / "README.zh.md": "zh/index.md",
    ROOT / "CHANGELOG.md": "changelog.md",
    ROOT / "CONTRIBUTING.md": "contributing.md",
}
# Code is matched first, so that what looks like a link inside it is passed over.
_CODE_OR_LINK = re.compile(r"^```.*?^```|`[^`\n]*`|\]\((?!https?:)(?P<path>[^)#\s]+)", re.MULTILINE | re.DOTALL)

_origins: dict[str, Path] = {}


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Adds a page for each file or folder outside docs/ that the manual links to."""
    _origins.clear()
    _origins.update({file.src_uri: DOCS / file.src_uri for file in files.documentation_pages()})
    unread = list(_origins.values())

    def add(path: Path) -> None:
        if not path.is_relative_to(DOCS) and path.exists() and _address(path) not in _origins:
            _origins[_address(path)] = path
            files.append(File.generated(config, _address(path), content=_markdown(path)))
            unread.append(path)

    for path in _PAGES:
        add(path)
    while unread:
        page = unread.pop()
        for match in _CODE_OR_LINK.finditer(_markdown(page)):
            if match["path"]:
                add((page.parent / match["path"]).resolve())


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Points each link at its target's place in the site."""
    folder = _origins[page.file.src_uri].parent

    def relink(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        address = _address((folder / match["path"]).resolve())
        return f"]({os.path.relpath(address, Path(page.file.src_uri).parent)}"

    return _CODE_OR_LINK.sub(relink, markdown)


def _address(path: Path) -> str:
    """Returns where a file or folder of the repository is in the site."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    # MkDocs leaves out names that start with a dot.
    return _PAGES.get(path) or f"repository/{path.relative_to(ROOT).as_posix().lstrip('.')}.md"


def _markdown(path: Path) -> str:
    """Returns a page as it is, a folder as a list of links, and any other file as a code block."""
    if path.suffix == ".md":
        return path.read_text("utf-8")
    heading = f"---\nsearch: {{exclude: true}}\n---\n# `{path.relative_to(ROOT).as_posix()}`\n\n"
    if path.is_dir():
        names = sorted(child.name for child in path.iterdir() if not child.name.startswith((".", "__")))
        return heading + "".join(f"- [`{name}`]({path.name}/{name})\n" for name in names)
    return f"{heading}````{path.suffix[1:]}\n{path.read_text('utf-8')}\n````\n"
