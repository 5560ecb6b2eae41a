"""Stop and the progress bar, in a real kernel with a cluster of its own."""

import pytest
from jupyter_client.manager import start_new_kernel

_SET_UP = """
import sys, time
import dask.array as da, numpy as np, xarray as xr, xdecomp, xdecomp.runtime
from distributed import Client, LocalCluster

xdecomp.runtime.monitor._BAR_DELAY_SECONDS = -1
cluster = LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
client = Client(cluster)
data = da.from_array(np.random.default_rng(0).normal(size=(400, 6)), chunks=(100, -1))

def until_stopped(state):
    print("fitting", flush=True)
    time.sleep(600)
"""
_SLOW_IMPORT = """
class Slow:
    def find_spec(self, name, *others):
        if name == "xdecomp.api.dcur":
            sys.meta_path.remove(self)
            until_stopped(None)

sys.meta_path.insert(0, Slow())
xdecomp.dcur(data, k=2)
"""


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, code, stop_at=()):
        """The cell's error, or None, and its messages. Stop is pressed once they have said all of `stop_at`."""
        messages, awaited = [], set(stop_at)

        def hear(message):
            messages.append(message)
            if awaited:
                awaited.difference_update([text for text in awaited if text in str(message["content"])])
                if not awaited:
                    self.manager.interrupt_kernel()

        reply = self.client.execute_interactive(code, output_hook=hear, timeout=300)
        return reply["content"].get("ename"), messages


@pytest.fixture(scope="module")
def kernel():
    manager, client = start_new_kernel(startup_timeout=300)
    try:
        kernel = Kernel(manager, client)
        assert kernel.run(_SET_UP)[0] is None
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_bar_leaves_nothing_to_reopen(kernel):
    error, messages = kernel.run("fit = xdecomp.var_exp(data, 2, callback=lambda state: None)")
    shown = [message["content"] for message in messages if message["msg_type"].endswith("display_data")]
    assert error is None
    assert not [message for message in messages if message["msg_type"].startswith("comm")]
    assert len({content["transient"]["display_id"] for content in shown}) == 1
    assert "<progress" in shown[1]["data"]["text/html"]
    assert not any(shown[-1]["data"].values())


def test_the_workers_survive_stop(kernel):
    assert kernel.run("workers = set(client.nthreads())")[0] is None
    assert (
        kernel.run("xdecomp.var_exp(data, 2, callback=until_stopped)", ["fitting"])[0] == "KeyboardInterrupt"
    )
    again = "xdecomp.var_exp(data, 2); assert set(client.nthreads()) == workers"
    assert kernel.run(again, ["Waiting for workers"])[0] is None


def test_the_workers_survive_stop_while_a_method_is_still_loading(kernel):
    assert kernel.run("client.restart(); workers = set(client.nthreads())")[0] is None
    assert kernel.run(_SLOW_IMPORT, ["fitting"])[0] == "KeyboardInterrupt"
    again = "xdecomp.dcur(data, k=2); assert set(client.nthreads()) == workers"
    assert kernel.run(again, ["Waiting for workers"])[0] is None


def test_a_call_says_that_it_waits_for_workers_and_can_be_stopped(kernel, tmp_path):
    assert kernel.run("cluster.scale(0)\nwhile client.nthreads(): time.sleep(0.05)")[0] is None
    # A lazy coordinate or argument is read before the first pass over the data.
    for call in (
        "xdecomp.var_exp(data, 2)",
        "xdecomp.var_exp(xr.DataArray(data, {'depth': ('x', data[0])}, ('row', 'x')), 2, dim='row')",
        "xdecomp.var_exp(data, 2, weights=abs(data[:, 0]))",
    ):
        said = ["UserWarning: Waiting for workers", "var_exp: waiting for workers"]
        assert kernel.run(call, said)[0] == "KeyboardInterrupt"
    (text := tmp_path / "rows.svm").write_text("1 1:2\n0 2:1\n")
    for call in (
        f"xdecomp.read_svmlight({str(text)!r})",
        f"xdecomp.to_sparse_zarr(data, {str(tmp_path / 'store.zarr')!r})",
    ):
        assert kernel.run(call, ["UserWarning: Waiting for workers"])[0] == "KeyboardInterrupt"
    assert kernel.run("client.close(); xdecomp.var_exp(data, 2)")[0] is None
