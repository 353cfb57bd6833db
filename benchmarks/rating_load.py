"""The rating page under load, on the stock server, with three raters per item. The raters are scripts."""

import http.client
import statistics
import sys
import threading
import time
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import sync_playwright

from benchmarks.common import Targets, timed
from benchmarks.harness import installation, write_pairs
from tests.support.raters import ScriptedRater, hidden_fields
from tests.support.services import launch_chromium

KEY_TO_SCREEN = """async () => {
  // The page ignores a key that comes before anyone could have seen the item.
  await new Promise(looked => setTimeout(looked, 350));
  const stage = document.getElementById("stage"), started = performance.now();
  const changed = new Promise(done => new MutationObserver(done).observe(stage, { childList: true }));
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "2", bubbles: true }));
  await changed;
  await new Promise(painted => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - started;
}"""


def rate(rater, count, times):
    """As the page's script does, with a client light enough to leave the cores to the server."""
    address = urlsplit(rater.url)
    cookies = "; ".join(f"{name}={value}" for name, value in rater.session.cookies.items())
    headers = {
        "Cookie": cookies,
        "X-Next-Item": "1",
        "Content-Type": "application/x-www-form-urlencoded",
    }
    connection = http.client.HTTPConnection(address.netloc)
    for _ in range(count):
        started = time.perf_counter()
        connection.request(
            "POST",
            address.path,
            urlencode(hidden_fields(rater.page[:1000]) | {"score": 2}),
            headers,
        )
        rater.page = (reply := connection.getresponse()).read().decode()
        assert reply.status == 200
        times.append(1000 * (time.perf_counter() - started))


def p95(values):
    return statistics.quantiles(values, n=20)[-1]


def measure(targets, database, pairs):
    with installation(database) as foil:
        foil.run(
            "import",
            "responses",
            write_pairs(foil.folder / "pairs.jsonl", pairs),
            "--study",
            "load",
        )
        links = foil.json("campaign", "load", "--sample", pairs, "--raters", 3, "--invite", 10)[
            "invitations"
        ]
        foil.serve()
        name, times = f"{database}, {pairs:,} pairs", []
        rate(ScriptedRater(links[0]), 500, times)
        targets.check(f"{name}, submit and next, p95 in ms", p95(times), most=30)
        threads = [
            threading.Thread(target=rate, args=(ScriptedRater(link), 200, times))
            for link in links[1:9]
        ]
        seconds, _ = timed(lambda: [[t.start() for t in threads], [t.join() for t in threads]])
        assert foil.sql("SELECT COUNT(*) FROM foil_annotation_rating") == [(2100,)]
        targets.check(f"{name}, ratings a second from 8 raters", 1600 / seconds, least=100)
        over = foil.sql(
            "SELECT item_id FROM foil_annotation_rating GROUP BY item_id HAVING COUNT(*) > 3"
        )
        targets.check(f"{name}, items with too many raters", len(over), most=0)
        ScriptedRater(links[9])
        with sync_playwright() as playwright:
            page = launch_chromium(playwright).new_page(viewport={"width": 1366, "height": 768})
            page.goto(links[9])
            weight = page.evaluate(
                "performance.getEntries().reduce((sum, e) => sum + (e.transferSize ?? 0), 0)"
            )
            targets.check(f"{name}, first page load in KB", weight / 1000, most=150)
            delays = [page.evaluate(KEY_TO_SCREEN) for _ in range(60)]
            targets.check(f"{name}, key press to next item, p95 in ms", p95(delays), most=100)


def main(*sizes):
    targets = Targets()
    for pairs in sizes or (10_000, 100_000):
        for database in ("sqlite", "postgresql"):
            measure(targets, database, pairs)
    targets.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
