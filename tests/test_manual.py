"""Every example in the README, the manual and the vignettes runs, and prints what its page shows.

A page's ``pycon`` blocks are one session, run in a temporary copy of the repository's data folders.
To replace the committed figures with the ones that the pages draw:

    UPDATE_FIGURES=1 pytest tests/test_manual.py
"""

import doctest
import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import matplotlib.pyplot as plt
import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("vignettes/*.md"))]
DATA, FIGURES = ("vignettes/data", "tests/datasets"), ("vignettes/figures", "docs/figures")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def examples_in(page):
    examples = []
    for block in tokens_of(page):
        if block.type == "fence" and block.info.strip() == "pycon":
            # Pages show an empty line of output as it prints.
            session = re.sub(r"(?m)^$(?=\n(?!>>>|\Z))", "<BLANKLINE>", block.content)
            for example in doctest.DocTestParser().get_examples(session, name_of(page)):
                example.lineno += block.map[0] + 1
                examples.append(example)
    return examples


def links_in(page):
    """The file and the fragment of each link or image that stays within the repository."""
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    addresses = [urlsplit(x) for t in inline if (x := t.attrGet("href") or t.attrGet("src"))]
    return [
        (
            (page.parent / unquote(address.path)).resolve() if address.path else page,
            address.fragment,
        )
        for address in addresses
        if not address.scheme
    ]


def anchors_in(page):
    tokens = tokens_of(page)
    headings = [tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples_in(page)], ids=name_of)
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch):
    for folder in DATA:
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for folder in FIGURES:
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    session = doctest.DocTest(
        examples_in(page), {"__name__": "__main__"}, page.stem, str(page), 0, None
    )
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    )
    report = []
    runner.run(session, out=report.append)
    plt.close("all")
    assert not runner.failures, "".join(report)

    drawn = {x.relative_to(tmp_path) for folder in FIGURES for x in (tmp_path / folder).iterdir()}
    if page.parent.name == "vignettes":
        shown = {x.relative_to(ROOT) for x, _ in links_in(page) if x.parent.name == "figures"}
        assert shown == drawn, "a vignette shows the figures that its own code draws"
    if os.environ.get("UPDATE_FIGURES"):
        for figure in drawn:
            (ROOT / figure).parent.mkdir(exist_ok=True)
            shutil.copyfile(figure, ROOT / figure)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    for target, fragment in links_in(page):
        assert target.exists(), f"{target} does not exist"
        if fragment and target.suffix == ".md":
            assert unquote(fragment) in anchors_in(target), f"{target} has no heading #{fragment}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_session_escapes_the_test(page):
    others = [t for t in tokens_of(page) if t.type in ("fence", "code_block") and t.info != "pycon"]
    assert not [block.content for block in others if block.content.startswith(">>> ")]
