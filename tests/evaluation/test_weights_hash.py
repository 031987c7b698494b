"""The hash by which every report names what a fit trained."""

import pytest

from sealroom._base.encoding import sha256
from sealroom.author import encode
from sealroom.ledger.events import FitFinished

EMPTY = sha256(encode("weights.safetensors", {}))


@pytest.mark.parametrize(
    ("weights", "others", "expected"),
    [
        ("w", {"output/": "o"}, "w"),
        (EMPTY, {}, EMPTY),
        (EMPTY, {"output/": "o"}, "o"),
        (EMPTY, {"output/": "o", "model.pkl": "m"}, sha256(b'{"model.pkl":"m","output/":"o"}')),
    ],
    ids=["weights", "nothing", "a folder", "several"],
)
def test_a_fit_without_weights_is_named_by_its_other_files(weights, others, expected):
    assert FitFinished.model_construct(files={"weights.safetensors": weights, **others}).weights == expected
