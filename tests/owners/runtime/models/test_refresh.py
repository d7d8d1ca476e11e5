"""Asking for every profile's listing anew."""

import json


async def test_a_profile_that_cannot_be_used_fails_alone(session, home):
    settings = json.loads((path := home / "settings.json").read_text())
    profiles = settings["providers"]["profiles"]
    profiles["orphan"] = profiles["test"] | {"account_id": "gone"}
    path.write_text(json.dumps(settings))
    reply = await session.api.request("POST", f"{session.path}/reload", {"target": "models"})
    orphan, sound = reply.json["models"]
    assert (orphan["state"], sound["state"]) == ("failed", "refreshed")
    assert "creche login" in orphan["failure"]["detail"]
