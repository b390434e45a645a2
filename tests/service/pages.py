"""The console over plain HTTP, asked as its own script would."""

import html
import re


class Console:
    def __init__(self, server, key=None, base="/console"):
        self.client, self.base = server.client(), base
        self.signed_in = self.client.post(f"{base}/sign-in", data={"key": key or server.key})
        assert self.signed_in.status_code == 303, self.signed_in.text
        self.client.headers["Cookie"] = self.signed_in.headers["set-cookie"].partition(";")[0]
        self.token = re.search(r'"csrf-token" content="(\w+)"', self.get("/jobs"))[1]

    def ask(self, method, path, **request):
        headers = {"X-CSRF-Token": self.token} | request.pop("headers", {})
        return self.client.request(method, self.base + path, headers=headers, **request)

    def get(self, path, status=200):
        response = self.client.get(self.base + path)
        assert response.status_code == status, response.text
        return response.text

    def post(self, path, status=200, **request):
        """Return the HTML of the answer or, for a 204, the path that it leads to."""
        response = self.ask("POST", path, **request)
        assert response.status_code == status, response.text
        return response.headers.get("location", response.text).removeprefix(self.base)


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())
