import pytest

from tests.needs import RELEASES


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    """The folder of a release's fixtures. write_release.py says what it holds."""
    return request.param
