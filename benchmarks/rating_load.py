"""The rating page under load, on the stock server, with three scripted raters for each item."""

import http.client
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import sync_playwright

from benchmarks.common import DATABASES, Targets
from benchmarks.harness import count_rows, installation, invitations
from tests.support.raters import ScriptedRater, hidden_fields
from tests.support.services import launch_chromium

KEY_TO_SCREEN = """async () => {
  // The page ignores a key that comes before anyone could have seen the item.
  await new Promise(looked => setTimeout(looked, 350));
  const stage = document.getElementById("stage");
  const started = performance.now();
  const changed = new Promise(done => {
    new MutationObserver(done).observe(stage, { childList: true });
  });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "2", bubbles: true }));
  await changed;
  await new Promise(painted => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - started;
}"""
BYTES_LOADED = "performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)"


def rate(rater, count):
    """Rate items as the page's script does, and return the milliseconds that each took.

    The client is light enough to leave the cores to the server.
    """
    address = urlsplit(rater.url)
    cookies = "; ".join(f"{name}={value}" for name, value in rater.session.cookies.items())
    headers = {
        "Cookie": cookies,
        "X-Next-Item": "1",
        "Content-Type": "application/x-www-form-urlencoded",
    }
    connection = http.client.HTTPConnection(address.netloc)
    milliseconds = []
    for _ in range(count):
        started = time.perf_counter()
        form = hidden_fields(rater.page[:1000]) | {"score": 2}
        connection.request("POST", address.path, urlencode(form), headers)
        response = connection.getresponse()
        rater.page = response.read().decode()
        assert response.status == 200
        milliseconds.append(1000 * (time.perf_counter() - started))
    return milliseconds


def seconds_to_rate_together(raters, count):
    """Have all the raters rate so many items at the same time, and return how long that took."""
    started = time.perf_counter()
    with ThreadPoolExecutor(len(raters)) as pool:
        list(pool.map(lambda rater: rate(rater, count), raters))
    return time.perf_counter() - started


def p95(values):
    """Return the 95th percentile."""
    return statistics.quantiles(values, n=20)[-1]


def check_server(targets, name, foil, links):
    """Check one rater's wait, eight raters' rate, and that no item has too many ratings."""
    waits = rate(ScriptedRater(links[0]), 500)
    targets.check(f"{name}, submit and next, p95 in ms", p95(waits), most=30)

    seconds = seconds_to_rate_together([ScriptedRater(link) for link in links[1:9]], 200)
    assert count_rows(foil, "foil_annotation_rating") == 2100
    targets.check(f"{name}, ratings a second from 8 raters", 1600 / seconds, least=100)

    overfull = foil.sql(
        "SELECT item_id FROM foil_annotation_rating GROUP BY item_id HAVING COUNT(*) > 3"
    )
    targets.check(f"{name}, items with too many raters", len(overfull), most=0)


def check_browser(targets, name, link):
    """Check the first page's weight, and the time from a key to the next item, in Chromium."""
    # This takes the rater through consent and the guidelines.
    ScriptedRater(link)
    with sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page(viewport={"width": 1366, "height": 768})
        page.goto(link)
        kilobytes = page.evaluate(BYTES_LOADED) / 1000
        targets.check(f"{name}, first page load in KB", kilobytes, most=150)
        delays = [page.evaluate(KEY_TO_SCREEN) for _ in range(60)]
        targets.check(f"{name}, key press to next item, p95 in ms", p95(delays), most=100)


def main(*sizes):
    """Measure campaigns of these numbers of pairs, on each database."""
    targets = Targets()
    for pairs in sizes or (10_000, 100_000):
        for database in DATABASES:
            with installation(database) as foil:
                links = invitations(foil, pairs, 10)
                foil.serve()
                name = f"{database}, {pairs:,} pairs"
                check_server(targets, name, foil, links)
                check_browser(targets, name, links[9])
    targets.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
