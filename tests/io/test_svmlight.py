import bz2
import gzip
import lzma
import pickle
import tracemalloc
from decimal import Decimal

import dask
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from tests.data import data_path
from xdecomp.io import read_svmlight
from xdecomp.io.parsing import MalformedText, parse

CLEAN = b"1 1:0.5 3:-2\n-1\n2.5 2:1e3 4:7\n"
VALUES = [[0.5, 0, -2, 0], [0, 0, 0, 0], [0, 1000, 0, 7]]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.svm"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def dense(array):
    return array.compute().data.todense()


@pytest.mark.parametrize("block_size", [1, 500, None])
@pytest.mark.parametrize("zero_based", [True, False])
def test_agrees_with_scikit_learn(matrix, tmp_path, zero_based, block_size):
    path, rng = str(tmp_path / "data.svm"), np.random.default_rng(0)
    matrix.data *= 10.0 ** rng.integers(-30, 30, matrix.nnz)
    dump_svmlight_file(
        matrix,
        rng.normal(size=60),
        path,
        zero_based=zero_based,
        comment="made up",
        query_id=np.arange(60) // 7,
    )
    values, targets, qids = load_svmlight_file(path, query_id=True)
    ours = pickle.loads(pickle.dumps(read_svmlight(path, block_size=block_size)))
    np.testing.assert_array_equal(dense(ours), values.toarray())
    np.testing.assert_array_equal(ours.target, targets)
    np.testing.assert_array_equal(ours.qid, qids)
    assert ours.indexes["variable"][0] == (0 if zero_based else 1)
    assert (ours.dims, ours.name) == (("observation", "variable"), None)


@pytest.mark.parametrize("block_size", [1, None])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("crlf.svm", CLEAN.replace(b"\n", b"\r\n")),
        ("cr.svm", CLEAN.replace(b"\n", b"\r")),
        ("bom.svm", b"\xef\xbb\xbf" + CLEAN),
        ("unended.svm", CLEAN.rstrip()),
        ("spaced.svm", b" " + CLEAN.replace(b" ", b" \t ").replace(b"\n", b" \n\n \n")),
        ("comments.svm", b"# caf\xe9 9:9\n" + CLEAN.replace(b"\n", b"#7:1\n  # note\n")),
        ("unsorted.svm", b"+1 3:-2. 01:+.5\n-1.0\n25E-1 4:7 2:1E+3\n"),
        ("[odd].svm", CLEAN),
        ("packed.gz", gzip.compress(CLEAN[:9]) + gzip.compress(CLEAN[9:])),
        ("packed.bz2", bz2.compress(CLEAN)),
        ("packed.XZ", lzma.compress(CLEAN)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ordinary_variations_read_alike(saved, name, content, block_size):
    array = read_svmlight(saved(content, name), block_size=block_size)
    np.testing.assert_array_equal(dense(array), VALUES)
    assert array.target.values.tolist() == [1, -1, 2.5]


def test_dexter_has_no_targets():
    path = data_path("dexter/dexter_train.data")
    expected = np.zeros((300, 20_000))
    for row, line in enumerate(path.read_text().splitlines()):
        for index, value in (entry.split(":") for entry in line.split()):
            expected[row, int(index) - 1] = int(value)
    array = read_svmlight(path, 20_000, dtype="float32")
    np.testing.assert_array_equal(dense(array), expected.astype("float32"), strict=True)
    assert list(array.coords) == ["variable"]


def test_several_files_share_one_base_and_width(saved, tmp_path):
    files = [saved(b"1 1:1\n", "a.svm"), saved(b"", "b.svm"), saved(b"2 0:2 2:3", "c.svm")]
    for paths in (files, iter(files), tmp_path / "*.svm"):
        np.testing.assert_array_equal(dense(read_svmlight(paths)), [[0, 1, 0], [2, 0, 3]])
    np.testing.assert_array_equal(dense(read_svmlight(files[0], 3, zero_based=True)), [[0, 1, 0]])
    # The guess about the base never changes what a label means.
    assert read_svmlight(files[0]).indexes["variable"].tolist() == [1]


def test_brackets_in_the_working_folder_are_no_part_of_a_pattern(saved, tmp_path, monkeypatch):
    for folder, content in (("run[1]", CLEAN), ("run1", b"9 1:9\n")):
        (tmp_path / folder).mkdir()
        saved(content, f"{folder}/data.svm")
    monkeypatch.chdir(tmp_path / "run[1]")
    np.testing.assert_array_equal(dense(read_svmlight("*.svm")), VALUES)


def numbers_of(words):
    return parse("".join(f"{word} 1:{word}\n" for word in words).encode())


def test_numbers_round_as_python_does():
    rng = np.random.default_rng(0)
    doubles = rng.integers(0, 0x7FF0 << 48, 20_000).view(float).tolist() + rng.normal(size=20_000).tolist()
    words = [form % value for value in doubles for form in ("%r", "%.16g", "%.18e", "%.3g")]
    # Halfway between two doubles, where rounding is hardest.
    words += [
        f"{(Decimal(x) + Decimal(np.nextafter(x, np.inf))) / 2:.{n}e}" for x in doubles for n in (17, 18)
    ]
    words += [str(2**power + step) for power in range(50, 70) for step in range(-3, 4)]
    words += ["nan", "-inf", "1e999", "1e-999", "0e9999", "0." + "0" * 400 + "1e400", "1" * 60, "1e00005"]
    rows, expected = numbers_of(words), [float(word) for word in words]
    np.testing.assert_array_equal(rows.matrix.data, expected)
    np.testing.assert_array_equal(rows.targets, expected)


@settings(max_examples=500, deadline=None, derandomize=True)
@given(st.text("0019.eE+-", min_size=1, max_size=8))
def test_a_word_is_a_number_exactly_when_python_says_so(word):
    try:
        expected = float(word)
    except ValueError:
        with pytest.raises(MalformedText):
            numbers_of([word])
    else:
        assert numbers_of([word]).matrix.data.tolist() == [expected]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1 2:x", "'2:x' has no number"),
        (b"1 2:", "'2:' has no number"),
        (b"1 2:1_0", "has no number"),
        (b"1 2:3:4", "has no number"),
        (b"1 2:0,5", "decimal commas"),
        (b"1,2 2:1", "lists of labels"),
        (b"cat 2:1", "'cat' is neither"),
        ("1\u00a02:1".encode(), r"'1\\xa02:1' is not plain text"),
        (b"1 2", "'2' is not index:value"),
        (b"1 -2:1", "'-2:1' is not index:value"),
        (b"1 2.5:1", "is not index:value"),
        (b"1 " + b"9" * 25 + b":1", "is not index:value"),
        (b"1 0x2:1", "is not index:value"),
        (b"1 :1", "is not index:value"),
        (b"1 2:\xe9", "is not plain text"),
        (b"1 %d:1" % 2**40, "above the limit of 8,589,934,592"),
        (b"1 qid:x 2:1", "'qid:x'"),
        (b"1 2:1 qid:1", "'qid:1' is not index:value"),
        (b"1 qid:1 2:1", "has a qid, unlike"),
        (b"1 2:1 1:1 2:5", "index 2 appears twice"),
        (b"2:1", "has no target, unlike"),
        (b"1 0:1", "index 0, but zero_based=False"),
        (b"1 6:1", "index 6, but n_features=5"),
    ],
)
def test_a_malformed_line_is_located(saved, line, cause, ending):
    content = (b"# header\n\n" + CLEAN + line + b"\n" + CLEAN).replace(b"\n", ending)
    with pytest.raises(ValueError, match=rf"bad\.gz, line 6: .*{cause}"):
        read_svmlight(saved(gzip.compress(content), "bad.gz"), 5, zero_based=False, block_size=20)


