"""Gives each job the runner that node.toml asks for."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

from veilboost_common.data.runner import IN_PROCESS, Runner
from veilboost_common.errors import InputError
from veilboost_common.node.settings import NodeSettings


def runners_for(settings: NodeSettings) -> Callable[[], Runner]:
    """Checks what it can without connecting, so that a node starts while its cluster is down."""
    if not settings.cluster_scheduler:
        return lambda: IN_PROCESS
    if not find_spec("distributed"):
        raise InputError(
            "node.toml sets cluster_scheduler, which needs Dask: install veilboost[cluster]"
        )
    from veilboost_common.cluster.connection import Cluster
    from veilboost_common.cluster.runner import ClusterRunner

    return partial(ClusterRunner, Cluster(settings))
