"""/sessions/{id}/inputs and /sessions/{id}/interrupt"""

from daemon.http.call import Call, Daemon, Handler, Reply
from owners.common.refusal import Refusal, invalid
from owners.common.shapes import structure
from owners.session import views
from owners.session.actor.messages import CancelInput, Interrupt
from owners.session.records import inputs
from owners.session.records.submissions import Submission
from store.tables.operations import Receipt


async def put_input(daemon: Daemon, call: Call) -> Reply:
    submission = structure(call.body, Submission)
    if submission.kind == "message" and not (submission.text.strip() or submission.images):
        raise invalid("A message needs some text, or an image.")
    receipt = await daemon.family.admit(call["session_id"], call["input_id"], submission)
    if problem := receipt.input.problem:
        raise Refusal.repeating(
            problem, decision={"kind": "input", "input": views.receipt(receipt)}
        )
    return Reply(views.receipt(receipt), 202)


async def _look_up(daemon: Daemon, call: Call) -> Receipt:
    return await daemon.store.read(
        lambda db: inputs.look_up(db, call["session_id"], call["input_id"], daemon.clock())
    )


async def get_input(daemon: Daemon, call: Call) -> Reply:
    return Reply(views.receipt(await _look_up(daemon, call)))


async def cancel_input(daemon: Daemon, call: Call) -> Reply:
    try:
        receipt, result = await daemon.family.ask(call["session_id"], CancelInput(call["input_id"]))
    except Refusal as refusal:
        if refusal.problem.code != "session_not_found":
            raise
        receipt, result = await _look_up(daemon, call), "not_pending"  # it outlives its session
    return Reply({"input": views.receipt(receipt), "result": result})


async def interrupt_session(daemon: Daemon, call: Call) -> Reply:
    try:
        seen = structure(call.body, Interrupt)
    except ValueError as error:  # JSON Schema takes 1.0 for an integer
        raise invalid(f"{error}.") from None
    result = await daemon.family.ask(call["session_id"], seen)
    return Reply(
        {
            "run_id": seen.run_id,
            "state": "requested" if result.requested else "already_ended",
            "cancelled_input_ids": result.cancelled_input_ids,
            "warnings": [],
        }
    )


HANDLERS: dict[str, Handler] = {
    "putInput": put_input,
    "getInput": get_input,
    "cancelInput": cancel_input,
    "interruptSession": interrupt_session,
}
