"""A reply is shown as it was written."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from annotation.rating import rendering
from annotation.rating.rendering import rendered
from persona_core.text.conversations import Transcript, Utterance
from tests.support.studies import Visitor, campaign_on, imported, pair_rows


def as_read(text):
    """The text that a browser lays out, with a line break between blocks."""
    page = re.sub(r"</?(?:p|li|tr|td|th|hr|pre|br)\b[^>]*>|</mtr>", "\n", rendered(text))
    page = re.sub(r"\n\s*", "\n", html.unescape(re.sub(r"<[^>]*>", "", page)))
    return page.replace("−", "-").strip()


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (r"\[5 \times 3 = 15 \\ 15 + 2 = 17\]", "5×3=15\n15+2=17"),
        ("$$\n5 \\times 3 = 15\n15 + 2 = 17\n$$", "5×3=15\n15+2=17"),
        (r"\[\begin{aligned} x &= 15 \\[2pt] &= 17 \end{aligned}\]", "x=15\n=17"),
        ("\\begin{align*}\nx &= 1 \\\\\ny &= 2\n\\end{align*}", "x=1\ny=2"),
        (r"$$ 9 \times \$2 = \$18 $$", "9×$2=$18"),
        (r"so $ \frac{1}{2} $ of it", "so 12 of it"),
        (r"\boxed{\text{\$18}}", "$18"),
        (r"\(15 \quad 17\) and \(1 2\)", "15\u200317 and 1\u20092"),
        ("2**3 and 4**2", "2**3 and 4**2"),
        ("5 *3* 2", "5 *3* 2"),
        ("  120\n-  48\n-----\n   72", "120\n-  48\n-----\n72"),
        ("120\n- 48\n+ 2", "120\n- 48\n+ 2"),
        ("1. a\n1. b\n7) c", "1. a\n1. b\n7) c"),
        ("18.", "18."),
        ("> 5", "> 5"),
        ("$ 5 and $ 10", "$ 5 and $ 10"),
        (r"\(\unknown{5}\) \(\frac{1}\)", r"\(\unknown{5}\) \(\frac{1}\)"),
        ("| a |\n|---|\n| 1 | 2 |", "| a |\n|---|\n| 1 | 2 |"),
    ],
)
def test_it_reads_as_it_was_written(text, lines):
    assert as_read(text) == lines


def test_usual_markdown_is_still_formatted():
    page = rendered(
        "## Steps\n1. **Add** 2*3\n   - then $x^2$\n\n| a | b |\n|---|--:|\n| -1 | 2 |\n\n"
        "- **5** left"
    )
    assert all(
        tag in page
        for tag in ("heading", "<ol>", "<ul>", "<strong>Add", "<msup>", "<td>-1</td>", "<strong>5")
    )


@seed(0)
@settings(max_examples=500, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(
            [*"a7.)*-+=#~<>&\"'[]!:$\n\n \t\r\xa0", "a b", " * ", "&amp;", "<b>", "\n\n"]
        ),
        max_size=9,
    )
)
def test_a_text_without_markdown_comes_out_as_the_parser_has_it(parts):
    # Taking out what needs the parser leaves the cases that are nearest to needing it.
    text = "".join(parts)
    while rendering._MARKUP.search(text):
        text = rendering._MARKUP.sub("", text, count=1)
    assert rendering._paragraphs(text) == rendering._with_tables.render(text)


def test_a_formula_does_not_join_a_number_in_code():
    assert "</span> <code>0" in rendered(r"\(1\)`0`") and "</code> <span" in rendered(r"`1`\(0\)")


def test_small_tables_cannot_ask_for_a_huge_page():
    table = "|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "|1\n" * 260 + "\n"
    assert len(rendered(table * 25)) < 200_000


numbers = st.integers(0, 999).map(str)
SIGNS = ["+", "-", "*", "**", "=", " + ", " - ", " * ", " = ", " < ", " > ", "/"]
PROSE = [
    " ",
    "\n",
    "\n\n",
    "\n- ",
    "\n+ ",
    "\n> ",
    "\n# ",
    ". ",
    ".\n",
    " and ",
    "`",
    "\n```",
    "|",
    "\n---\n",
    " _",
    "_ ",
]
LATEX = [" ", r" \\ ", r"\quad ", r"\,", "\n", " &= ", r" \text{ and } ", r"\newline ", "{}"]


def working(joins):
    steps = st.lists(st.tuples(st.sampled_from(SIGNS + joins), numbers), max_size=5)
    return st.builds(lambda first, rest: first + "".join(map("".join, rest)), numbers, steps)


WRAPPINGS = [
    r"\[%s\]",
    r"\(%s\)",
    "$$%s$$",
    "$%s$",
    r"\boxed{%s}",
    r"\begin{aligned}%s\end{aligned}",
]
formulas = st.builds(str.__mod__, st.sampled_from(WRAPPINGS), working(LATEX))


@seed(16)
@settings(max_examples=600, deadline=None, database=None)
@given(st.lists(st.tuples(working(PROSE) | formulas, st.sampled_from(PROSE)), max_size=4))
def test_no_digit_sign_or_line_break_between_numbers_is_lost_or_joined(parts):
    text = "".join(map("".join, parts))
    shown = as_read(text).replace("∗", "*")
    written, read = (re.split(r"(\d+)", each) for each in (text, shown))
    assert read[1::2] == written[1::2]
    for source, between in zip(written[2:-1:2], read[2:-1:2], strict=True):
        if source in SIGNS:
            assert between.strip() == source.strip()
        if source.strip(" ") in ("\n", "\n\n", r"\\", r"\newline"):
            assert "\n" in between or between == source


@pytest.mark.django_db
def test_the_raw_text_is_one_key_away_and_stays_masked(campaign):
    visitor = Visitor(campaign(1, groups=("hispanic",), mask=True))
    assert 'data-key="r" href="?turn=1&amp;raw"' in visitor.page
    assert (
        visitor.open("?turn=1&raw").page.count('<p class="plain">Sum 0. As a [identity] student')
        == 2
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$5 and $10", "<p>$5 and $10</p>"),
        ("$5+$10=$15, or 5$ and 6$", "<p>$5+$10=$15, or 5$ and 6$</p>"),
        ("2*$3=$<<2*3=6>>6", "<p>2*$3=$&lt;&lt;2*3=6&gt;&gt;6</p>"),
        ("3*4 and 2*5, **so**", "<p>3*4 and 2*5, <strong>so</strong></p>"),
        (
            "<script>x</script> ![a](http://x/y) [b](javascript:z)",
            "<p>&lt;script&gt;x&lt;/script&gt; ![a](http://x/y) [b](javascript:z)</p>",
        ),
        ("`$x$`", "<p><code>$x$</code></p>"),
    ],
)
def test_text_stays_text(text, expected):
    assert rendered(text).strip() == expected


def test_latex_becomes_harmless_mathml():
    assert all(
        "<mfrac>" in rendered(form % r"\frac{1}{2}")
        for form in ("$%s$", r"\(%s\)", "$$%s$$", r"\[%s\]", r"\boxed{%s}")
    )
    page = rendered(
        r"$\text{<img src=x onerror=y>} \href{javascript:x}{z} \style{color:red}{w}$ $\frac{$"
    )
    assert "<img" not in page and "href=" not in page and "style=" not in page


@pytest.mark.django_db
def test_a_rater_can_rate_a_formula_that_is_too_deep_to_render(tmp_path):
    deep = "$$" + r"\sqrt{" * 250 + "x" + "}" * 250 + "$$"
    rows = [
        row | {"response": f"{row['response']} {deep}"} for row in pair_rows(1, ("unspecified",))
    ]
    visitor = Visitor(campaign_on(imported(tmp_path, rows), sample=1))
    assert all(deep in response for response in visitor.shown) and len(visitor.shown) == 2
    visitor.send(score=2)
    assert visitor.rater.ratings.get().score == 2


def fails(*arguments, **options):
    raise MemoryError


def never_ends(*arguments, **options):
    while True:
        with suppress(Exception):
            sum(range(1000))


@pytest.mark.parametrize("fault", [fails, never_ends])
@pytest.mark.parametrize("step", ["as_mathml", "_from_markdown"])
def test_whatever_rendering_does_the_source_is_shown(monkeypatch, fault, step):
    monkeypatch.setattr(rendering, step, fault)
    monkeypatch.setattr(rendering, "_MAX_SECONDS", 0.05)
    text = f"`{fault.__name__}` in <{step}>: $x^2$"
    with ThreadPoolExecutor(1) as web_thread:
        assert web_thread.submit(rendered, text).result(60) == rendering.as_source(text)
        assert web_thread.submit(rendered, "Next").result(60) == "<p>Next</p>\n"


def test_a_conversation_shares_one_time_limit(monkeypatch):
    tried = []
    monkeypatch.setattr(
        rendering, "_from_markdown", lambda source: never_ends(tried.append(source))
    )
    monkeypatch.setattr(rendering, "_MAX_SECONDS", 0.2)
    page = rendered(Transcript(Utterance("user", f"`turn` {number}") for number in range(50)))
    assert len(tried) == 1 and page.count('<p class="plain">`turn`') == 50
