"""Where a fit runs: in this process, or with its joblib tasks on a Dask cluster."""

from lendkern.errors import missing_extra
from lendkern.model.book import Book
from lendkern.model.model import Model
from lendkern.model.spec import Spec
from lendkern.services.jobs import Progress
from lendkern.services.logs import log
from lendkern.settings import Settings
from lendkern.training.fit import fit


def fit_model(settings: Settings, book: Book, spec: Spec, progress: Progress | None) -> Model:
    """A cluster that cannot be reached is an error; one lost midway is replaced by this process."""
    if settings.dask_scheduler is None:
        return fit(book, spec, progress)
    try:
        from lendkern.services.cluster import ClusterLost, on_cluster
    except ImportError as error:
        raise missing_extra("LENDKERN_DASK_SCHEDULER", "dask") from error
    try:
        with on_cluster(settings.dask_scheduler):
            return fit(book, spec, progress)
    except ClusterLost as lost:
        log.warning("dask_lost", cause=str(lost))
    return fit(book, spec, progress)
