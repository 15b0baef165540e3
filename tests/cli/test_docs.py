"""The manual's links lead somewhere."""

import re

import pytest

from harness.program import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def links(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    return {(page.parent / target).resolve() for target in targets}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_link_is_dead(page):
    assert [link for link in links(page) if not link.exists()] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - links(PAGES[0]) == set()
