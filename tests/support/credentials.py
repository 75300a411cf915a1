"""Generated IDs and capabilities for the crasher, with which to compare who may read it alive and dead."""

import itertools
import random

CAP_NET_BIND_SERVICE, CAP_SYS_ADMIN = 1 << 10, 1 << 21


def generated(user, other, count):
    """Gives lists of words. Each user has a group of the same number, and is in no other."""
    plain = [user] * 6
    cases = [(plain, 0, ""), (plain, 0, "userns"), ([user, 0, 0, 0, 0, 0], 0, "")]
    # One step away from the plain process, where a rule that is too kind would show.
    for place, value in itertools.product(range(6), (0, other)):
        cases.append(([*plain[:place], value, *plain[place + 1 :]], 0, ""))
    cases += [(plain, CAP_NET_BIND_SERVICE, ""), (plain, 0, "undumpable"), ([user] * 3 + [other] * 3, 0, "")]

    chance = random.Random(1)
    while len(cases) < count:
        ids = [chance.choice([user] * 5 + [other, 0]) for _ in range(6)]
        cases.append((ids, chance.choice([0, 0, CAP_SYS_ADMIN]), chance.choice(["", "", "userns", "undumpable"])))
    return [[f"ids={','.join(map(str, ids))},{capabilities}", *last.split()] for ids, capabilities, last in cases]
