"""What every use case works with: the settings, the database, the stored files and their caches."""

from lendkern.errors import Unavailable
from lendkern.services.admin.keys import Keyring
from lendkern.services.registry.cache import ModelCache
from lendkern.services.telemetry.metrics import Metrics
from lendkern.settings import Settings
from lendkern.storage.backends import open_storage
from lendkern.store.database import Database
from lendkern.store.migrations import migrate


class Service:
    def __init__(self, settings: Settings) -> None:
        """Open the home folder and the database, making or migrating them as needed."""
        try:
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            detail = f"LENDKERN_HOME ({settings.home}) cannot be used: {error.strerror}."
            raise Unavailable("storage_unavailable", detail) from error
        self.settings = settings
        self.storage = open_storage(settings)
        self.database = Database(settings)
        migrate(self.database)
        self.keys = Keyring(self.database, settings.admin_key)
        self.cache = ModelCache(self.database, self.storage, settings)
        self.metrics = Metrics()

    def close(self) -> None:
        self.database.close()
