import json
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech import ModelError
from mlx_speech.models.audio8.bundle import Bundle
from tests.support import AUDIO8, copy_of

TABLES = sorted(path.name for path in (AUDIO8 / "bundle").glob("*.bin"))


def heard(bundle):
    model = mlx_speech.load(bundle, checkpoint=AUDIO8 / "checkpoint", dtype="float32")
    (segment,) = model.transcribe(AUDIO8 / "short.wav", single_pass=True, max_tokens=8).segments
    return segment.text, round(segment.avg_logprob, 4)


@pytest.fixture(scope="module")
def expected():
    return heard(AUDIO8 / "bundle")


@pytest.fixture
def bundle(tmp_path):
    return copy_of(AUDIO8 / "bundle", tmp_path)


def rewrite(path, dtype, change):
    np.ascontiguousarray(change(np.fromfile(path, dtype)), dtype).tofile(path)


def blank_special_tokens(bundle):
    end = np.fromfile(bundle / "vocab_offsets.bin", "<u4")[400]
    rewrite(bundle / "vocab_offsets.bin", "<u4", lambda offsets: np.minimum(offsets, end))
    os.truncate(bundle / "vocab_bytes.bin", end)


@pytest.mark.parametrize(
    "reading",
    [
        lambda b: rewrite(b / "mel_filters.bin", "<f4", lambda t: t.reshape(201, 128).T),
        lambda b: rewrite(b / "projector_lin_w.bin", "<f4", lambda t: t.reshape(128, 192).T),
        lambda b: rewrite(b / "vocab_offsets.bin", "<u4", lambda t: np.pad(t, (0, 39), "edge")),
        blank_special_tokens,
        lambda b: (b / "manifest.json").unlink(),
        lambda b: (b / "manifest.json").write_text("[1, 2"),
    ],
)
def test_every_unconfirmed_reading_is_accepted(bundle, expected, reading, tmp_path):
    reading(bundle)
    assert heard(bundle) == expected
    converted = mlx_speech.convert(bundle, tmp_path / "out", checkpoint=AUDIO8 / "checkpoint")
    alone = mlx_speech.load(converted, dtype="float32")
    result = alone.transcribe(AUDIO8 / "short.wav", single_pass=True, max_tokens=8)
    assert result.text == expected[0].strip()


@pytest.mark.parametrize("name", [name for name in TABLES if name[:5] not in ("mel_f", "vocab")])
def test_each_table_is_really_used(bundle, expected, name):
    rewrite(bundle / name, "<f2" if "fp16" in name else "<f4", lambda table: table * 0.5)
    assert heard(bundle) != expected


def test_text_and_ids_come_from_the_bundle(bundle, expected):
    data = (bundle / "vocab_bytes.bin").read_bytes()
    (bundle / "vocab_bytes.bin").write_bytes(data.swapcase())
    assert heard(bundle)[0] == expected[0].swapcase()
    manifest = json.loads((bundle / "asr_manifest.json").read_text())
    manifest["tokens"]["extra_block_token_ids"].append(345)  # The first token otherwise chosen.
    (bundle / "asr_manifest.json").write_text(json.dumps(manifest))
    assert heard(bundle)[0][:4] != expected[0].swapcase()[:4]


@pytest.mark.parametrize("name", [*TABLES, "asr_manifest.json"])
@pytest.mark.parametrize("share", [None, 0, 0.5, 0.99])
def test_a_missing_or_truncated_table_is_named(bundle, name, share):
    path = bundle / name
    if share is None:
        path.unlink()
    else:
        os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(ModelError, match=name):
        heard(bundle)


@pytest.mark.parametrize(
    ("name", "dtype", "change"),
    [
        ("mel_filters.bin", "<f4", lambda table: table[::-1]),
        ("vocab_offsets.bin", "<u4", lambda table: table[::-1]),
        ("token_embedding_fp16.bin", "<f2", lambda table: np.append(table[1:], -np.inf)),
        ("projector_lin_b.bin", "<f4", lambda table: table * np.nan),
    ],
)
def test_an_inconsistent_table_is_named(bundle, name, dtype, change):
    rewrite(bundle / name, dtype, change)
    with pytest.raises(ModelError, match=name):
        heard(bundle)


@given(st.lists(st.integers(-3, 460), max_size=12))
def test_detokenising_equals_the_tokenizers_library(tokens):
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(AUDIO8 / "checkpoint/tokenizer.json"))
    expected = tokenizer.decode([t for t in tokens if t >= 0], skip_special_tokens=False)
    assert Bundle(AUDIO8 / "bundle").decode(tokens) == expected
