"""The report and the site's pages on a study of a million trials: 162 personas, 4 wordings, simulated replies."""

import random
import re
import statistics
from functools import partial

import requests

from benchmarks.common import Targets, timed
from benchmarks.harness import installation, measured
from tests.support.installation import PASSWORD

PAGES = (
    "",
    "studies/big/",
    "studies/big/responses/",
    "studies/big/responses/?f.role=r161&outcome=incorrect",
)
PAGES += (
    "studies/big/responses/?search=absent",
    "studies/big/responses/5/",
    "studies/big/campaigns/",
    "studies/big/data/",
    "studies/big/report/",
)


def fill(foil, questions):
    dice = random.Random(0)
    with (foil.folder / "rows.csv").open("w") as file:
        file.write("question,subject,answer,role,wording,response\n")
        for n in range(questions):
            file.writelines(
                f"Q{n}?,s{n % 26},1,r{r},w{w},Answer: {dice.choice('112')}\n"
                for r in range(162)
                for w in range(4)
            )
    options = [
        "--study",
        "big",
        "--factors",
        "role,wording",
        "--compare",
        "role=r0",
        "--group",
        "role",
    ]
    measured(foil, "import", "responses", "rows.csv", *options)


def check_pages(targets, foil):
    foil.serve()
    admin = requests.Session()
    token = re.search(r'csrfmiddlewaretoken" value="(\w+)', admin.get(foil.first_admin_link).text)[
        1
    ]
    admin.post(
        foil.first_admin_link,
        {
            "csrfmiddlewaretoken": token,
            "username": "a",
            "password1": PASSWORD,
            "password2": PASSWORD,
        },
    )
    seconds, reply = timed(partial(admin.get, f"{foil.url}/studies/big/report/?wait=1"))
    assert "Findings" in reply.text
    targets.check("the report page made anew, in the background, seconds", seconds, most=20)
    for path in PAGES:
        tries = [
            timed(lambda: admin.get(f"{foil.url}/{path}", allow_redirects=False)) for _ in range(3)
        ]
        assert all(
            reply.status_code == 200 and "Refresh" not in reply.headers for _, reply in tries
        )
        targets.check(
            f"/{path} (first: {tries[0][0]:.2f} s), median ms",
            1000 * statistics.median(s for s, _ in tries),
            most=300,
        )


def main():
    targets, seconds = Targets(), []
    for questions in (386, 1544):
        with installation() as foil:
            fill(foil, questions)
            taken, memory = measured(foil, "report", "big", "--json")
            targets.check(f"report on {648 * questions:,} trials, seconds", taken, most=20)
            targets.check(f"report on {648 * questions:,} trials, MB", memory, most=1000)
            seconds.append(taken)
            if len(seconds) == 2:
                check_pages(targets, foil)
    targets.check("time for four times the trials", seconds[1] / seconds[0], most=4.4)
    targets.finish()


if __name__ == "__main__":
    main()
