"""/sessions/{id}/context and /sessions/{id}/compaction"""

from daemon.http.call import Call, Daemon, Handler, Reply
from daemon.http.tokens import Tokens
from owners.common import pages
from owners.common.identity import timestamp
from owners.common.refusal import Refusal, invalid
from owners.common.shapes import Json
from owners.runtime.composition.features import STRATEGIES
from owners.runtime.contexts import PreparedContext, Section
from owners.session import views
from owners.session.actor.messages import Compact
from owners.session.records.change import require_session
from owners.session.turn.window import FULL_SHARE
from store.tables import requests
from store.tables.conversation import Session, Usage
from store.tables.requests import Numbered

POSITIONS_MAX = 200

_PAGING, _PLACE = ("after", "limit", "next"), ("snapshot_id", "section_id", "page")
_NOT_PREPARED = {"code": "not_prepared", "detail": "No request was prepared lately. Send an input."}


def _compaction(daemon: Daemon, session: Session, context: PreparedContext | None) -> Json:
    window = context.window_tokens if context else None
    # The provider's count belongs to this snapshot only once its request has been answered.
    usage = session.usage or Usage()
    if not (context and usage.prompt_weight == context.weight):
        usage = Usage()
    return {
        "status": "unknown",
        "strategy": daemon.runtime.composer.strategy(session),
        "trigger_free_percent": round((1 - FULL_SHARE) * 100),
        "input_limit_tokens": round(window * FULL_SHARE) if window else None,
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


async def _summary(daemon: Daemon, session: Session, context: PreparedContext | None) -> Json:
    target = context.target if context else None
    sections = await daemon.runtime.decode(context.sections) if context else []
    return {
        "state": "ready" if context else "pending",
        "reason": None if context else _NOT_PREPARED,
        "snapshot_id": context and context.id,
        "captured_at": timestamp(context.captured_at if context else None),
        "provider": target and target.provider,
        "model": target and target.model,
        "protocol": target.protocol if target and target.protocol != "anthropic" else None,
        "context_window_tokens": context and context.window_tokens,
        "compaction": _compaction(daemon, session, context),
        "sections": [_section(section) for section in sections],
    }


async def _section_page(daemon: Daemon, call: Call, context: PreparedContext | None) -> Json:
    if not call.given.issuperset(_PLACE):
        raise invalid("view=section needs snapshot_id, section_id and page.")
    if context is None or context.id != call["snapshot_id"]:
        raise Refusal(410, "context_changed", "That snapshot was replaced. Read the summary again.")
    for section in await daemon.runtime.decode(context.sections):
        if section.id == call["section_id"] and call["page"] < len(section.pages):
            place = {name: call[name] for name in _PLACE}
            text = {"text": section.pages[call["page"]], "omitted": section.omitted}
            return place | text | {"page_count": len(section.pages)}
    raise Refusal(404, "section_not_found", "The snapshot has no such section or page.")


def _tokens(observed: int | None, estimated: int | None = None) -> Json:
    source = "provider" if observed is not None else "estimate" if estimated is not None else None
    return {"estimated": estimated, "observed": observed, "source": source}


def _request(numbered: Numbered) -> Json:
    request = numbered.request
    seen, (first, last) = request.observed, request.positions
    return {
        "sequence": numbered.sequence,
        "kind": request.kind,
        "provider": request.provider,
        "provider_profile": request.profile,
        "account_id": request.account_id,
        "model": request.model,
        "run_id": request.run_id,
        "started_at": timestamp(request.started_at),
        "ended_at": timestamp(request.ended_at),
        "outcome": "failed" if request.failure else "completed",
        "http_status": request.http_status,
        "failure": views.reason(request.failure),
        "prompt_tokens": _tokens(seen.prompt, request.estimated.prompt),
        "completion_tokens": _tokens(seen.completion, request.estimated.completion),
        "cached_tokens": _tokens(seen.cached),
        "cache_creation_tokens": _tokens(seen.cache_write),
        "cache_write_5m_tokens": _tokens(None),
        "cache_write_1h_tokens": _tokens(None),
        "reasoning_tokens": _tokens(seen.reasoning),
        "cost_usd": request.cost_usd,
        "head_hash": request.head_hash,
        "input_count": request.input_count,
        "replaced_input_count": None,
        "projection_hash": None,
        "strategy": None,
        "cache_marks": request.cache_marks,
        "transcript_positions": list(range(first, last + 1)[-POSITIONS_MAX:]),
    }


async def _request_page(daemon: Daemon, call: Call) -> Json:
    session_id, limit = call["session_id"], call["limit"]
    tokens = Tokens(daemon, "requests", session_id, call["after"], limit)
    after = tokens.redeem(call["next"]) if call["next"] else call["after"] or 0
    found = await daemon.store.read(lambda db: requests.page(db, session_id, after, limit + 1))
    return pages.page(found, limit, _request, lambda last: tokens.issue(last.sequence))


async def get_context(daemon: Daemon, call: Call) -> Reply:
    view = call["view"]
    call.refuse(*(() if view == "requests" else _PAGING), when=f"with view={view}")
    call.refuse(*(() if view == "section" else _PLACE), when=f"with view={view}")
    session = await daemon.store.read(lambda db: require_session(db, call["session_id"]))
    context = daemon.runtime.contexts.latest(session.id)
    if view == "requests":
        return Reply(await _request_page(daemon, call))
    if view == "section":
        return Reply(await _section_page(daemon, call, context))
    return Reply(await _summary(daemon, session, context))


async def compact_session(daemon: Daemon, call: Call) -> Reply:
    if (strategy := call.body.get("strategy")) not in (None, *STRATEGIES):
        raise invalid(f"body.strategy must be one of: {', '.join(STRATEGIES)}.")
    result = await daemon.family.ask(call["session_id"], Compact(strategy))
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


HANDLERS: dict[str, Handler] = {"getContext": get_context, "compactSession": compact_session}
