"""What the tests of the report ask of a page."""

import re

NAMES = sorted(["007", "</script><!--", "<img src=x>", 'a&amp;b "q" + 50% #1', "{{ 7*7 }}", "北京"])

CUT_OFF = """[...document.querySelectorAll("main, .card, td, #matches button")]
  .filter((node) => node.scrollWidth > node.clientWidth + 1).map((node) => node.textContent)"""


def texts(page, selector):
    return [text.strip() for text in page.locator(selector).all_text_contents()]


def check_sound(page):
    """Every chart is drawn, nothing is cut off, and nothing that should be a number is not."""
    assert page.locator(".chart").count() == page.locator(".chart svg").count() >= 1
    html = page.inner_html("main")
    assert not re.findall(r"NaN|\bnan\b|\binf\b|undefined|Infinity|>None<|Invalid|\{\}", html)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate(CUT_OFF) == []


def point_at(page, selector, across):
    """Where a pointer is `across` of the way over an element, for Playwright's `position`."""
    box = page.locator(selector).bounding_box()
    return {"x": across * box["width"], "y": box["height"] / 2}
