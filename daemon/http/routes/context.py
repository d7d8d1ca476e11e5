"""/sessions/{id}/context and /sessions/{id}/compaction"""

from daemon.http.call import Call, Daemon, Reply, Tokens
from owners.common import pages
from owners.common.identity import timestamp
from owners.common.refusal import invalid
from owners.common.shapes import Json
from owners.runtime.contexts import Section
from owners.session import views
from owners.session.reader import Context

_PAGING, _PLACE = ("after", "limit", "next"), ("snapshot_id", "section_id", "page")
_NOT_PREPARED = {"code": "not_prepared", "detail": "No request was prepared lately. Send an input."}


def _compaction(found: Context) -> Json:
    context, usage = found.prepared, found.usage
    window = context.window_tokens if context else None
    return {
        "status": "unknown",
        "strategy": found.strategy,
        "trigger_free_percent": round((1 - found.full_share) * 100),
        "input_limit_tokens": round(window * found.full_share) if window else None,
        "estimated_input_tokens": None,
        "provider_input_tokens": usage.prompt_tokens,
        "provider_cached_input_tokens": usage.cached_prompt_tokens,
        "before_items": None,
        "after_items": None,
        "source": None,
        "estimate_method": "Bytes, at the rate that the provider's last count showed",
    } | (context.compaction if context else {})


def _section(section: Section) -> Json:
    return {
        "id": section.id,
        "label": section.label,
        "kind": section.id,
        "source": None,
        "item_count": section.item_count,
        "utf8_bytes": sum(len(page.encode()) for page in section.pages),
        "page_count": len(section.pages),
        "preview": views.preview(section.pages[0], section.item_count),
    }


def _summary(found: Context) -> Json:
    target = context.target if (context := found.prepared) else None
    return {
        "state": "ready" if context else "pending",
        "reason": None if context else _NOT_PREPARED,
        "snapshot_id": context and context.id,
        "captured_at": timestamp(context.captured_at if context else None),
        "provider": target and target.provider,
        "model": target and target.model,
        "protocol": target.protocol if target and target.protocol != "anthropic" else None,
        "context_window_tokens": context and context.window_tokens,
        "compaction": _compaction(found),
        "sections": [_section(section) for section in found.sections],
    }


async def _section_page(daemon: Daemon, call: Call) -> Json:
    if not call.given.issuperset(_PLACE):
        raise invalid("view=section needs snapshot_id, section_id and page.")
    place = {name: call[name] for name in _PLACE}
    section = await daemon.reader.context_section(call["session_id"], **place)
    text = {"text": section.pages[call["page"]], "omitted": section.omitted}
    return place | text | {"page_count": len(section.pages)}


async def _request_page(daemon: Daemon, call: Call) -> Json:
    session_id, limit = call["session_id"], call["limit"]
    tokens = Tokens(daemon, "requests", session_id, call["after"], limit)
    after = tokens.redeem(call["next"], call["after"] or 0)
    found = await daemon.reader.requests(session_id, after, limit + 1)
    return pages.page(found, limit, views.request, lambda last: tokens.issue(last.sequence))


async def get_context(daemon: Daemon, call: Call) -> Reply:
    view = call["view"]
    call.refuse(*(() if view == "requests" else _PAGING), when=f"with view={view}")
    call.refuse(*(() if view == "section" else _PLACE), when=f"with view={view}")
    if view == "requests":
        return Reply(await _request_page(daemon, call))
    if view == "section":
        return Reply(await _section_page(daemon, call))
    return Reply(_summary(await daemon.reader.context(call["session_id"])))


async def compact_session(daemon: Daemon, call: Call) -> Reply:
    result = await daemon.sessions.compact(call["session_id"], call.body.get("strategy"))
    state = "failed" if result.failure else "compacted" if result.observation else "unchanged"
    return Reply(
        {
            "selection_applied": "strategy" in call.body,
            "effective_strategy": result.strategy,
            "state": state,
            "observation": result.observation,
            "failure": views.reason(result.failure),
        }
    )
