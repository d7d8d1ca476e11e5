"""/policy, /sessions/{id}/policy and /approvals"""

from functools import partial

import attrs

from daemon.http.call import Call, Daemon, Reply, paging
from owners.common import pages
from owners.session import views
from owners.session.records import policy
from owners.settings.groups import Snapshot
from owners.settings.handle import PatchSettings

LISTED_ARGUMENTS_CHARS_MAX = 16 * 1024


def _daemons(settings: Snapshot) -> Reply:
    return Reply(settings.public("policy"), headers={"ETag": f'"{settings.revision("policy")}"'})


async def get_policy(daemon: Daemon, call: Call) -> Reply:
    return _daemons(await daemon.settings.read())


async def patch_policy(daemon: Daemon, call: Call) -> Reply:
    patch = PatchSettings("policy", call.body, revision=call["If-Match"].strip('"'))
    return _daemons((await daemon.runtime.change_settings(patch)).settings)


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
    own, effective = line[-1], effective | policy.sandbox(line, default)
    view = {"approvals": own.approvals, "budget": own.budget, **own.sandbox, "effective": effective}
    return Reply(view, headers={"ETag": policy.etag(line)})


async def get_session_policy(daemon: Daemon, call: Call) -> Reply:
    return _sessions(daemon, await daemon.reader.policy(call["session_id"]))


async def patch_session_policy(daemon: Daemon, call: Call) -> Reply:
    line = await daemon.family.edit_policy(call["session_id"], call["If-Match"], call.body)
    return _sessions(daemon, line)


async def list_approvals(daemon: Daemon, call: Call) -> Reply:
    (tokens, after), limit = paging(daemon, call, "approvals", ""), call["limit"]
    found = await daemon.reader.approvals(
        call["session_id"], call["family_id"], after, limit + 1, call["state"] == "pending"
    )
    view = partial(views.approval, arguments_chars_max=LISTED_ARGUMENTS_CHARS_MAX)
    return Reply(pages.page(found, limit, view, lambda last: tokens.issue(last.id)))


async def get_approval(daemon: Daemon, call: Call) -> Reply:
    return Reply(views.approval(await daemon.reader.approval(call["approval_id"])))


async def answer_approval(daemon: Daemon, call: Call) -> Reply:
    is_approved, note = call.body["decision"] == "approve", call.body.get("note")
    answer = daemon.family.answer(
        call["approval_id"], "approved" if is_approved else "denied", note
    )
    return Reply(views.approval(await answer))
