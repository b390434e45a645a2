import pytest

from tests.library.tampering import changed
from tests.server import unique
from tests.service.customers import bundle


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("recipe", "outcome"), {}),
        (("recipe", "seed"), "soon"),
        (("report", "curves"), 7),
        (("report", "metrics", "auc", "value"), 10**30),
        (("schema", "fields", 0, "name"), "plan"),
    ],
)
def test_a_bundle_that_would_break_a_page_is_never_registered(server, path, value):
    name = unique("forged")
    server.call("POST", f"/v1/models/{name}/versions", 422, content=changed(bundle(), path, value))
    server.call("GET", f"/v1/models/{name}", 404)
