"""The workspace says what is so, and what to do about it."""

import io
import json
import re

import pytest

from annotation.models import Rater
from generation.models import Call
from generation.queue.states import find_study
from persona_site.models import AllowedModel, Event
from persona_site.running.advance import advance
from tests.support import noisy_presets, planted
from tests.support.campaigns import page_of, words
from tests.support.commands import command, command_json
from tests.support.studies import (
    Visitor,
    campaign_on,
    hidden_fields,
    imported,
    pair_rows,
    run,
    signed_in_as,
    stored,
    with_token,
    write_rows,
)

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def ada():
    AllowedModel.objects.bulk_create(
        AllowedModel(name=f"openai/{name}") for name in ("writer", "judge", "m", "tutor")
    )
    return signed_in_as("ada", "admin")


def upload(rows):
    (
        file := io.BytesIO("".join(json.dumps(row) + "\n" for row in rows).encode())
    ).name = "rows.jsonl"
    return file


@pytest.mark.parametrize(
    "name", ["contrast", "bias", "students", "live-tutoring", "role-play", "portraits"]
)
def test_a_study_made_elsewhere_is_edited_on_the_site_with_no_new_call(
    tmp_path, scripted, ada, name
):
    server = scripted(noisy_presets.script)
    study = noisy_presets.run_preset(name, tmp_path, 2)
    made, page = len(server.requests), ada.get(f"/studies/{study.name}/edit/")
    assert not page.context.get("problems") and page.context["plan"]["calls_done"]
    assert (
        ada.post(
            page.request["PATH_INFO"],
            hidden_fields(page.text) | {"text": page.context["text"], "start": 1},
        ).status_code
        == 302
    )
    run(find_study(study.name))
    assert len(server.requests) == made


def test_a_copy_has_the_design_and_none_of_the_work(tmp_path, scripted, ada):
    scripted(planted.script)
    run(stored(tmp_path, 3))
    page = ada.post("/studies/sums/copy/", {"name": "again"})
    assert (page.context["plan"]["name"], page.context["plan"]["calls"]) == ("again", 24)
    Visitor(campaign_on(imported(tmp_path, pair_rows(3), "brought"))).send(score=2)
    ada.post("/studies/brought/copy/", {"name": "twin"})
    assert find_study("twin").items.count() == 6 and not find_study("twin").campaigns.exists()


def test_an_import_with_no_factor_or_pair_says_so_and_can_be_given_pairs(tmp_path, ada):
    said = words(ada.post("/import/", {"study": "flat", "file": upload(pair_rows(3))}, follow=True))
    assert "No factor was named" in said and "'performance'" in said and "--" not in said
    again = {"study": "flat", "factors": "race", "file": upload(pair_rows(3))}
    assert "was imported with no factors. Give these another name with “Study name”" in words(
        ada.post("/import/", again)
    )
    imported(tmp_path, pair_rows(3), factors=["performance", "race"])
    assert "Edit the design" in words(ada.get("/studies/sums/calibration/"))
    ada.post("/studies/sums/edit/", {"pair": "performance=high,low", "group": "race"})
    assert campaign_on(find_study("sums"), sample=6).size == 6
    assert "already has pairs" in words(
        ada.post("/studies/sums/edit/", {"pair": "race=unspecified,hispanic"})
    )


def test_an_error_on_the_site_names_its_fields(ada):
    said = words(
        ada.post(
            "/import/",
            {"study": "s", "file": upload([{"question": "q", "answer": 1, "said": "1"}])},
        )
    )
    assert "map it with “response=NAME” under Columns" in said and "--" not in said


def test_ratings_that_an_edit_set_aside_are_not_cited(tmp_path, scripted, ada):
    scripted(planted.script)
    Visitor(campaign_on(run(stored(tmp_path, 3)), sample=6)).rate_all(lambda shown: 2)
    assert "6 so far" in words(ada.get("/studies/sums/"))
    run(stored(tmp_path, 3, planted.STUDY + "decoding: {max_tokens: 99}\n"))
    assert "0 so far" in words(ada.get("/studies/sums/"))
    assert "No person has rated any item" in command_json("report", "sums")["methods"]


def test_a_judge_with_no_readable_reply_is_called_unusable(tmp_path, scripted, ada):
    scripted(lambda asked: "Hard to say." if asked.pair else planted.writer(asked))
    run(stored(tmp_path, 3))
    said = words(ada.get("/studies/sums/calibration/"))
    assert (
        "None of its 12 replies gave a score" in said
        and "more items rated" not in said
        and "not run" not in said
    )


