"""Mapping montages onto the template."""

import numpy as np
import pytest

from evenband.data.windows import Montage
from evenband.errors import EvenbandError
from evenband.models.brainpro.template import PRIORS, REGIONS, TEMPLATE, place, region_means
from evenband.models.channels import standard_montage, ten_five


def placed(names):
    return place(standard_montage(tuple(names.split())))


def test_there_are_60_channels_and_24_regions_without_the_midline():
    means = region_means(list(range(60)))
    assert (len(set(TEMPLATE)), len(set(REGIONS))) == (60, 24)
    np.testing.assert_allclose(means.sum(1), 1, rtol=1e-6)
    assert [name.endswith("z") for name in TEMPLATE] == (means.sum(0) == 0).tolist()
    members = np.array(TEMPLATE)[means[REGIONS.index("F left")] > 0]
    assert members.tolist() == ["F7", "F5", "F3", "F1"]


@pytest.mark.parametrize(
    ("process", "inside", "outside"),
    [("affect", "Fpz FT7 T8 CPz TP8", "P3 POz O2"), ("motor", "FCz C3 TP7 Pz PO8", "F3 FT7 T7 Oz")],
)
def test_priors_go_by_letter_prefix(process, inside, outside):
    assert PRIORS[process][placed(inside).slots].all()
    assert not PRIORS[process][placed(outside).slots].any()


def test_a_headband_takes_the_nearest_slots():
    moved = placed("TP9 AF7 AF8 TP10").moved
    assert moved == {"TP9": "TP7", "AF7": "Fp1", "AF8": "Fp2", "TP10": "TP8"}


def test_a_channel_keeps_its_own_slot_and_a_far_or_unknown_one_is_dropped():
    placement = placed("TP9 TP7 P7 T7 Aux")
    assert placement.dropped == ["TP9", "Aux"]
    assert placement.rows == [3, 1, 2]


def test_positions_alone_place_a_dense_cap_whatever_its_order():
    cap = ten_five()
    names = tuple(f"E{number}" for number in range(len(cap.ch_names)))
    moved = place(Montage(names, cap.positions)).moved
    assert moved == {names[cap.ch_names.index(site)]: site for site in TEMPLATE}
    assert place(Montage(names[::-1], cap.positions[::-1])).moved == moved


def test_no_placeable_channel_points_to_montage():
    with pytest.raises(EvenbandError, match=r"E1.*`montage`"):
        placed("E1 E2")
