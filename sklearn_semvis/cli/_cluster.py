"""The ``--scheduler`` option, which hands the work to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._utils import import_extra

CONNECT_SECONDS = 10


@contextmanager
def scheduler(address: str | None) -> Iterator[None]:
    """Inside this block, joblib's work goes to the cluster, if there is one."""
    if address is None:
        yield
        return
    from joblib import parallel_config

    distributed = import_extra("distributed", extra="dask", needed_for="--scheduler")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Start one with "
            "`dask scheduler`, and pass the address that it prints."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError as error:
            raise TimeoutError(
                f"The Dask scheduler at {address} has no workers. Start some with "
                f"`dask worker {address}`."
            ) from error
        with parallel_config(backend="dask"):
            yield
