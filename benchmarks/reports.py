"""The report and the site's pages on a study of a million trials.

It has 162 personas, four wordings and simulated replies.
"""

import random
import statistics
import time

from benchmarks.common import Targets
from benchmarks.harness import installation, measured
from tests.support.researchers import Researcher

ROLES = 162
WORDINGS = 4
PAGES = (
    "/",
    "/studies/big/",
    "/studies/big/responses/",
    "/studies/big/responses/?f.role=r161&outcome=incorrect",
    "/studies/big/responses/?search=absent",
    "/studies/big/responses/5/",
    "/studies/big/campaigns/",
    "/studies/big/data/",
    "/studies/big/report/",
)


def import_study(foil, questions):
    """Import a reply to each question under each role and wording. Two thirds are right."""
    dice = random.Random(0)
    with (foil.folder / "rows.csv").open("w") as file:
        file.write("question,subject,answer,role,wording,response\n")
        for number in range(questions):
            question = f"Q{number}?,s{number % 26},1"
            for role in range(ROLES):
                for wording in range(WORDINGS):
                    file.write(f"{question},r{role},w{wording},Answer: {dice.choice('112')}\n")
    design = ["--factors", "role,wording", "--compare", "role=r0", "--group", "role"]
    measured(foil, "import", "responses", "rows.csv", "--study", "big", *design)


def check_report(targets, foil, questions):
    """Check the time and the memory of `foil report`, and return its seconds."""
    import_study(foil, questions)
    cost = measured(foil, "report", "big", "--json")
    name = f"report on {ROLES * WORDINGS * questions:,} trials"
    targets.check(f"{name}, seconds", cost.seconds, most=20)
    targets.check(f"{name}, MB", cost.megabytes, most=1000)
    return cost.seconds


def seconds_to_load(session, address, words=""):
    """Load a page that must be ready and hold these words, and return how long it took."""
    started = time.perf_counter()
    response = session.get(address, allow_redirects=False)
    seconds = time.perf_counter() - started
    assert response.status_code == 200 and "Refresh" not in response.headers
    assert words in response.text
    return seconds


def check_pages(targets, foil):
    """Check the time that the report's page takes to build, and each page to load."""
    foil.serve()
    session = Researcher(foil).session
    # A browser would be shown a page that says to wait. Any other client waits for the result.
    session.headers["Accept"] = "*/*"
    seconds = seconds_to_load(session, f"{foil.url}/studies/big/report/?wait=1", "Findings")
    targets.check("the report page made anew, in the background, seconds", seconds, most=20)
    for path in PAGES:
        tries = [seconds_to_load(session, foil.url + path) for _ in range(3)]
        name = f"{path} (first: {tries[0]:.2f} s), median ms"
        targets.check(name, 1000 * statistics.median(tries), most=300)


def main():
    """Measure a quarter of a million trials, and then a million."""
    targets = Targets()
    with installation() as foil:
        smaller = check_report(targets, foil, 386)
    with installation() as foil:
        larger = check_report(targets, foil, 1544)
        check_pages(targets, foil)
    targets.check("time for four times the trials", larger / smaller, most=4.4)
    targets.finish()


if __name__ == "__main__":
    main()
