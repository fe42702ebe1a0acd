import math

import numpy as np
import pytest

from veilboost_common.crypto import cuckoo
from veilboost_common.errors import VeilboostError


@pytest.mark.parametrize("ids", [0, 1, 512, 513, 200_000])
def test_every_id_is_placed_once_in_a_bin_of_its_own_choosing(ids):
    digests = np.random.default_rng(ids).integers(0, 1 << 64, (ids, 2), np.uint64)
    bins = cuckoo.bin_count(ids)
    candidates = cuckoo.candidate_bins(digests, bytes(16), bins)
    table = cuckoo.place(candidates, bins)
    filled = np.flatnonzero(table != cuckoo.EMPTY)
    rows, functions = np.divmod(table[filled], cuckoo.HASHES)
    assert np.array_equal(np.sort(rows), np.arange(ids))
    assert np.array_equal(candidates[rows, functions], filled)


@pytest.mark.parametrize("ids", [1, 511, 512, 4097, 10**6, 1 << 25])
def test_the_table_has_the_size_that_the_failure_estimate_needs(ids):
    padded = max(ids, 512)
    assert 240 * cuckoo.bin_count(ids) / padded - 256 - math.log2(padded) >= 40


def test_an_id_that_cannot_be_placed_is_an_error():
    four_ids_for_three_bins = np.tile(np.arange(3, dtype=np.uint32), (4, 1))
    with pytest.raises(VeilboostError, match="run the job again"):
        cuckoo.place(four_ids_for_three_bins, 64)
