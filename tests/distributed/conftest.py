import dask
import pytest
from dask.distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def client():
    """Two worker processes on loopback."""
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    # Even with no dashboard the scheduler serves HTTP, and warns if its usual port is taken.
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        # Dask gives up a killed worker for good unless it is back in 15 s, even on a busy machine.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "5 minutes"}),
        LocalCluster(host="127.0.0.1", **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client
