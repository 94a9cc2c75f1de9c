"""What MkDocs needs to build pages that are written to be read in the repository.

The navigation is the lists in ``docs/index.md``, so there is one list of pages, and a strict build
fails if a page is not in it. A file outside ``docs/`` that a page links to gets a page of its own.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
# A fenced block is matched too, so that what looks like a link inside it is passed over.
LINK = re.compile(r"```.*?```|\]\((?!\w+:)([^)#\s]+)", re.DOTALL)
LANGUAGES = {".py": "python", ".rs": "rust", ".c": "c", ".h": "c", ".cpp": "cpp", ".hpp": "cpp"}

# The file that each page outside docs/ was made from.
origins: dict[str, Path] = {}


def page_of(path: Path) -> str:
    """Where a file or a folder of the repository is in the site."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return f"repository/{path.relative_to(ROOT).as_posix()}.md"


def markdown_of(path: Path) -> str:
    if path.suffix == ".md":
        return path.read_text()
    head = f"---\nsearch: {{exclude: true}}\n---\n# `{path.relative_to(ROOT)}`\n\n"
    if path.is_dir():
        files = sorted(each for each in path.iterdir() if each.is_file())
        return head + "".join(f"- [`{each.name}`]({path.name}/{each.name})\n" for each in files)
    return f"{head}````{LANGUAGES.get(path.suffix, 'text')}\n{path.read_text()}````\n"


def on_config(config: MkDocsConfig) -> None:
    config.nav = [{"Home": "index.md"}]
    for section in (DOCS / "index.md").read_text().split("\n## ")[1:]:
        links = re.findall(r"^- \[(.*?)\]\((.*?)\)", section, re.MULTILINE)
        pages = [{title: page_of((DOCS / link).resolve())} for title, link in links]
        config.nav.append({section.splitlines()[0]: pages})


def on_files(files: Files, config: MkDocsConfig) -> Files:
    origins.clear()
    waiting = [(path, path.read_text()) for path in DOCS.rglob("*.md")]
    while waiting:
        origin, text = waiting.pop()
        for link in filter(None, LINK.findall(text)):
            path = (origin.parent / link).resolve()
            if path.exists() and not path.is_relative_to(DOCS) and page_of(path) not in origins:
                origins[page_of(path)] = path
                content = markdown_of(path)
                files.append(File.generated(config, page_of(path), content=content))
                if path.is_dir() or path.suffix == ".md":
                    waiting.append((path, content))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    here = page.file.src_uri
    folder = origins.get(here, DOCS / here).parent

    def moved(link: re.Match[str]) -> str:
        if not link[1]:
            return link[0]
        target = page_of((folder / link[1]).resolve())
        return f"]({os.path.relpath(target, os.path.dirname(here) or '.')}"

    is_source_code = here in origins and origins[here].is_file() and origins[here].suffix != ".md"
    return markdown if is_source_code else LINK.sub(moved, markdown)
