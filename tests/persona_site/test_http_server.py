"""What the HTTP server hands to the site, and how it treats clients that fall silent."""

import json
import select
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest
import requests

from persona_site.server import http_worker
from tests.support.serving import served

SILENT_SECONDS = 0.3
DOWNLOAD_BYTES = 50 * 2**20


def small_site(environ, start_response):
    start_response("200 OK", [])
    if environ["PATH_INFO"] == "/download":
        yield b"x" * DOWNLOAD_BYTES
        return
    if environ["PATH_INFO"] == "/slow":
        time.sleep(3 * SILENT_SECONDS)
    texts = {name: value for name, value in environ.items() if isinstance(value, str)}
    yield json.dumps(texts).encode()


@pytest.fixture(scope="module")
def port():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(http_worker, "SILENT_SECONDS", SILENT_SECONDS)
        with served(small_site) as port:
            yield port


def read_until_closed(connection):
    with connection.makefile("rb") as answer:
        return answer.read()


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET / HTTP/1.1\r\nHo", b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nx"],
    ids=["nothing", "part of the headers", "part of the body"],
)
def test_a_client_that_stops_sending_is_dropped(port, sent):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(sent)
        assert read_until_closed(connection) == b""


def test_a_client_that_stops_reading_is_dropped(port):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(b"GET /download HTTP/1.1\r\nHost: a\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"
        time.sleep(4 * SILENT_SECONDS)
        assert len(read_until_closed(connection)) < DOWNLOAD_BYTES


def test_the_time_that_the_site_takes_is_not_the_clients_silence(port):
    assert requests.get(f"http://127.0.0.1:{port}/slow", timeout=30).ok


def test_a_proxys_headers_reach_django_unread_and_cannot_be_imitated(port):
    headers = {
        "X-Forwarded-Proto": "https",
        "X_Forwarded_Proto": "imitation",
        "X-Forwarded-For": "192.0.2.1",
    }
    answer = requests.get(f"http://127.0.0.1:{port}/é?a=%C3%A9", headers=headers, timeout=30)
    environ = answer.json()
    assert environ["HTTP_X_FORWARDED_PROTO"] == "https"
    assert (environ["wsgi.url_scheme"], environ["REMOTE_ADDR"]) == ("http", "127.0.0.1")
    assert (environ["PATH_INFO"].encode("latin-1"), environ["QUERY_STRING"]) == (
        "/é".encode(),
        "a=%C3%A9",
    )
    assert "Server" not in answer.headers


@pytest.mark.parametrize("target", ["/rate/a/", "//rate/a/", "http://127.0.0.1:1/rate/a/?b=c"])
def test_each_way_of_sending_an_address_reaches_the_same_page(port, target):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", target)
        assert json.load(connection.getresponse())["PATH_INFO"] == "/rate/a/"


def test_a_crowd_past_the_limit_waits_until_there_is_room(monkeypatch):
    monkeypatch.setattr(http_worker, "_most_connections", lambda: 2)
    monkeypatch.setattr(http_worker, "SILENT_SECONDS", 60)
    with served(small_site) as port:
        first, second, third = (HTTPConnection("127.0.0.1", port, timeout=30) for _ in range(3))
        for connection in (first, second, third):
            connection.request("GET", "/")
        assert [first.getresponse().status, second.getresponse().status] == [200, 200]
        assert select.select([third.sock], [], [], 0.3)[0] == []
        first.close()
        assert third.getresponse().status == 200
        second.close()
        third.close()


def test_a_rater_is_answered_while_every_other_thread_is_busy():
    released = threading.Event()
    arrived = threading.Semaphore(0)

    def busy_site(environ, start_response):
        if environ["PATH_INFO"] == "/report/":
            arrived.release()
            released.wait(60)
        return small_site(environ, start_response)

    with served(busy_site) as port, ThreadPoolExecutor(20) as researchers:
        for _ in range(20):
            researchers.submit(requests.get, f"http://127.0.0.1:{port}/report/", timeout=60)
        try:
            for _ in range(7):
                assert arrived.acquire(timeout=30)
            assert requests.get(f"http://127.0.0.1:{port}/rate/abc/", timeout=30).ok
        finally:
            released.set()