def test_a_stray_index_never_costs_memory(saved):
    path = saved(b"1 1:1 3:2\n0 2:1 %d:3\n1 1:2 4:1\n0 2:2 5:1\n" % 2**24)
    with pytest.raises(
        ValueError, match=r"line 2: it has index 16777216.*limit is 4,194,304.*n_features=16777216"
    ):
        read_svmlight(path)
    assert read_svmlight(path, 2**24).data.compute()[1, -1] == 3
    with pytest.raises(ValueError, match=r"8,589,934,592 features, and .* sets a limit of"):
        read_svmlight(path, 2**33).decomp.fsa("target", k=1)
    many = saved(b"1 1:1 2:1 3:1 4:1\n" * 11_000 + b"0 4400000:1\n", "many.svm")
    assert read_svmlight(many).shape == (11_001, 4_400_000)


def test_a_line_far_into_a_block_is_located(saved):
    with pytest.raises(ValueError, match="line 90001: '2:x'"):
        read_svmlight(saved(CLEAN * 30_000 + b"1 2:x\n" + CLEAN + b"1 2:y\n"))


@pytest.mark.parametrize("block_size", [1, None])
def test_blank_lines_without_targets(saved, block_size):
    assert read_svmlight(saved(b"# note\n1:1\n2:1\n\n"), block_size=block_size).shape == (2, 2)
    with pytest.raises(ValueError, match=r"line 2: .*ambiguous"):
        read_svmlight(saved(b"1:1\n\n2:1\n", "gap.svm"), block_size=block_size)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.svm", b"# nothing\n", r"no rows in .*empty\.svm"),
        ("y.labels", b"1\n-1\n", "no index:value entries"),
        ("cut.gz", gzip.compress(CLEAN)[:-9], r"Cannot decompress .*cut\.gz"),
        ("plain.bz2", CLEAN, r"Cannot decompress .*plain\.bz2"),
        ("packed.svm", gzip.compress(CLEAN), "not plain text"),
        ("wide.svm", CLEAN.decode().encode("utf-16"), "not plain text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files(saved, name, content, message):
    with pytest.raises(ValueError, match=message):
        read_svmlight(saved(content, name))


def test_bad_arguments(saved, tmp_path):
    for name, value in {"n_features": 0, "zero_based": "yes", "dtype": "int8", "block_size": -1}.items():
        with pytest.raises(ValueError, match=f"{name} must be .* not {value!r}"):
            read_svmlight(saved(CLEAN), **{name: value})
    with pytest.raises(ValueError, match="n_features must be at most 8,589,934,592"):
        read_svmlight(saved(CLEAN), 2**40)
    with pytest.raises(FileNotFoundError, match="absent"):
        read_svmlight(tmp_path / "absent")
    with pytest.raises(ValueError, match="not a regular file"):
        read_svmlight(tmp_path)


def test_a_file_that_changes_after_opening_is_not_misread(saved):
    array = read_svmlight(saved(CLEAN))
    saved(CLEAN * 2)
    with pytest.raises(ValueError, match="changed since it was opened"):
        array.compute()


def test_a_large_file_is_never_held_whole(saved):
    line = ("1 " + " ".join(f"{index}:0.123456789" for index in range(500)) + "\n").encode()
    path = saved(gzip.compress(line * 5000, 1), "large.gz")
    read_svmlight(saved(CLEAN)).compute()
    tracemalloc.start()
    with dask.config.set(num_workers=2):
        array = read_svmlight(path, block_size="400kB")
    total = sum(block.compute().nnz for block in array.data.blocks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 500 * 5000
    assert peak < len(line) * 5000 / 4
