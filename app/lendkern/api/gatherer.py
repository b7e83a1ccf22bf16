"""Group commit: the applications that arrive during one commit are decided together in the next."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from lendkern.errors import LendkernError, Unavailable
from lendkern.services.logs import unexpected
from lendkern.services.scoring import Answer, Ask, decide
from lendkern.services.service import Service

GROUP_ROWS = 128


class Gatherer:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: asyncio.Queue[tuple[Ask, asyncio.Future[Answer]]] = asyncio.Queue(
            service.settings.max_waiting_decisions
        )
        self._thread = ThreadPoolExecutor(1, "decisions")

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        self._thread.shutdown()

    async def decide(self, ask: Ask) -> bytes:
        """The decision as JSON, once it is committed."""
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        try:
            self._waiting.put_nowait((ask, future))
        except asyncio.QueueFull:
            raise Unavailable("overloaded", "Too many decisions are waiting. Retry.") from None
        answer = await future
        if isinstance(answer, LendkernError):
            raise answer
        return answer

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            group = [await self._waiting.get()]
            while len(group) < GROUP_ROWS and not self._waiting.empty():
                group.append(self._waiting.get_nowait())
            answers = await loop.run_in_executor(self._thread, self._answer, [a for a, _ in group])
            for (_, future), answer in zip(group, answers, strict=True):
                if not future.done():
                    future.set_result(answer)

    def _answer(self, asks: list[Ask]) -> list[Answer]:
        try:
            return decide(self._service, asks)
        except LendkernError as error:
            return [type(error)(*error.args) for _ in asks]
        except Exception as error:
            if len(asks) == 1:
                return [unexpected(error)]
            # One application's trouble must not cost the others their decisions.
            return [self._answer([ask])[0] for ask in asks]
