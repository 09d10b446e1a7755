"""Handing committed events to subscribers, in order, without ever waiting for one."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from stopline.runs.events import EventType
from stopline_gateway.journal.entries import StoredEvent


class Topic(NamedTuple):
    run: str | None = None  # `None`: every run, and the relay
    answers: bool = True
    caller: str | None = None  # with no run: only that caller's runs


def frames(events: Iterable[StoredEvent]) -> bytes:
    """JSON holds no raw line break, so each event is one `data` line."""
    parts: list[bytes] = []
    for event in events:  # joined as bytes: one emoji would make a joined string four bytes a character
        parts.append(f"id: {event.id}\nevent: {event.type}\ndata: {event.data[:-1]}".encode())
        if event.record:
            parts += (b',"record":', event.record.encode())
        parts.append(b"}\n\n")
    return b"".join(parts)


class Subscription:
    def __init__(self, start: int, disconnect: Callable[[], None]) -> None:
        self.start = start  # it gets every later event
        self.disconnect = disconnect
        self.finished = False
        self.waiting_bytes = 0
        self._chunks: list[bytes] = []
        self._ready = asyncio.Event()

    def offer(self, chunk: bytes, *, last: bool = False) -> None:
        self._chunks.append(chunk)
        self.waiting_bytes += len(chunk)
        self.finished |= last
        self._ready.set()

    async def take(self) -> bytes | None:
        """All that waits, or `None` after the last of it."""
        if self.finished and not self._chunks:
            return None
        await self._ready.wait()
        self._ready.clear()
        chunks, self._chunks, self.waiting_bytes = self._chunks, [], 0
        return b"".join(chunks)


class Feed:
    def __init__(self, head: int, buffer_bytes: int) -> None:
        self.head = head  # the last event published
        self.subscribers = 0
        self.dropped = 0
        self.buffer_bytes = buffer_bytes
        self._closed = False
        self._subscriptions: dict[Topic, set[Subscription]] = {}
        self._endings: dict[str, set[asyncio.Future[str | None]]] = {}

    @property
    def idle(self) -> bool:
        return not self._subscriptions

    @contextlib.contextmanager
    def subscribe(self, topic: Topic, after: int, disconnect: Callable[[], None]) -> Iterator[Subscription]:
        """`after` is past the head when the subscriber comes from a replica that is ahead of us."""
        subscription = Subscription(max(self.head, after), disconnect)
        subscription.finished = self._closed
        self._subscriptions.setdefault(topic, set()).add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions[topic].remove(subscription)
            if not self._subscriptions[topic]:
                del self._subscriptions[topic]

    @contextlib.contextmanager
    def ending(self, run: str) -> Iterator[asyncio.Future[str | None]]:
        """The run's final record, if it is published from now on; `None` if the feed closes first."""
        future: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        if self._closed:
            future.set_result(None)
        self._endings.setdefault(run, set()).add(future)
        try:
            yield future
        finally:
            self._endings[run].remove(future)
            if not self._endings[run]:
                del self._endings[run]

    def publish(self, events: Sequence[StoredEvent]) -> None:
        """`events` must leave no gap after the head. Those up to it are passed over."""
        by_topic: defaultdict[Topic, list[StoredEvent]] = defaultdict(list)
        for event in events:
            if event.id > self.head:
                self.head = event.id
                for topic in {Topic(), Topic(event.run), Topic(caller=event.caller)}:
                    by_topic[topic].append(event)
        for topic, news in by_topic.items():
            ended = topic.run is not None and news[-1].type == EventType.RUN_ENDED
            if topic.run and ended:
                _resolve(self._endings.get(topic.run, ()), news[-1].record)
            for answers in (True, False):
                if subscriptions := self._subscriptions.get(Topic(topic.run, answers, topic.caller)):
                    wanted = [event for event in news if answers or event.type != EventType.ANSWER]
                    self._deliver(subscriptions, wanted, last=ended)

    def heartbeat(self) -> None:
        for subscriptions in self._subscriptions.values():
            for subscription in subscriptions:
                self._offer(subscription, b": heartbeat\n\n")

    def disconnect_all(self) -> None:
        for subscriptions in self._subscriptions.values():
            for subscription in subscriptions:
                subscription.disconnect()

    def close(self) -> None:
        self._closed = True
        for subscriptions in self._subscriptions.values():
            for subscription in subscriptions:
                subscription.offer(b"", last=True)
        for futures in self._endings.values():
            _resolve(futures, None)

    def _deliver(self, subscriptions: set[Subscription], events: list[StoredEvent], *, last: bool) -> None:
        if not events:
            return
        chunk = frames(events)  # written once, and shared by all
        for subscription in subscriptions:
            if subscription.start < events[0].id:
                self._offer(subscription, chunk, last=last)
            else:
                self._offer(subscription, frames(e for e in events if e.id > subscription.start), last=last)

    def _offer(self, subscription: Subscription, chunk: bytes, *, last: bool = False) -> None:
        if subscription.finished:
            return
        if subscription.waiting_bytes <= self.buffer_bytes:  # so one large event drops no one
            subscription.offer(chunk, last=last)
        else:
            subscription.finished = True
            subscription.disconnect()
            self.dropped += 1


def _resolve(futures: Iterable[asyncio.Future[str | None]], record: str | None) -> None:
    for future in futures:
        if not future.done():
            future.set_result(record)
