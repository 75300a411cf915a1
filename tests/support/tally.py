"""tally.py FOLDER STATUS: adds up the results of meson and pytest. A STATUS other than 0 is at least one failure."""

import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

passed = failed = skipped = 0
for path in Path(sys.argv[1]).glob("*.txt"):
    log = path.read_text()
    passed += len(re.findall(r"^\[ +OK \]|^ok \d", log, re.M))
    failed += len(set(re.findall(r"^\[  FAILED  \] [a-z]\w+$|^not ok \d.*", log, re.M)))
    skipped += len(set(re.findall(r"^\[  SKIPPED \] [a-z]\w+$|^1\.\.0 # SKIP", log, re.M)))
for path in Path(sys.argv[1]).glob("*.xml"):
    suite = ElementTree.parse(path).find("testsuite")
    total, failures, errors, left_out = (int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped"))
    passed += total - failures - errors - left_out
    failed += failures + errors
    skipped += left_out

if os.environ.get("CI"):
    failed, skipped = failed + skipped, 0
failed = max(failed, int(sys.argv[2]))
print(f"{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
sys.exit(failed > 0)
