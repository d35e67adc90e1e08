"""A user's `place(address, num_partitions)`, called with the first byte of each touched page."""

import numpy as np

from numaloc.errors import InputError
from numaloc.policies.plan import Placement
from numaloc.policies.scope import Scope
from numaloc.policies.user_function import UserFunction


def user_placement(place: UserFunction, scope: Scope, placement: Placement) -> Placement:
    place.require("f(address, num_partitions)", {})
    page_bytes, partitions = scope.machine.interleave_bytes, scope.machine.partitions
    pages = scope.demand(page_bytes).pages
    addresses = pages * page_bytes
    results = place.over(addresses.astype(np.int64), partitions, {})
    if results.shape[1] != 1:
        raise InputError(f"{place.name} must return one partition")
    homes = results[:, 0]
    wrong = (homes < 0) | (homes >= partitions)
    if wrong.any():
        first = wrong.argmax()
        raise InputError(
            f"{place.name} puts the page at {addresses[first]:#x} on partition {homes[first]}; "
            f"{scope.machine.name} has partitions 0 to {partitions - 1}"
        )
    return placement.with_pages(pages, homes, page_bytes)
