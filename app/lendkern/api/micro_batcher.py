"""Group commit: the applications that arrive during one commit are decided together in the next."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Self

from fastapi import Request

from lendkern.errors import LendkernError, Unavailable
from lendkern.services.scoring.batches import CHUNK_ROWS
from lendkern.services.scoring.decide import Answer, ScoreRequest, decide
from lendkern.services.service import Service
from lendkern.services.telemetry.logs import unexpected

GROUP_ROWS = 128
QUIET_TURNS = 4  # of the event loop: enough for a request to get from its socket to the queue
LEAST_BATCH_BYTES = 65_536  # what a small batch counts as, so that their number is bounded too


class MicroBatcher:
    """One thread decides single applications. On another, batches take turns a chunk at a time."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: asyncio.Queue[tuple[ScoreRequest, asyncio.Future[Answer]]] = asyncio.Queue(
            service.settings.max_waiting_decisions
        )
        self._thread = ThreadPoolExecutor(1, "decisions")
        self._batch_thread = ThreadPoolExecutor(1, "batches")
        self._batch_bytes = 0

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        self._thread.shutdown()
        self._batch_thread.shutdown()

    async def decide(self, request: ScoreRequest) -> bytes:
        """The decision as JSON, once it is committed."""
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        try:
            self._waiting.put_nowait((request, future))
        except asyncio.QueueFull:
            raise Unavailable("overloaded", "Too many decisions are waiting. Retry.") from None
        answer = await future
        if isinstance(answer, LendkernError):
            raise answer
        return answer

    @contextmanager
    def room_for(self, request: Request) -> Iterator[None]:
        """Admit a batch, before its body is read, if all in hand stay within one batch's limit."""
        room = self._service.settings.max_batch_bytes
        size = max(int(request.headers.get("content-length", room // 16)), LEAST_BATCH_BYTES)
        if self._batch_bytes and self._batch_bytes + size > room:
            raise Unavailable("overloaded", "Too many batches are in hand. Retry.")
        self._batch_bytes += size
        try:
            yield
        finally:
            self._batch_bytes -= size

    async def drain(self, scoring: Iterator[bytes]) -> list[bytes]:
        """Run a batch to its end."""
        loop, entries = asyncio.get_running_loop(), []
        while True:
            chunk = await loop.run_in_executor(
                self._batch_thread, lambda: list(islice(scoring, CHUNK_ROWS))
            )
            entries += chunk
            if len(chunk) < CHUNK_ROWS:
                return entries

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            group = await self._next_group()
            answers = await loop.run_in_executor(self._thread, self._answer, [a for a, _ in group])
            for (_, future), answer in zip(group, answers, strict=True):
                if not future.done():
                    future.set_result(answer)

    async def _next_group(self) -> list[tuple[ScoreRequest, asyncio.Future[Answer]]]:
        """All that waits, and the requests that are being read. No timer delays a lone one."""
        group, quiet_turns = [await self._waiting.get()], 0
        while len(group) < GROUP_ROWS and quiet_turns < QUIET_TURNS:
            if self._waiting.empty():
                quiet_turns += 1
                await asyncio.sleep(0)
            else:
                group.append(self._waiting.get_nowait())
                quiet_turns = 0
        return group

    def _answer(self, requests: list[ScoreRequest]) -> list[Answer]:
        try:
            return decide(self._service, requests)
        except LendkernError as error:
            return [type(error)(*error.args) for _ in requests]
        except Exception as error:
            if len(requests) == 1:
                return [unexpected(error)]
            # One application's trouble must not cost the others their decisions.
            return [self._answer([request])[0] for request in requests]
