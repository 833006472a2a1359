"""How the node that moves a store's pointer has the classifier load the next version first."""

from contextlib import suppress

from ebll_ros.errors import EbllError
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.threaded import within
from ebll_ros.srv import PrepareModel

_PREPARE_SECONDS = 900


class _AbsentError(Exception):
    pass


class ClassifierClient:
    def __init__(self, node: Base) -> None:
        self._node = node
        self._client = node.create_client(PrepareModel, "prepare_model")

    def prepare(self, number: int) -> None:
        """Raises if the classifier cannot load it. If none runs, it reads the pointer later."""
        in_time = within(_PREPARE_SECONDS, "The classifier did not load the version in time.")

        def check() -> None:
            in_time()
            if not self._client.service_is_ready():
                raise _AbsentError

        request = PrepareModel.Request(store_id=self._node.store.id, version=number)
        with suppress(_AbsentError):
            response = self._node.call(self._client, request, check, again=5)
            if not response.success:
                raise EbllError(f"The classifier cannot load version {number}. {response.message}")
