"""The manual's links lead somewhere."""

import re

import pytest

from harness.program import CHECKOUT

INDEX = CHECKOUT / "docs/README.md"
MANUAL = sorted(CHECKOUT.glob("docs/*.md"))
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *MANUAL]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))


def links(page):
    """Each link's file, and its anchor or an empty string."""
    targets = re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text())
    return {((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_no_link_is_dead(page):
    assert [path for path, _ in links(page) if not path.exists()] == []


@each_page
def test_every_anchor_is_a_heading(page):
    assert [(path, name) for path, name in links(page) if name and name not in anchors(path)] == []


def test_the_readme_leads_to_every_page():
    assert (INDEX, "") in links(PAGES[0])
    assert set(MANUAL) - {path for path, _ in links(INDEX)} == {INDEX}


@each_page
def test_every_source_file_that_is_named_exists(page):
    named = re.findall(r"`((?:base|host|mapping|symbols|tests)/[a-z_/.]*)`", page.read_text())
    assert [path for path in named if not (CHECKOUT / path).exists()] == []
