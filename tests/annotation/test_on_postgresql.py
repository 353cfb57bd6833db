"""Raters and deletions, where PostgreSQL differs from SQLite."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from tests.support import planted
from tests.support.raters import ScriptedRater
from tests.support.researchers import Researcher
from tests.support.services import wait_for

SEATS = "foil_annotation_seat"


@pytest.fixture
def links(foil, database_url, scripted):
    """Serve a judged study of 12 pairs with 3 seats each, and return 20 invitations."""
    foil.env["DATABASE_URL"] = database_url
    foil.use(scripted(planted.script))
    foil.run("run", planted.write_study(foil.folder, 6))
    links = foil.json("campaign", "sums", "--sample", 12, "--raters", 3, "--invite", 20)[
        "invitations"
    ]
    foil.serve()
    return links


def test_a_crowd_passes_over_a_seat_that_is_being_taken_and_fills_the_first_rounds(foil, links):
    with psycopg.connect(foil.env["DATABASE_URL"]) as slow_rater:
        [(first,)] = slow_rater.execute(
            f"SELECT id FROM {SEATS} ORDER BY round, id LIMIT 1 FOR UPDATE"
        )
        with ThreadPoolExecutor(17) as pool:
            assert all(rater.has_item for rater in pool.map(ScriptedRater, links[:17]))
    assert ScriptedRater(links[17]).has_item
    leased = foil.sql(
        f"SELECT id, round FROM {SEATS} WHERE rater_id IS NOT NULL ORDER BY leased_until"
    )
    assert sorted(round for _, round in leased) == [1] * 6 + [2] * 6 + [3] * 6
    assert leased[-1][0] == first


def test_a_rater_is_served_while_every_researchers_page_is_stuck(foil, links):
    session = Researcher(foil).session.cookies["foil_session"]
    asked = f"GET /people/ HTTP/1.1\r\nHost: 127.0.0.1\r\nCookie: foil_session={session}\r\n\r\n"
    with psycopg.connect(foil.env["DATABASE_URL"]) as database, ExitStack() as researchers:
        database.execute("LOCK TABLE foil_site_accountlink")
        for _ in range(80):
            researchers.enter_context(socket.create_connection(("127.0.0.1", foil.port))).sendall(
                asked.encode()
            )
        wait_for(
            lambda: len(foil.sql("SELECT pid FROM pg_locks WHERE NOT granted")) >= 20,
            what="stuck pages",
        )
        ScriptedRater(links[0]).rate(2)
    assert foil.sql("SELECT COUNT(*) FROM foil_annotation_rating") == [(1,)]


def test_a_rated_item_cannot_be_deleted_except_with_its_study(foil, links):
    ScriptedRater(links[0]).rate(2)
    with psycopg.connect(foil.env["DATABASE_URL"]) as database:
        for table in (
            SEATS,
            "foil_annotation_sampled",
            "foil_annotation_turn",
            "foil_judges_verdict",
        ):
            database.execute(f"DELETE FROM {table}")
        with pytest.raises(psycopg.IntegrityError, match="foil_annotation_rating"):
            database.execute("DELETE FROM foil_generation_item")
    # The quicker kind of check. A migration that alters one of these fields must set it again.
    assert foil.sql("SELECT COUNT(*) FROM pg_constraint WHERE confdeltype = 'r'") == [(12,)]
    Researcher(foil).post("/studies/sums/delete/", {"name": "sums", "ratings": 1})
    wait_for(lambda: foil.sql("SELECT id FROM foil_generation_study") == [], what="the deletion")
    assert foil.sql("SELECT id FROM foil_generation_rubric") == []
