"""A researcher on a running site, over HTTP."""

import re
import socket
import time

import requests

from tests.support.installation import PASSWORD


class Researcher:
    """The site's first admin.

    It says that it is a browser, and follows the pages that say to wait.
    """

    def __init__(self, foil):
        self.url, self.session = foil.url, requests.Session()
        self.session.headers["Accept"] = "text/html"
        form = {"username": "ada", "password1": PASSWORD, "password2": PASSWORD}
        assert self.post(foil.first_admin_link.removeprefix(foil.url), form).url == f"{foil.url}/"

    def get(self, path, **options):
        return self.session.get(self.url + path, timeout=300, **options)

    def post(self, path, form, **options):
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', self.get(path).text)[1]
        return self.session.post(
            self.url + path, form | {"csrfmiddlewaretoken": token}, timeout=300, **options
        )

    def in_the_end(self, reply):
        while reply.status_code == 202:
            time.sleep(0.3)
            reply = self.get(reply.headers["Refresh"].partition("url=")[2])
        return reply


def stalled_upload(foil):
    connection = socket.create_connection(("127.0.0.1", foil.port))
    connection.sendall(
        b"POST /sign-in/ HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 100000\r\n\r\nusername="
    )
    return connection
