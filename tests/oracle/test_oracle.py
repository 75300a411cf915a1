"""A fault's place is its line, two faults are two bugs, and one fault is one bug in every build."""

import collections
import concurrent.futures
import os
import random
import re

import pytest
import subjects
from deaths import live_answer

# The subject, the ways of building it in the sample, and the most faults that are tried under --all.
SUBJECTS = [
    (subjects.corecatch, ("gcc -O0", "gcc -O2"), 160),
    (subjects.googletest, ("g++ -O0", "clang++ -O1"), 100),
    (subjects.goldmark, ("-ldflags=", "-gcflags=./...=-N -l"), 100),
    (subjects.regex_syntax, ("0", "1"), 100),
    (subjects.markdown_it, ("/usr/bin/python3", "/usr/bin/python3 -O"), 100),
]
SAMPLE = 10


def judge(folder, subject, count, *ways):
    """Gives how many faults have struck, their false places, and those that are wrongly grouped."""
    folder.mkdir()
    chance = random.Random(subject.__name__)
    faults, commands = subject(folder, chance, *ways)

    def strike(number):
        first = live_answer(folder, *commands[0], env={"FAULT": str(number)})
        return first and [first, *(live_answer(folder, *other, env={"FAULT": str(number)}) for other in commands[1:])]

    numbers, struck = random.Random(1).sample(list(faults), len(faults)), {}
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        while numbers and len(struck) < count:
            batch, numbers = numbers[: count - len(struck)], numbers[count - len(struck) :]
            struck |= {number: got for number, got in zip(batch, pool.map(strike, batch), strict=True) if got}

    owners = collections.Counter(one for got in struck.values() for one in {record["signature"] for record in got})
    false, misgrouped = [], []
    for number, records in struck.items():
        places = {record.get("location", "") for record in records}
        false += [f"{faults[number]}: {place}" for place in places if not re.search(rf"\b{faults[number]}$", place)]
        signatures = {record["signature"] for record in records}
        if len(signatures) > 1 or owners[min(signatures)] > 1:
            misgrouped.append(f"{faults[number]}: {[record.get('frames') for record in records]}")
    print(f"{subject.__name__}: {len(struck)} faults, {len(false)} false places, {len(misgrouped)} wrongly grouped")
    print(*false, *misgrouped, sep="\n")
    return len(struck), false, misgrouped


@pytest.mark.parametrize(("subject", "ways"), [row[:2] for row in SUBJECTS])
def test_a_seeded_sample(scratch, subject, ways):
    assert judge(scratch / "subject", subject, SAMPLE, ways) == (SAMPLE, [], [])


@pytest.mark.long
def test_no_place_is_false_and_99_of_100_are_grouped_rightly(scratch):
    results = [judge(scratch / subject.__name__, subject, count) for subject, _, count in SUBJECTS]
    total = sum(count for count, _, _ in results)
    assert total >= 500
    assert [place for _, false, _ in results for place in false] == []
    assert sum(len(misgrouped) for _, _, misgrouped in results) <= total // 100
