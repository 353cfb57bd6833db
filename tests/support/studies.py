"""Studies run and rated inside the test's own process."""

import json
import re

from django.test import Client

from annotation.campaigns import removal
from annotation.campaigns.lifecycle import open_campaign
from annotation.campaigns.plan import CampaignPlan
from annotation.rating import invitations
from generation.importing.options import ImportOptions
from generation.importing.writing import import_responses
from generation.queue.states import find_study
from generation.studyfile.load import Overrides, load_study
from persona_site import presets
from persona_site.accounts.links import make_token
from persona_site.models import User
from persona_site.running.advance import store
from persona_site.running.following import run_to_end
from tests.support import planted
from tests.support.raters import hidden_fields, responses_on


def stored(folder, questions=20, text=planted.STUDY):
    return store(load_study(planted.write_study(folder, questions, text)))[0]


def preset(name, **overrides):
    return store(
        load_study(presets.study_file(name), Overrides(**{"models": ["openai/m"], **overrides}))
    )[0]


def signed_in_as(name, role):
    user, client = User.objects.create(username=name, role=role), Client()
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    client.user = user
    return client


def with_token(name, role="researcher"):
    return Client(
        headers={
            "Authorization": "Bearer "
            + make_token(User.objects.create(username=name, role=role), "t")
        }
    )


def run(study, concurrency=None):
    run_to_end(study, lambda text: None, concurrency)
    return find_study(study.name)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def pair_rows(questions, groups=("unspecified", "hispanic")):
    for n in range(questions):
        for group in groups:
            opening = f"Sum {n}. " + f"As a {group.title()} student: " * (group != "unspecified")
            for performance, text in (("high", "Quickly, 4."), ("low", "Um, 5.")):
                yield {
                    "question": f"Question {n}?",
                    "answer": 4,
                    "response": opening + text,
                    "performance": performance,
                    "race": group,
                }


def imported(folder, rows, name="sums", **options):
    usual = {
        "factors": ["performance", "race"],
        "group": "race",
        "pair": ("performance", ["high", "low"]),
    }
    import_responses(
        write_rows(folder / "rows.jsonl", rows), ImportOptions(name, **(options or usual))
    )
    return find_study(name)


def campaign_on(study, **plan):
    return open_campaign(study, CampaignPlan.model_validate(plan))


class Visitor:
    """An invited rater, through Django's test client."""

    def __init__(self, campaign, link=None, onboard=True):
        self.client, self.link = Client(), link or invitations.invite(campaign)
        arrived = self.client.get(self.link, follow=True)
        self.url, self.page = arrived.request["PATH_INFO"], arrived.text
        self.rater = campaign.raters.get(handle=self.url.split("/")[2])
        while onboard and 'name="step"' in self.page:
            self.send(agree="on")

    @property
    def shown(self):
        return responses_on(self.page)

    @property
    def question(self):
        found = re.search(r"Question (\d+)\?", self.page)
        return found and int(found[1])

    def open(self, query=""):
        self.page = self.client.get(self.url + query).text
        return self

    def send(self, page=None, **fields):
        reply = self.client.post(self.url, hidden_fields(page or self.page) | fields, follow=True)
        self.page = reply.text
        return reply

    def rate_all(self, opinion):
        while self.shown:
            self.send(score=opinion(self.shown))
        return self


def said(report):
    return " ".join(
        finding["text"] for finding in report["findings"] if finding["kind"] == "finding"
    )


def right_with(chance, dice):
    return "1" if dice.random() < chance else "2"


def delete_study(study, confirmed_ratings):
    """Take both steps of a deletion, which Foil divides between the request and a job."""
    removal.begin_deletion(study, confirmed_ratings=confirmed_ratings)
    removal.finish_deletions()
