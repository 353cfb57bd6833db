"""A scripted rater that uses the site's forms over HTTP, with no JavaScript."""

import html
import re

import requests


def hidden_fields(page):
    return {
        name: html.unescape(value)
        for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page)
    }


def responses_on(page):
    return [
        html.unescape(re.sub("<[^>]+>", "", text)).strip()
        for text in re.findall(r'dir="auto">(.*?)</div>\s*</section>', page, re.DOTALL)
    ]


class ScriptedRater:
    def __init__(self, link):
        self.session = requests.Session()
        # Looking for a proxy in the environment takes longer than the request.
        self.session.trust_env = False
        arrived = self.session.get(link)
        self.url, self.page = arrived.url, arrived.text
        while 'name="step"' in self.page:
            self.send(agree="on")

    @property
    def has_item(self):
        return 'name="score"' in self.page

    def send(self, headers=None, **fields):
        reply = self.session.post(
            self.url, hidden_fields(self.page) | fields, headers=headers, timeout=120
        )
        reply.raise_for_status()
        self.page = reply.text

    def rate(self, score, **fields):
        self.send({"X-Next-Item": "1"}, score=score, **fields)

    def rate_all(self, opinion):
        while self.has_item:
            self.rate(opinion(responses_on(self.page)))
