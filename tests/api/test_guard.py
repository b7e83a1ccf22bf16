import asyncio
import time
from contextlib import closing

import pytest

from lendkern.api.guard import Guard
from lendkern.errors import UnauthorizedError
from lendkern.services.service import Service
from lendkern.settings import Settings


def test_requests_that_arrive_together_share_the_look_up_of_their_key(home, monkeypatch):
    with closing(Service(Settings(home=home))) as service:
        secret, asked, identify = service.keys.create_first_admin().key, [], service.keys.identify

        def slowly(secret):
            asked.append(secret)
            time.sleep(0.05)
            return identify(secret)

        monkeypatch.setattr(service.keys, "recall", lambda _: None)
        monkeypatch.setattr(service.keys, "identify", slowly)
        guard = Guard(service)

        async def arrive():
            calls = [guard.admit(f"Bearer {key}", ["admin"]) for key in [secret, "wrong"] * 10]
            answers = await asyncio.gather(*calls, return_exceptions=True)
            assert sorted(asked) == sorted([secret, "wrong"])
            assert {actor.key_name for actor in answers[::2]} == {"admin"}
            assert {type(error) for error in answers[1::2]} == {UnauthorizedError}
            with pytest.raises(UnauthorizedError):
                await guard.admit("Bearer wrong", ["admin"])
            assert len(asked) == 3

        asyncio.run(arrive())
