import gzip
import hashlib
import io
import socket
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
import sparse

from tests.data import data_path
from xdecomp import datasets
from xdecomp.datasets.downloads import SOURCES


class Mirror(HTTPServer):
    def __init__(self, monkeypatch):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.monkeypatch = {}, [], monkeypatch

    def point(self, name, port, **changes):
        url = f"http://127.0.0.1:{port}/{SOURCES[name].url.rpartition('/')[2]}"
        self.monkeypatch.setitem(SOURCES, name, replace(SOURCES[name], url=url, **changes))

    def publish(self, name, content):
        self.files[f"/{name}.zip"] = content
        self.point(name, self.server_port, sha256=hashlib.sha256(content).hexdigest())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path not in self.server.files:
            return self.send_error(404)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.files[self.path])

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def mirror(monkeypatch, tmp_path):
    """Every address points at this local server, so no test can reach a real one."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("XDECOMP_DATA_HOME", str(tmp_path / "cache"))
    with Mirror(monkeypatch) as server:
        for name in list(SOURCES):
            server.point(name, server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def challenge_archive(name, train, train_labels, valid, valid_labels):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(f"{name.upper()}/{name}_train.data", train)
        archive.writestr(f"{name.upper()}/{name}_train.labels", train_labels)
        archive.writestr(f"{name.upper()}/{name}_valid.data", valid)
        archive.writestr(f"{name}_valid.labels", valid_labels)
    return buffer.getvalue()


TINY = challenge_archive("dexter", "1:5 \n", "1\n", "20000:7 \n", "-1\n")


def test_aasp_passes_the_published_checksum_and_matches_the_csv(mirror):
    mirror.files["/AASP.RData"] = data_path("AASP.RData").read_bytes()
    aasp, expected = datasets.fetch_aasp(), pd.read_csv(data_path("aasp.csv.gz"))
    assert list(aasp.data_vars) == list(expected.columns)
    np.testing.assert_allclose(aasp.to_dataarray().T, expected)
    assert "Villegas" in aasp.attrs["credit"]


def test_dexter_is_sparse_and_labelled_as_its_files_are(mirror):
    parts = [f"dexter/dexter_{split}.{kind}" for split in ("train", "valid") for kind in ("data", "labels")]
    texts = [data_path(part).read_text() for part in parts]
    mirror.publish("dexter", challenge_archive("dexter", *texts))
    dexter = datasets.fetch_dexter()
    assert isinstance(dexter.X.data, sparse.GCXS)
    assert dexter.X.shape == (600, 20_000)
    assert dexter.X.data.nnz == texts[0].count(":") + texts[2].count(":")
    assert dexter.target.values.tolist() == [int(label) for label in (texts[1] + texts[3]).split()]
    assert dexter.split.values.tolist() == ["train"] * 300 + ["valid"] * 300
    assert "Guyon" in dexter.attrs["credit"]
    valid = datasets.fetch_dexter("valid").X.as_numpy()
    assert valid.shape == (300, 20_000)
    for index, value in (entry.split(":") for entry in texts[2].splitlines()[-1].split()):
        assert valid[-1].sel(variable=int(index)) == int(value)


def test_gisette(mirror):
    data, labels = (
        gzip.decompress(data_path(f"gisette/gisette_valid.{kind}.gz").read_bytes())
        for kind in ("data", "labels")
    )
    lines = data.splitlines(keepends=True)
    mirror.publish("gisette", challenge_archive("gisette", lines[-1], "1\n", data, labels))
    gisette = datasets.fetch_gisette()
    assert gisette.X.shape == (1001, 5000)
    assert gisette.X.values[1].tolist() == [int(word) for word in lines[0].split()]
    assert gisette.target.values[1:].tolist() == [int(label) for label in labels.split()]


def test_the_cache_is_used_and_a_damaged_one_is_replaced(mirror, tmp_path):
    mirror.publish("dexter", TINY)
    for _ in range(2):
        datasets.fetch_dexter(data_home=tmp_path / "mine")
    assert len(mirror.requests) == 1
    (tmp_path / "mine/dexter.zip").write_bytes(TINY[:50])
    assert datasets.fetch_dexter(data_home=tmp_path / "mine").X.data.data.tolist() == [5, 7]
    assert len(mirror.requests) == 2


def test_a_bad_checksum_keeps_nothing(mirror, tmp_path):
    mirror.files["/dexter.zip"] = TINY
    with pytest.raises(OSError, match=r"dexter\.zip failed its checksum"):
        datasets.fetch_dexter()
    assert not list((tmp_path / "cache").iterdir())


def test_a_missing_file_on_the_server():
    with pytest.raises(ConnectionError, match="404"):
        datasets.fetch_gisette()


def test_without_a_connection_the_message_gives_a_way_that_works(mirror, tmp_path):
    mirror.publish("dexter", TINY)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        mirror.point("dexter", unanswered.getsockname()[1])
        with pytest.raises(ConnectionError, match="Could not download") as caught:
            datasets.fetch_dexter()
        assert f"save it as {tmp_path / 'cache/dexter.zip'}" in str(caught.value)
        (tmp_path / "cache/dexter.zip").write_bytes(TINY)
        assert datasets.fetch_dexter().target.values.tolist() == [1, -1]


def test_an_unknown_split_is_refused_before_any_download(mirror):
    with pytest.raises(ValueError, match=r"split must be one of .* not 'test'"):
        datasets.fetch_dexter("test")
    assert not mirror.requests
