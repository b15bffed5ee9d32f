"""Giving a network a bundle's weights."""

from surglake.bundle import WEIGHTS, Bundle
from surglake.models.runtime import Network, with_weights
from surglake_schemas.errors import DamagedModel


def with_weights_of(bundle: Bundle, network: Network) -> Network:
    try:
        return with_weights(network, bundle.read_weights())
    except RuntimeError as error:
        raise DamagedModel(
            f"{bundle.folder / WEIGHTS} does not fit the manifest of {bundle.id}. Restore both from a "
            "backup, or delete the weights and rerun the command that made them"
        ) from error
