"""The owners and keepers of `serve deploy`, as Ray actors.

Ray lets only one live actor have a name, so no stream ever has two owners.
"""

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import ray
from ray.exceptions import ActorDiedError, ActorHandleNotFoundError, RayActorError

from surglake.storage.s3 import give_up_quickly
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving.operations import Operations
from surglake_serving.service import Service
from surglake_serving.shards import Shard, placement
from surglake_serving.stages.chain import Deployments
from surglake_serving.stages.deployments import reach
from surglake_serving.stages.environment import UNRECORDED_CALLS
from surglake_serving.streams.copies import Copies, Send
from surglake_serving.streams.keeper import KeeperActor

_SHORTEST_KEEP_S = 60
"""An owner that is starting gives no sign of life."""


def _found_or_started(kind: type, app: str, shard: Shard, place: int, *arguments: Any, **options: Any) -> Any:
    named = ray.remote(kind).options(
        name=f"{app}-{kind.__name__}-{shard.number + 1}-of-{shard.count}",
        get_if_exists=True,
        num_cpus=0,
        **placement(ray.nodes(), place),
        enable_task_events=False,
        runtime_env={"env_vars": UNRECORDED_CALLS},
        **options,
    )
    return named.remote(*arguments)


class Owner:
    """It ends with the gateway that started it, and so follows every upgrade."""

    def __init__(
        self,
        app: str,
        shard: Shard,
        settings: ServeSettings,
        models: dict[str, Manifest],
        handles: dict[str, Any],
    ) -> None:
        def find_keeper() -> Send:
            keep_s = max(settings.idle_timeout_s, _SHORTEST_KEEP_S)
            # On the node after its owner's, so that the loss of one machine does not take both.
            keeper = _found_or_started(KeeperActor, app, shard, shard.number + 1, keep_s, lifetime="detached")
            return lambda *call: keeper.call.remote(*call)

        give_up_quickly()
        found = {}
        with suppress(RayActorError):
            found = ray.get(find_keeper()("copies"))
        service = Service(settings, models, reach(handles), Copies(find_keeper, found), shard)
        self._service = service.operations()
        gc.freeze()

    async def call(self, operation: str, *arguments: Any) -> Any:
        await self._service.start()
        return await getattr(self._service, operation)(*arguments)


def reach_owner(app: str, shard: Shard, *arguments: Any) -> Operations:
    """`arguments` are the rest of `Owner`'s. Whenever it is found dead, another is started."""
    find: Callable[[], Any] = partial(
        _found_or_started, Owner, app, shard, shard.number, app, shard, *arguments, max_concurrency=10_000
    )
    current = find()

    async def call_once(*call: Any) -> Any:
        nonlocal current
        owner = current
        try:
            return await owner.call.remote(*call)
        except RayActorError as error:
            # Once: dropping the handle that made a new owner would end that one too.
            if current is owner:
                if isinstance(error, ActorDiedError):
                    # Its name is otherwise taken until the gateway that started it also finds it dead.
                    with suppress(ActorHandleNotFoundError):
                        ray.kill(owner)
                current = find()
            raise

    return Operations.through(partial(Deployments(call_once, (RayActorError,)).ask, timeout_s=None))
