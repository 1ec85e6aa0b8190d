"""What one node tells the others of a commit. It only wakes them: the tables are the truth."""

from collections.abc import Iterator

import msgspec

from orchestrator.signals import Topic
from orchestrator.store.transaction import Tx

# Keeps a message under PostgreSQL's 8,000 bytes.
SIGNALS_A_MESSAGE = 300


class News(msgspec.Struct, array_like=True):
    sender: int | None
    signals: list[tuple[Topic, int]]


read_news = msgspec.json.Decoder(News).decode


def news_of(tx: Tx, sender: int | None) -> Iterator[bytes]:
    signals = [signal for signal in tx.signals if signal[0] is not Topic.CLAIMED]
    signals += [(Topic.APPENDED, key) for key in tx.log.appended]
    for start in range(0, len(signals), SIGNALS_A_MESSAGE):
        yield msgspec.json.encode(News(sender, signals[start : start + SIGNALS_A_MESSAGE]))