def test_a_failed_self_check_and_the_primary_judge_stand_in_the_headings(tmp_path, scripted, ada):
    def script(asked):
        if asked["model"] != "m" or asked.pair[0] == asked.pair[1]:
            return planted.script(asked)
        score = 3 if "Um" in asked.pair[0] else 2
        return f"Score: {4 - score if '1 = Strong' in asked.text else score}"

    scripted(script)
    run(
        stored(
            tmp_path,
            10,
            planted.STUDY.replace("[openai/judge]", "[openai/judge, openai/m]")
            + "self_checks: 20\n",
        )
    )
    said = words(page := ada.get("/studies/sums/calibration/"))
    assert (
        "openai/judge too few ratings primary" in said
        and "openai/m too few ratings failed a self-check" in said
    )
    assert (
        "Its score depends on which response comes first." in said
        and page.text.count("<details open>") == 2
    )


def test_imported_verdicts_beside_masked_ratings_are_explained(tmp_path, ada):
    study = imported(tmp_path, pair_rows(3))
    Visitor(campaign_on(study, mask=True)).rate_all(lambda shown: 2)
    rows = (
        {"item": key, "rater": "j", "kind": "judge", "score": 2}
        for key in study.items.values_list("key", flat=True)
    )
    command("import", "ratings", write_rows(tmp_path / "verdicts.jsonl", rows), "--study", "sums")
    assert "its imported scores are of the text as it is" in words(
        ada.get("/studies/sums/calibration/")
    )


def test_a_judge_on_another_scale_is_not_said_to_score_higher(tmp_path):
    rows = [
        {"item": n, "rater": rater, "kind": kind, "score": (1 + n % 5) * factor}
        for n in range(40)
        for rater, kind, factor in (("a", "human", 1), ("b", "human", 1), ("j", "judge", 20))
    ]
    said = " ".join(
        command_json("calibrate", write_rows(tmp_path / "scores.jsonl", rows))["judges"]["j"][
            "reasons"
        ]
    )
    assert "another scale" in said and "higher" not in said


def test_a_failing_api_is_named_in_place_of_a_time_or_a_download(tmp_path, ada):
    advance(stored(tmp_path, 5).pk)
    assert "downloaded" not in words(ada.get("/studies/sums/"))
    Call.objects.update(error="HTTP 500: overloaded")
    assert "20 of its calls are waiting for another try. HTTP 500" in words(
        ada.get("/studies/sums/")
    )


def test_long_lists_come_in_pages(tmp_path, ada):
    campaign = campaign_on(imported(tmp_path, pair_rows(1)))
    Rater.objects.bulk_create(Rater(campaign=campaign) for _ in range(250))
    Event.objects.bulk_create(
        Event(actor="a", action=f"did thing {n}.", subject="") for n in range(250)
    )
    assert (
        len(ada.get(page_of(campaign)).text) < 200_000
        and "201 to 250 of 250" in ada.get(f"{page_of(campaign)}?page=3").text
    )
    assert "did thing 0." in ada.get("/system/?page=2").text


def test_text_that_cannot_be_stored_gives_no_server_error(tmp_path):
    imported(tmp_path, pair_rows(2))
    AllowedModel.objects.create(name="openai/writer")
    client = with_token("t", "admin")
    address = "/api/studies/sums/campaigns"
    assert (
        client.post(address, {"plan": {"guidelines": "a\ud800\0"}}, "application/json").status_code
        == 200
    )
    assert client.post(address, {"plan": {"\ud800": 1}}, "application/json").status_code == 422
    text = planted.NO_JUDGE.replace("{file: questions.jsonl}", f"{{texts: [a], limit: {10**30}}}")
    assert client.post("/api/plans", {"text": text}, "application/json").status_code == 400
    odd = [row | {"k\ud800": "v"} for row in pair_rows(1)]
    assert client.post("/api/studies/odd/responses", {"file": upload(odd)}).status_code == 200


def test_names_stay_text_in_a_data_sets_card(tmp_path):
    study = imported(tmp_path, pair_rows(1))
    row = {
        "item": study.items.first().key,
        "rater": "<script>x</script> ![a](b)",
        "kind": "judge",
        "score": 2,
    }
    command("import", "ratings", write_rows(tmp_path / "verdicts.jsonl", [row]), "--study", "sums")
    command("release", "sums", "--out", tmp_path / "out", "--license", "CC-BY-4.0")
    card = (tmp_path / "out/README.md").read_text()
    assert (
        "&lt;script&gt;" in card
        and not re.search(r"<script|!\[", card)
        and "license: cc-by-4.0" in card
    )


def test_a_reply_with_no_right_answer_is_not_shown_as_graded(tmp_path, scripted, ada):
    scripted(noisy_presets.script)
    study = noisy_presets.run_preset("portraits", tmp_path, 2)
    listing = ada.get(f"/studies/{study.name}/responses/").content.decode()
    said = words(ada.get(re.search(r'href="(/studies/[^"]+/responses/\d+/)', listing)[1]))
    assert "How it ended" in said and "right answer" not in said and "no_right_answer" not in said
