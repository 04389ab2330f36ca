import pickle
import zipfile

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlx_speech import ModelError
from mlx_speech.assets.checkpoint import read_tensors
from tests.support import PLAPRE, reference

with zipfile.ZipFile(PLAPRE / "lm" / "speaker_proj.pt") as archive:
    ENTRIES = {name: archive.read(name) for name in archive.namelist()}
PICKLE = next(name for name in ENTRIES if name.endswith("data.pkl"))


def with_pickle(data, folder):
    with zipfile.ZipFile(path := folder / "edited.pt", "w") as archive:
        for name, content in (ENTRIES | {PICKLE: data}).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("protocol", [2, 4])
def test_tensors_equal_torchs_own(tmp_path, protocol):
    torch = reference("torch")
    matrix = torch.randn(5, 6)
    state = torch.nn.Linear(3, 2).state_dict()
    state |= {"turned": matrix.T, "slice": matrix[1:4, 2:], "half": matrix.half()}
    state |= {"brain": matrix.bfloat16(), "scalar": matrix[0, 0]}
    torch.save(state, tmp_path / "state.pt", pickle_protocol=protocol)
    found = read_tensors(tmp_path / "state.pt")
    assert found.keys() == state.keys()
    for name, tensor in state.items():
        assert np.array_equal(found[name].astype(mx.float32), tensor.float().numpy())


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_a_pickle_that_would_run_code_is_refused(tmp_path, protocol):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with pytest.raises(ModelError, match="Refusing"):
        read_tensors(with_pickle(pickle.dumps({"weight": Toucher()}, protocol), tmp_path))
    assert not (tmp_path / "touched").exists()


edit = st.tuples(st.integers(0, len(ENTRIES[PICKLE])), st.integers(0, 3), st.binary(max_size=4))


@settings(max_examples=600)
@given(st.lists(edit, min_size=1, max_size=4))
def test_any_edit_of_the_pickle_gives_tensors_or_a_model_error(tmp_path, edits):
    data = bytearray(ENTRIES[PICKLE])
    for position, length, replacement in edits:
        data[position : position + length] = replacement
    try:
        tensors = read_tensors(with_pickle(bytes(data), tmp_path))
    except ModelError as error:
        assert "edited.pt" in str(error)
    else:
        assert all(tensor.nbytes <= max(map(len, ENTRIES.values())) for tensor in tensors.values())


@given(st.integers(0, 66_000))
def test_a_truncated_file_is_a_model_error(tmp_path, length):
    (tmp_path / "cut.pt").write_bytes((PLAPRE / "lm" / "speaker_proj.pt").read_bytes()[:length])
    with pytest.raises(ModelError, match="incomplete"):
        read_tensors(tmp_path / "cut.pt")
