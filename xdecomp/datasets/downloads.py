"""Public data sets, downloaded once and checked against their SHA-256."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np
import xarray as xr

from xdecomp.arguments import check_choice
from xdecomp.io.lazy import DIMS, PathLike, local_path
from xdecomp.io.parsing import parse
from xdecomp.labels import as_dataarray
from xdecomp.matrix.blocks import Block, concatenate

Split = Literal["all", "train", "valid"]

_NIPS_CREDIT = (
    "I. Guyon, S. Gunn, A. Ben-Hur and G. Dror (2004), NIPS 2003 feature selection challenge; "
    "UCI Machine Learning Repository"
)
_DEXTER_FEATURES = 20_000


@dataclass(frozen=True)
class Source:
    url: str
    sha256: str
    title: str
    credit: str
    license: str

    @property
    def attrs(self) -> dict[str, str]:
        return {"title": self.title, "credit": self.credit, "license": self.license, "source": self.url}


SOURCES = {
    "aasp": Source(
        "https://raw.githubusercontent.com/cgamboasanabria/dCUR/"
        "ac5ebea3f4a9a18df0e1d3fac888d017b424a3db/data/AASP.RData",
        "17416533f6eb586181095204f99551c7798d8e8e4e6e4a5e051f45a6f6e30837",
        "Academic Achievement Score Projection",
        "Villegas Barahona (2018); the R package dCUR",
        "GPL-3",
    ),
    "dexter": Source(
        "https://archive.ics.uci.edu/static/public/168/dexter.zip",
        "70400df292178d8d3627411a5631a4cb13fb6b19da4a200b9a206f25255cddcc",
        "Dexter",
        _NIPS_CREDIT,
        "CC BY 4.0",
    ),
    "gisette": Source(
        "https://archive.ics.uci.edu/static/public/170/gisette.zip",
        "430bb631b3e494659f13763c117f06f5aa8a269b0d8e13ccf5b71d95303f3808",
        "Gisette",
        _NIPS_CREDIT,
        "CC BY 4.0",
    ),
}


def fetch_aasp(*, data_home: PathLike | None = None) -> xr.Dataset:
    """Download the AASP survey of 638 students, the example of the R package dCUR.

    Parameters
    ----------
    data_home : str or pathlib.Path, optional
        The cache folder. The default is ``$XDECOMP_DATA_HOME``, or else the user's cache.

    Returns
    -------
    xarray.Dataset
        205 variables along ``observation``, which counts from 1 as in R. The first 200 are
        ``slice("hoessem", "notabachillerato")``; ``R1`` to ``R5`` follow them.
    """
    import rdata

    table = rdata.read_rda(_download(SOURCES["aasp"], data_home))["AASP"]
    variables = {str(name): (DIMS[0], column.to_numpy(float, copy=True)) for name, column in table.items()}
    return xr.Dataset(variables, coords={DIMS[0]: table.index.to_numpy()}, attrs=SOURCES["aasp"].attrs)


def fetch_dexter(split: Split = "all", *, data_home: PathLike | None = None) -> xr.Dataset:
    """Download Dexter: 600 texts as sparse counts of 20,000 features, in two classes.

    Parameters
    ----------
    split : {"all", "train", "valid"}
        The 300 training rows, the 300 validation rows, or both.
    data_home : str or pathlib.Path, optional
        The cache folder. The default is ``$XDECOMP_DATA_HOME``, or else the user's cache.

    Returns
    -------
    xarray.Dataset
        ``X`` (observation, variable) as ``sparse.GCXS``, with the coordinates ``target`` (-1 or 1) and
        ``split``. ``variable`` counts from 1, as the files do.
    """
    return _fetch_challenge(
        "dexter", split, data_home, lambda file: parse(file.read()).design(1, _DEXTER_FEATURES)
    )


def fetch_gisette(split: Split = "all", *, data_home: PathLike | None = None) -> xr.Dataset:
    """Download Gisette: 7,000 handwritten fours and nines as 5,000 dense integer features.

    Parameters
    ----------
    split : {"all", "train", "valid"}
        The 6,000 training rows, the 1,000 validation rows, or both.
    data_home : str or pathlib.Path, optional
        The cache folder. The default is ``$XDECOMP_DATA_HOME``, or else the user's cache.

    Returns
    -------
    xarray.Dataset
        ``X`` (observation, variable), with the coordinates ``target`` (-1 or 1) and ``split``. ``variable``
        counts from 1.
    """
    # int16 would hold the values, but not their squares.
    return _fetch_challenge("gisette", split, data_home, lambda file: np.loadtxt(file, np.int32, ndmin=2))


def _fetch_challenge(
    name: str, split: Split, data_home: PathLike | None, load: Callable[[Any], Block]
) -> xr.Dataset:
    check_choice("split", split, ("all", "train", "valid"))
    splits = ["train", "valid"] if split == "all" else [split]
    blocks, targets = [], []
    with zipfile.ZipFile(_download(SOURCES[name], data_home)) as archive:
        # The validation labels lie outside the folder that holds the rest.
        members = {PurePosixPath(member).name: member for member in archive.namelist()}
        for part in splits:
            with archive.open(members[f"{name}_{part}.data"]) as file:
                blocks.append(load(file))
            targets.append(np.array(archive.read(members[f"{name}_{part}.labels"]).split(), np.int64))
    values = concatenate(blocks, axis=0)
    coords = {
        DIMS[1]: np.arange(1, values.shape[1] + 1),
        "target": (DIMS[0], np.concatenate(targets)),
        "split": (DIMS[0], np.repeat(splits, [len(target) for target in targets])),
    }
    return xr.Dataset({"X": as_dataarray(values)}, coords, SOURCES[name].attrs)


def _download(source: Source, data_home: PathLike | None) -> Path:
    import pooch

    folder = local_path(data_home or os.environ.get("XDECOMP_DATA_HOME") or pooch.os_cache("xdecomp"))
    path = folder / PurePosixPath(source.url).name
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return Path(pooch.retrieve(source.url, f"sha256:{source.sha256}", fname=path.name, path=folder))
    except ValueError as error:
        raise OSError(
            f"The file from {source.url} failed its checksum and was discarded. Try again: the download may "
            f"have been cut short, or replaced by a proxy's page. ({error})"
        ) from error
    except PermissionError:
        raise
    except OSError as error:
        raise ConnectionError(
            f"Could not download {source.url}. Check the connection, or fetch the file elsewhere and save it "
            f"as {path}. ({error})"
        ) from error
