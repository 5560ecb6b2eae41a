"""Layers, `raw` and backed files on the way in, and `annotate` on the way back."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import xdecomp
from tests.methods import METHODS, assert_same_answer, problem
from tests.storage import round_trip

X, Y = problem(60, 12, density=0.7)


@pytest.fixture
def adata():
    cells = pd.DataFrame({"y": Y, "total": X.sum(axis=1)}, [f"c{i}" for i in range(60)])
    genes = pd.DataFrame(
        {"total": X.sum(axis=0), "variable_gene": np.arange(12) < 8}, [f"g{j}" for j in range(12)]
    )
    return anndata.AnnData(sp.csr_matrix(X), cells, genes, layers={"squares": sp.csr_matrix(X**2)})


def test_a_layer_shares_its_memory(adata):
    layer = xdecomp.as_dataarray(adata, layer="squares")
    assert np.shares_memory(layer.data.data, adata.layers["squares"].data)
    assert_allclose(layer["var_total"], X.sum(axis=0))
    assert_same_answer("fsa", METHODS["fsa"](layer, "y"), METHODS["fsa"](X**2, Y))
    with pytest.raises(ValueError, match=r"'counts'.*'squares'"):
        xdecomp.as_dataarray(adata, layer="counts")
    with pytest.raises(TypeError, match="only for an AnnData"):
        xdecomp.as_dataarray(X, layer="counts")


def test_raw_has_all_the_genes_and_the_cells_annotations(adata):
    adata.raw = adata
    subset = adata[10:, :3].copy()
    assert np.shares_memory(xdecomp.as_dataarray(subset.raw).data.data, subset.raw.X.data)
    assert_same_answer("fsa", METHODS["fsa"](subset.raw, "y"), METHODS["fsa"](X[10:], Y[10:]))


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_matrix, sp.csc_matrix])
def test_a_backed_file_stays_on_disk(tmp_path, adata, streamed, convert):
    adata.X = convert(X)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert xdecomp.as_dataarray(backed).chunks
    assert_same_answer("supsvd", METHODS["supsvd"](backed, "y"), METHODS["supsvd"](X, Y))
    backed.file.close()


@pytest.mark.parametrize("method", METHODS)
def test_every_result_survives_write_h5ad(tmp_path, adata, method):
    fit = round_trip(METHODS[method](adata, "y"), tmp_path, "nc")
    fit.decomp.annotate(adata)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    opened = anndata.read_h5ad(tmp_path / "cells.h5ad")
    for name, variable in fit.items():
        if name.startswith("xdecomp_"):
            continue
        if "variable" in variable.dims or "observation" in variable.dims:
            dim, slot = ("variable", "var") if "variable" in variable.dims else ("observation", "obs")
            key = f"X_{method}" if name == "scores" and variable.ndim == 2 else f"{method}_{name}"
            assert_array_equal(
                getattr(opened, slot + "m" * (variable.ndim > 1))[key], variable.transpose(dim, ...)
            )
        else:
            assert_array_equal(opened.uns[method][name], variable)
    if method not in ("var_exp", "dcur"):
        assert set(opened.var_names[opened.var[f"{method}_selected"]]) == set(fit.decomp.selected().index)


def test_a_fit_of_some_cells_and_genes_lands_on_them(adata):
    fit = xdecomp.gpower(adata[::-2], 2, n_nonzero=3, variables="variable_gene")
    shuffled = adata[:, ::-1].copy()
    fit.decomp.annotate(shuffled, "sparse")
    assert_allclose(shuffled.obsm["X_sparse"][::-2], fit.scores)
    assert np.isnan(shuffled.obsm["X_sparse"][::2]).all()
    assert_allclose(shuffled.varm["sparse_weights"][:3:-1], fit.weights.T)
    assert not shuffled.var["sparse_selected"].iloc[:4].any()
    METHODS["fsa"](X, Y, variables=[4, 3, 1]).decomp.annotate(adata)
    assert adata.var_names[adata.var["fsa_selected"]].tolist() == ["g1", "g3"]


def test_a_key_is_replaced_whole_and_nothing_else_is_touched(adata):
    METHODS["gpower"](adata, None).decomp.annotate(adata, "mine")
    METHODS["fsa"](adata, "y").decomp.annotate(adata, "mine")
    assert not [*adata.obsm, *adata.varm]
    assert {"total", "variable_gene", "mine_coef"} <= set(adata.var)
    fit, adata.uns["pca"] = METHODS["cur"](adata, None), {"variance": [1.0]}
    with pytest.raises(ValueError, match="another tool"):
        fit.decomp.annotate(adata, "pca")
    adata.var["cur_center"] = 7
    with pytest.raises(ValueError, match="already holds 'cur_center'"):
        fit.decomp.annotate(adata)
    with pytest.raises(ValueError, match="None of this AnnData's var_names"):
        fit.decomp.annotate(anndata.AnnData(X))
    with pytest.raises(TypeError, match="not a ndarray"):
        fit.decomp.annotate(X)


def test_scanpy_plots_it(adata):
    scanpy = pytest.importorskip("scanpy")
    for method in ("gpower", "cur"):
        METHODS[method](adata, None).decomp.annotate(adata)
    from matplotlib.figure import Figure

    axes = scanpy.pl.embedding(adata, "gpower", color="cur_row_leverage", ax=Figure().subplots(), show=False)
    drawn = axes.collections[0].get_offsets()
    assert_allclose(np.sort(drawn, axis=0), np.sort(adata.obsm["X_gpower"], axis=0))


@pytest.mark.parametrize("layer", ["squares", "raw"])
def test_a_fit_reads_new_cells_from_the_layer_that_it_was_made_on(tmp_path, adata, layer):
    adata.raw = anndata.AnnData(adata.layers["squares"], var=adata.var)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    sources = [
        xdecomp.as_dataarray(adata, layer=layer),
        xdecomp.open_sparse(tmp_path / "cells.h5ad", layer=layer),
    ]
    for source in sources + [adata.raw] * (layer == "raw"):
        fit = round_trip(METHODS["fsa"](source, "y"), tmp_path, "nc")
        assert_allclose(fit.decomp.predict(adata), fit.fitted)
        assert_allclose(fit.decomp.score(adata), fit.decomp.score(X**2, Y))
    for method in ("cur", "gpower", "supsvd"):
        fit = METHODS[method](sources[0], "y")
        assert_allclose(fit.decomp.reconstruct(adata), fit.decomp.reconstruct(X**2))
        assert_allclose(fit.decomp.score(adata), fit.decomp.score(X**2))
    # A matrix that is passed itself is used as it is.
    assert_allclose(fit.decomp.transform(xdecomp.as_dataarray(adata)), fit.decomp.transform(X))
    with pytest.raises(ValueError, match=f"made on .*{layer}.*lacks"):
        fit.decomp.transform(anndata.AnnData(X, var=adata.var))


def test_a_lazy_anndata(tmp_path, adata):
    adata.obs["kind"] = pd.Categorical(np.where(Y > 0, "high", "low"), ["low", "high"])
    adata.write_h5ad(tmp_path / "cells.h5ad")
    lazy = anndata.experimental.read_lazy(tmp_path / "cells.h5ad")
    with xdecomp.Reuse():
        fit = xdecomp.fsa(lazy, "kind", "binomial", k=2)
    assert fit["classes"].values.tolist() == ["low", "high"]
    assert_same_answer("fsa", fit, xdecomp.fsa(adata, "kind", "binomial", k=2))
    assert_allclose(fit.decomp.predict(lazy), fit.decomp.predict(adata))
