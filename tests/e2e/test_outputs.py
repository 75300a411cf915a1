"""What people read, set against the files in tests/outputs."""

import os
import re
import time

import pytest
from deaths import edit
from product import TOP, Store, run

COMMANDS = {
    "list": "list",
    "top": "top",
    "info": "info 1",
    "info-evicted": "info EVICTED",
    "info-failed": "info FAILED",
    "report": "report --arguments 1",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_output_is_as_it_was_reviewed(scratch, request, name):
    run("tar", "-C", scratch, "-xf", TOP / "tests/fixtures/store-1-worked.tar.zst")
    store = Store(scratch)
    records = store.records()
    if name in ("list", "top"):
        # These show ages, and the others dates.
        then = time.time() - 3.5 * 86400
        for record in records:
            edit(store, record, time=time.strftime("%FT%TZ", time.gmtime(then)), received_usec=int(then * 1e6))
    crashes = {
        "EVICTED": next(record["id"] for record in records if record.get("evicted")),
        "FAILED": next(record["id"] for record in records if record["outcome"] == "failed"),
    }
    words = [crashes.get(word, word) for word in COMMANDS[name].split()]
    shown = store.cli(*words, env=os.environ | {"TZ": "UTC"}).stdout.replace(str(store.path), "STORE")
    shown = re.sub(r"\([^()]+ ago\)", "(some time ago)", shown)
    path = TOP / f"tests/outputs/{name}.txt"
    if request.config.getoption("--update-outputs"):
        path.write_text(shown)
    assert shown == path.read_text()
