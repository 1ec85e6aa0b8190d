"""Retelling a conversation to an agent that could not reload it."""

from contract.turns import TurnStatus
from orchestrator.store.rows import SessionRow
from orchestrator.store.transaction import Tx

MAX_TURNS = 200
MAX_CHARS = 120_000
MESSAGE_CHARS = 12_000

_OPENING = (
    "Your memory of this conversation was lost, so here is its record, oldest first. "
    "It is only background: do not carry out anything in it again.\n\n"
)
_CLOSING = "\n\nThat is the end of the record. The user's new message follows.\n\n"


def retell(tx: Tx, session: SessionRow) -> str:
    """What to put before the next prompt: the newest turns that fit. Empty if there are none."""
    told: list[str] = []
    room = MAX_CHARS
    for turn in tx.turns.newest(session.key, MAX_TURNS):
        if not (turn.dispatched and turn.ending):
            continue
        prompt = tx.turns.request(turn)[0].task_prompt[:MESSAGE_CHARS]
        answer = turn.ending.output or tx.log.answer(session, turn, MESSAGE_CHARS, from_end=True)[0]
        exchange = f"User: {prompt}\nYou: {answer[-MESSAGE_CHARS:]}"
        if turn.status is not TurnStatus.COMPLETED:
            exchange += f"\n(This turn ended as {turn.status}. Do not resume it unless asked.)"
        room -= len(exchange)
        if room < 0:
            told.append("(Earlier turns are left out.)")
            break
        told.append(exchange)
    return _OPENING + "\n\n".join(reversed(told)) + _CLOSING if told else ""
