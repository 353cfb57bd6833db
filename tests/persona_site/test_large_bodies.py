"""Only a researcher can make the server take in a large request."""

import http.client
import io
import json
import re
import shutil
import socket
from contextlib import closing

import pytest
import requests
from django.core.wsgi import get_wsgi_application
from django.test import Client

from persona_site.middleware.body_limits import SMALL_BODY_BYTES
from tests.support.installation import Installation
from tests.support.researchers import Researcher
from tests.support.serving import served
from tests.support.studies import signed_in_as

QUESTIONS = "question,answer\n" + "".join(
    f"What is {n} and {'one ' * 100}?,{n}\n" for n in range(2000)
)
TOO_LARGE = 2 * 2**30 + 1


@pytest.fixture(scope="module")
def site(tmp_path_factory, migrated_home):
    foil = Installation(tmp_path_factory.mktemp("site"), forked=True)
    shutil.copytree(migrated_home, foil.folder / "home")
    with closing(foil):
        foil.serve()
        foil.ada = Researcher(foil)
        made = foil.ada.post("/tokens/", {"name": "test"})
        foil.token = re.search(r"foil_[\w-]{20,}", made.text)[0]
        yield foil


def begun(port, path, *headers):
    """Send a request's headers, and none of its body."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    connection.sendall(
        "\r\n".join([f"POST {path} HTTP/1.1", "Host: 127.0.0.1", *headers, "", ""]).encode()
    )
    return connection


def answer_on(connection):
    with connection:
        answer = http.client.HTTPResponse(connection)
        answer.begin()
        return answer.status, answer.read().decode()


@pytest.mark.parametrize("path", ["/sign-in/", "/import/", "/rate/abc/", "/nowhere/"])
def test_a_stranger_is_answered_before_sending_any_of_a_large_body(site, path):
    status, page = answer_on(
        begun(site.port, path, "Content-Length: 1000000000", "Cookie: foil_session=made-up-key")
    )
    assert status == 413
    assert "sign in as a researcher" in page


def test_a_wrong_token_is_not_invited_to_send_its_body(site):
    headers = ["Content-Length: 1000000000", "Authorization: Bearer wrong", "Expect: 100-continue"]
    with begun(site.port, "/api/questions", *headers) as connection:
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_a_right_token_is_invited_to_send_its_body(site):
    headers = [
        "Content-Length: 1000000000",
        f"Authorization: Bearer {site.token}",
        "Expect: 100-continue",
    ]
    with begun(site.port, "/api/questions", *headers) as connection:
        assert connection.recv(12) == b"HTTP/1.1 100"


@pytest.mark.parametrize(
    ("start", "status"),
    [(b"ffffff\r\nx", 413), (b"1;", 400), (b"0\r\nTrailer: ", 400)],
    ids=["chunk", "chunk's size", "trailer"],
)
def test_a_strangers_chunked_body_is_cut_off_before_it_ends(site, start, status):
    connection = begun(site.port, "/sign-in/", "Transfer-Encoding: chunked")
    connection.sendall(start + b"x" * SMALL_BODY_BYTES)
    assert answer_on(connection)[0] == status


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_a_client_that_sends_everything_first_still_gets_the_page(site, connection):
    answer = requests.post(
        f"{site.url}/import/",
        files={"file": b"x" * 30_000_000},
        headers={"Connection": connection},
        timeout=120,
    )
    assert answer.status_code == 413
    assert "<h1>Too large</h1>" in answer.text
    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


def test_past_the_limit_a_researcher_gets_foils_page_and_a_program_gets_json(site):
    cookie = f"Cookie: foil_session={site.ada.session.cookies['foil_session']}"
    status, page = answer_on(begun(site.port, "/import/", f"Content-Length: {TOO_LARGE}", cookie))
    assert status == 413
    assert "<p>Uploads are limited to 2 GB." in page
    token = f"Authorization: Bearer {site.token}"
    status, text = answer_on(
        begun(site.port, "/api/questions", f"Content-Length: {TOO_LARGE}", token)
    )
    assert status == 413
    assert json.loads(text)["detail"].startswith("Uploads are limited to 2 GB.")


def test_a_programs_large_upload_is_the_same_file_whether_or_not_it_is_chunked(site):
    url = f"{site.url}/api/questions"
    form = requests.Request("POST", url, files={"file": ("q.csv", QUESTIONS)}).prepare()
    headers = {
        "Authorization": f"Bearer {site.token}",
        "Content-Type": form.headers["Content-Type"],
    }
    whole = requests.post(url, form.body, headers=headers, timeout=120)
    chunked = requests.post(url, iter(io.BytesIO(form.body)), headers=headers, timeout=120)
    # The name holds a hash of the content.
    assert whole.json()["file"] == chunked.json()["file"]


def test_a_signed_in_researchers_large_form_is_read(site):
    answer = site.ada.post(
        "/tokens/", {"padding": "x" * 2 * SMALL_BODY_BYTES, "name": "after the padding"}
    )
    assert "after the padding" in answer.text


@pytest.fixture
def port_with_a_low_limit(settings, transactional_db):
    """Serve the site from this process, where the limit can be lowered."""
    settings.MAX_UPLOAD_BYTES = 2 * SMALL_BODY_BYTES
    with served(get_wsgi_application()) as port:
        yield port


def test_a_researchers_chunked_body_is_cut_off_at_the_limit(port_with_a_low_limit):
    cookie = (
        f"Cookie: foil_session={signed_in_as('ada', 'researcher').cookies['foil_session'].value}"
    )
    connection = begun(port_with_a_low_limit, "/import/", "Transfer-Encoding: chunked", cookie)
    connection.sendall(b"ffffff\r\n" + b"x" * (2 * SMALL_BODY_BYTES + 1))
    status, page = answer_on(connection)
    assert status == 413
    assert "Uploads are limited" in page


class Unreadable(io.BytesIO):
    def read(self, *size):
        raise AssertionError("the body was read")

    readline = read


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("role", "path", "size", "status"),
    [
        (None, "/sign-in/", SMALL_BODY_BYTES + 1, 413),
        (None, "/sign-in/", "+1_000_000", 413),
        ("annotator", "/import/", SMALL_BODY_BYTES + 1, 413),
        ("admin", "/api/questions", SMALL_BODY_BYTES + 1, 401),
        ("admin", "/import/", TOO_LARGE, 413),
    ],
)
def test_under_another_server_a_refused_body_is_never_read(role, path, size, status):
    client = signed_in_as("ada", role) if role else Client()
    answer = client.post(path, CONTENT_LENGTH=str(size), **{"wsgi.input": Unreadable()})
    assert answer.status_code == status
