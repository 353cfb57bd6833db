"""The site and the API as a researcher and an admin use them."""

import io
import json
import re

import pandas as pd
import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect

from annotation.models import Adjudication, Rater, Rating
from generation.models import Call, Study
from persona_site.api.routes import api
from persona_site.models import AllowedModel, Event
from tests.support import planted
from tests.support.installation import PASSWORD
from tests.support.pages import assert_accessible
from tests.support.studies import (
    Visitor,
    campaign_on,
    imported,
    pair_rows,
    signed_in_as,
    with_token,
    write_rows,
)

FILE = planted.NO_JUDGE.replace("{file: questions.jsonl}", "{generate: arithmetic, limit: 2}")


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("generate: arithmetic", "file: SECRET", "no file of that name has been uploaded"),
        ("limit: 2", "also: [{file: SECRET}]", "no file of that name has been uploaded"),
        ("{generate: arithmetic, limit: 2}", "SECRET", "no file of that name has been uploaded"),
        ("generate: arithmetic", "dataset: somebody/anything", "only the named question sets"),
        ("degree-of-contrast", "SECRET.yaml", "write the rubric out here"),
        ("[openai/writer]", "{hf/SECRET: {}}", "not on the list of models"),
        ("seed: 7", "judges: [{model: other/judge}]", "not on the list of models"),
        ("{{ race.text }}", "{{ race.text.__class__ }}", "cannot be filled in"),
    ],
)
def test_a_study_from_the_web_reaches_no_file_and_no_unlisted_model(tmp_path, old, new, message):
    AllowedModel.objects.create(name="openai/writer")
    secret = write_rows(tmp_path / "secret.jsonl", [{"question": "Private?", "answer": 1}])
    text = FILE.replace(old, new.replace("SECRET", str(secret)))
    page = signed_in_as("r", "researcher").post("/new/file/", {"text": text, "start": 1}).text
    assert message in page and "Private?" not in page and not Study.objects.exists()
    assert (
        message
        in with_token("t").post("/api/studies", {"text": text}, "application/json").json()["detail"]
    )


@pytest.mark.django_db
def test_every_api_route_needs_a_researchers_token_and_the_studys_team(tmp_path):
    imported(tmp_path, pair_rows(1))
    outsider, refused = (
        with_token("outsider"),
        [Client(), signed_in_as("a", "admin"), with_token("n", "annotator")],
    )
    for path, methods in api.get_openapi_schema()["paths"].items():
        address = path.format(name="sums", action="pause", table="ratings", number=1)
        if path.endswith("gate"):
            address += "?margin=5"
        for method in methods:
            assert [getattr(client, method)(address).status_code for client in refused] == [401] * 3
            if "{name}" in path:
                body = (
                    ({}, "application/json")
                    if re.search("campaigns|mask|judges|regrade", path)
                    else ({"file": io.BytesIO(b"x")},) * path.endswith(("responses", "ratings"))
                )
                reply = getattr(outsider, method)(address, *body)
                assert reply.status_code == 404 or "is taken" in reply.text, address
    assert outsider.get("/api/studies").json() == []


@pytest.mark.django_db
def test_a_script_does_the_whole_job_through_the_api(tmp_path):
    AllowedModel.objects.create(name="openai/writer")
    client, design = (
        with_token("r"),
        {"factors": "performance,race", "group": "race", "pair": "performance=high,low"},
    )
    assert client.post("/api/plans", {"text": FILE}, "application/json").json()["calls"] == 8
    assert (
        client.post("/api/studies", {"text": FILE}, "application/json").json()["state"] == "running"
    )
    assert client.post("/api/studies/sums/run/pause").json()["state"] == "paused"
    with write_rows(tmp_path / "rows.jsonl", pair_rows(3)).open() as file:
        assert (
            "12 new responses"
            in client.post("/api/studies/mine/responses", design | {"file": file}).text
        )
    opened = client.post(
        "/api/studies/mine/campaigns", {"plan": {"sample": 4}, "invite": 2}, "application/json"
    ).json()
    assert (opened["items"], len(opened["invitations"])) == (4, 2)
    items = pd.read_parquet(
        io.BytesIO(
            b"".join(client.get("/api/studies/mine/tables/items?format=parquet&group=hispanic"))
        )
    )
    verdicts = items[["item"]].assign(rater="j", kind="judge", score=2).to_csv(index=False)
    assert (
        "3 new verdicts"
        in client.post("/api/studies/mine/ratings", {"file": io.StringIO(verdicts)}).text
    )
    assert (
        client.get("/api/studies/mine/calibration").json()["groups"]["hispanic"]["judge_only"][
            "estimate"
        ]
        == 2
    )
    assert client.get("/api/studies/mine/report").json()["gaps"][0]["difference"]["estimate"] == -1
    assert Event.objects.filter(actor="r", action="exported items as parquet").exists()


@pytest.mark.django_db
def test_deleting_a_study_with_ratings_needs_their_number_confirmed(tmp_path):
    visitor, admin = (
        Visitor(campaign_on(imported(tmp_path, pair_rows(2)), check_every=9)),
        signed_in_as("a", "admin"),
    )
    visitor.rate_all(lambda shown: 1)
    for form in ({"name": "sums"}, {"name": "sums", "ratings": 3}, {"name": "other", "ratings": 4}):
        assert "Nothing was deleted" in admin.post("/studies/sums/delete/", form).text
    admin.post("/studies/sums/delete/", {"name": "sums", "ratings": 4})
    assert not (Study.objects.exists() or Rating.objects.exists() or Call.objects.exists())


