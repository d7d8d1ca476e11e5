"""/policy, /sessions/{id}/policy and /approvals"""

import attrs

from daemon.http.call import Call, Daemon, Handler, Reply
from daemon.http.tokens import Tokens
from owners.common import pages
from owners.session.records import policy
from owners.session.records.approvals import require, view
from owners.session.records.change import require_session
from owners.settings.groups import Snapshot
from owners.settings.handle import PatchSettings, ReadSettings
from store.database import Db
from store.tables import approvals
from store.tables.approvals import Approval, State

LISTED_ARGUMENTS_CHARS_MAX = 16 * 1024

_DECISIONS: dict[str, State] = {"approve": "approved", "deny": "denied"}


def _daemons(settings: Snapshot) -> Reply:
    return Reply(settings.public("policy"), headers={"ETag": f'"{settings.revision("policy")}"'})


async def get_policy(daemon: Daemon, call: Call) -> Reply:
    return _daemons(await daemon.settings.mailbox.ask(ReadSettings()))


async def patch_policy(daemon: Daemon, call: Call) -> Reply:
    patch = PatchSettings("policy", call.body, revision=call["If-Match"].strip('"'))
    return _daemons((await daemon.family.change_settings(patch)).settings)


def _sessions(daemon: Daemon, line: policy.Lineage) -> Reply:
    default = daemon.settings.latest.groups.policy
    budgets = [
        {
            "session_id": owner.id,
            "limits": attrs.asdict(budget),
            "spent": policy.usage(owner.spent),
            "unpriced_steps": owner.spent.unpriced_requests,
        }
        for owner, budget in policy.budgets(line, default)
    ]
    effective = {"approvals": attrs.asdict(policy.approvals(line, default)), "budgets": budgets}
    view = {"approvals": line[-1].approvals, "budget": line[-1].budget, "effective": effective}
    return Reply(view, headers={"ETag": policy.etag(line)})


async def get_session_policy(daemon: Daemon, call: Call) -> Reply:
    line = await daemon.store.read(lambda db: policy.lineage(db, call["session_id"]))
    return _sessions(daemon, line)


async def patch_session_policy(daemon: Daemon, call: Call) -> Reply:
    line = await daemon.family.edit_policy(call["session_id"], call["If-Match"], call.body)
    return _sessions(daemon, line)


async def list_approvals(daemon: Daemon, call: Call) -> Reply:
    tokens, limit = Tokens(daemon, "approvals", {**call.parameters, "next": None}), call["limit"]
    after = tokens.redeem(call["next"]) if call["next"] else ""

    def read(db: Db) -> list[Approval]:
        return approvals.page(
            db,
            pending=call["state"] == "pending",
            session_id=call["session_id"] and require_session(db, call["session_id"]).id,
            root_id=call["family_id"] and require_session(db, call["family_id"]).root_id,
            after=after,
            limit=limit + 1,
        )

    return Reply(
        pages.page(
            await daemon.store.read(read),
            limit,
            lambda approval: view(approval, LISTED_ARGUMENTS_CHARS_MAX),
            lambda last: tokens.issue(last.id),
        )
    )


async def get_approval(daemon: Daemon, call: Call) -> Reply:
    approval = await daemon.store.read(lambda db: require(db, call["approval_id"]))
    return Reply(view(approval))


async def answer_approval(daemon: Daemon, call: Call) -> Reply:
    state, note = _DECISIONS[call.body["decision"]], call.body.get("note")
    return Reply(view(await daemon.family.answer(call["approval_id"], state, note)))


HANDLERS: dict[str, Handler] = {
    "getPolicy": get_policy,
    "patchPolicy": patch_policy,
    "getSessionPolicy": get_session_policy,
    "patchSessionPolicy": patch_session_policy,
    "listApprovals": list_approvals,
    "getApproval": get_approval,
    "answerApproval": answer_approval,
}
