"""tally.py STATUS: adds up the results of cmocka and pytest. A STATUS other than 0 counts as a failure at least."""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

units = Path("build-sanitized/meson-logs/testlog.txt").read_text()
suite = ElementTree.parse("build/results.xml").find("testsuite")
total, failures, errors, skipped = (int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped"))

passed = len(re.findall(r"^\[ +OK \]", units, re.M)) + total - failures - errors - skipped
failed = max(int(sys.argv[1]), len(set(re.findall(r"^\[  FAILED  \] ([a-z]\w+)$", units, re.M))) + failures + errors)
print(f"{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
sys.exit(failed > 0)
