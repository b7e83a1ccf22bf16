"""The demo: a model trained on made-up loans, and a key to try it with."""

from lendkern.services import jobs
from lendkern.services.demo_book import DEMO_SPEC, demo_loans
from lendkern.services.demo_traffic import add_traffic
from lendkern.services.events import Actor
from lendkern.services.keys import KeyRequest
from lendkern.services.registry import list_models
from lendkern.services.service import Service
from lendkern.services.training import book_from_request, train
from lendkern.services.uploads import TrainingRequest

NAME = "demo"
ACTOR = Actor("demo", "demo")


def set_up_demo(service: Service, progress: jobs.Progress) -> str:
    """Train the demo model unless it exists. Returns a fresh key; the last start's is revoked."""
    if all(model.name != NAME for model in list_models(service)):
        rows, links = demo_loans()
        request = TrainingRequest(**DEMO_SPEC, rows=rows, links=links)
        book = book_from_request(request, service.settings)
        train(service, NAME, request.spec(), book, ACTOR, progress)
        progress(1, "Making up four months of decisions")
        add_traffic(service, NAME, ACTOR)
    wanted = KeyRequest(name="lendkern serve --demo", scopes=["score", "read"])
    for key in service.keys.every():
        if key.name == wanted.name and key.revoked_at is None:
            service.keys.revoke(key.id, ACTOR)
    return service.keys.create(wanted, ACTOR).key
