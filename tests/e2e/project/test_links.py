"""The links, headings and paths that the README and docs/ name all exist."""

import re

import pytest
from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PLACEHOLDER = re.compile(r"[A-Z]{3}")  # as in tests/unit/FOLDER/

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def source_folders():
    """The top-level folders that the docs may name: not those that a build or a run makes."""
    return [
        folder
        for folder in ROOT.iterdir()
        if folder.is_dir() and not folder.name.startswith((".", "build", "shardq-"))
    ]


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_no_heading_comes_twice(page):
    """A link would lead only to the first."""
    found = anchors(page)
    assert not {anchor for anchor in found if found.count(anchor) > 1}


@each_page
def test_every_path_exists(page):
    tops = "|".join(folder.name for folder in source_folders())
    code = " ".join(re.findall(r"```.*?```|`.*?`", page.read_text(), re.DOTALL))
    paths = re.findall(rf"(?:[`\s]|\./)((?:{tops})/[\w./*-]*)", code)
    assert not [path for path in paths if not PLACEHOLDER.search(path) and not any(ROOT.glob(path))]


@each_page
def test_every_source_file_that_is_named_without_its_folder_exists(page):
    names = {file.name for folder in source_folders() for file in folder.rglob("*")}
    named = re.findall(r"`(\w+\.(?:c|h|py|proto))`", prose(page))
    assert not [name for name in named if not PLACEHOLDER.search(name) and name not in names]


def test_the_readme_leads_to_every_page():
    readme, *manual = PAGES
    assert set(manual) <= {ROOT / path for path, _ in links(readme)}