@pytest.mark.django_db
def test_an_admin_adjudicates_excludes_anonymises_and_erases(tmp_path):
    campaign, admin = (
        campaign_on(imported(tmp_path, pair_rows(1)), sample=1),
        signed_in_as("a", "admin"),
    )
    first, second, page = (
        Visitor(campaign),
        Visitor(campaign),
        f"/studies/sums/campaigns/{campaign.pk}/",
    )
    first.send(score=1, comment="It's me"), second.send(score=3)
    [row] = admin.get(page).context["disagreements"]
    admin.post(
        f"/studies/sums/items/{row['item_id']}/", {"campaign": campaign.pk, "score": 2, "seen": 0}
    )
    assert Adjudication.objects.get().score == 2 and Rating.objects.counted().count() == 2
    Study.objects.update(state="finished")
    assert "is excluded" not in admin.get("/studies/sums/report/").text
    admin.post(page, {"rater": second.rater.pk, "action": "exclude", "reason": "too quick"})
    report = admin.get("/studies/sums/report/").text
    assert "is excluded;" in report and "too quick" not in report
    assert (
        "To confirm"
        in admin.post(page, {"rater": second.rater.pk, "action": "erase"}, follow=True).text
    )
    for visitor, action in ((first, "anonymise"), (second, "erase")):
        admin.post(
            page, {"rater": visitor.rater.pk, "action": action, "reason": visitor.rater.handle}
        )
    assert list(Rating.objects.values_list("score", "comment")) == [(1, "")]
    assert (
        Rater.objects.get().handle != first.rater.handle
        and Client().get(first.link).status_code == 403
    )


def test_a_whole_study_through_the_browser_alone_on_accessible_pages(foil, scripted, page):
    foil.use(scripted(lambda asked: "Score: 2" if asked.pair else "The answer is 1000."))
    foil.serve()
    planted.write_study(foil.folder, 3)
    page.goto(foil.first_admin_link)
    page.get_by_label("name").fill("admin")
    for field in page.locator("input[type=password]").all():
        field.fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="System").click()
    page.get_by_label("Model").fill("openai/m")
    page.get_by_role("button", name="Allow").click()
    page.goto(f"{foil.url}/new/")
    page.get_by_label("Study name").fill("web")
    page.get_by_label("Personas").fill("hispanic")
    page.locator("[name=models]").check()
    page.get_by_label("Or your own questions").set_input_files(foil.folder / "questions.jsonl")
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_text("16 conditions × 3 questions")).to_be_visible()
    text = page.get_by_label("The study file").input_value()
    page.get_by_label("The study file").fill(text.replace("seed:", "sede:"))
    page.get_by_role("button", name="Start the study").click()
    page.get_by_role("button", name=re.compile("Line")).click()
    assert (
        page.locator("#text").evaluate("e => e.value.slice(e.selectionStart, e.selectionEnd)")
        == "sede: 1"
    )
    page.get_by_label("The study file").fill(text)
    page.get_by_role("button", name="Start the study").click()
    expect(page.locator("[data-state=finished]")).to_be_visible(timeout=60_000)
    page.get_by_role("link", name="Invite raters").click()
    page.get_by_role("button", name="Open the campaign").click()
    expect(page.get_by_role("status").last).to_contain_text("/join/")
    with page.expect_download() as download:
        page.get_by_role("link", name="Data").click()
        page.get_by_role("link", name="responses as jsonl").click()
    assert [json.loads(line)["outcome"] for line in download.value.path().open()].count(
        "correct"
    ) == 16
    page.set_viewport_size({"width": 375, "height": 800})
    own = [
        "",
        "edit/",
        "responses/",
        "responses/1/",
        "items/1/",
        "campaigns/",
        "campaigns/1/",
        "calibration/",
        "judges/1/",
        "report/",
        "gate/?margin=5",
        "data/",
        "delete/",
    ]
    for path in [
        "",
        "new/",
        "import/",
        "people/",
        "system/",
        "tokens/",
        *(f"studies/web/{each}" for each in own),
    ]:
        assert (
            page.goto(f"{foil.url}/{path}").ok
            and page.evaluate("document.documentElement.scrollWidth") == 375
        ), path
        assert_accessible(page)


@pytest.mark.django_db
def test_a_pages_queries_do_not_grow_with_its_study(tmp_path):
    admin, counts = signed_in_as("a", "admin"), []
    for name, questions in (("small", 12), ("large", 60)):
        campaign = campaign_on(imported(tmp_path, pair_rows(questions), name), sample=questions)
        for rater in range(1 + questions // 10):
            Visitor(campaign).rate_all(lambda shown: 1 + rater % 3)  # noqa: B023
        own = (
            "",
            "responses/",
            "campaigns/",
            f"campaigns/{campaign.pk}/",
            "calibration/",
            "report/",
            "data/",
        )
        counts.append({})
        for path in own:
            with CaptureQueriesContext(connection) as queries:
                assert admin.get(f"/studies/{name}/{path}").status_code == 200
            counts[-1][path.replace(str(campaign.pk), "N")] = len(queries)
    assert counts[0] == counts[1]
