"""What every use case works with: the settings, the database, the stored files and their caches."""

from typing import Literal

from lendkern.db.database import Database
from lendkern.db.migrations import migrate
from lendkern.errors import UnavailableError
from lendkern.files.backends import open_storage
from lendkern.services.auth.keys import Keyring
from lendkern.services.common.reader_process import ChildProcess, OwnProcess, Reader
from lendkern.services.gate.gate import Gate
from lendkern.services.registry.cache import ModelCache
from lendkern.services.telemetry.metrics import Metrics
from lendkern.settings import Settings

Role = Literal["command", "worker", "server"]


class Service:
    def __init__(self, settings: Settings, role: Role = "command") -> None:
        """Open the home folder and the database, making or migrating them as needed.

        A command or a job waits as long as its work takes. A server and a worker give up on what
        hangs, and a server reads callers' files in other processes.
        """
        try:
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            detail = f"LENDKERN_HOME ({settings.home}) cannot be used: {error.strerror}."
            raise UnavailableError("storage_unavailable", detail) from error
        self.settings = settings
        self.storage = open_storage(settings)
        self.database = Database(settings, patient=role == "command")
        migrate(self.database)
        self.gate = Gate(self.database, settings)
        self.keys = Keyring(self.gate)
        self.cache = ModelCache(self.gate, self.storage, patient=role == "command")
        self.metrics = Metrics()
        reader = ChildProcess if role == "server" else OwnProcess
        # One each, so that a look at a large training file holds up no batch.
        self.batch_reader: Reader = reader()
        self.upload_reader: Reader = reader()

    def close(self) -> None:
        self.batch_reader.close()
        self.upload_reader.close()
        self.database.close()
