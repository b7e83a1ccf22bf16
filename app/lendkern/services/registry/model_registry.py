"""What a change to a model's versions, aliases or policy works with."""

from dataclasses import dataclass

from lendkern.db.database import Database
from lendkern.files.interface import Storage
from lendkern.services.gate.gate import Gate
from lendkern.services.registry.deployments import Deployments
from lendkern.services.registry.version_store import VersionStore


@dataclass(frozen=True)
class ModelRegistry:
    """A change loads the version, commits through the gate, and then refreshes the deployments.

    Code that only reads takes the `Database`, the `VersionStore` or the `Deployments` instead.
    """

    database: Database
    storage: Storage
    gate: Gate
    versions: VersionStore
    deployments: Deployments
