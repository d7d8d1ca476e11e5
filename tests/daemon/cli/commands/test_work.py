"""`creche work`"""


async def test_work_items_are_kept_for_the_current_folder(creche, api, session, elsewhere):
    item = await creche.json("work", "add", "Fix \x1b[2Jit", "--notes", "a\nb", "-s", session.id)
    part = await creche.json("work", "add", "A part", "--parent", item["id"])
    assert (item["session_id"], part["parent_id"]) == (session.id, item["id"])
    assert (await creche("work", "done", part["id"], "-C", str(elsewhere))).status == 1
    await creche("work", "done", part["id"])
    await creche("work", "edit", item["id"], "--status", "Blocked", "-s", "none")
    listed = await creche("work", "list")
    assert listed.out.split() == [item["id"], "blocked", "Fix", "\\x1b[2Jit", "a", "b"]
    assert "1 more" in listed.err
    assert (await creche("work", "remove", item["id"])).status == 1
    await creche("work", "remove", part["id"])
    assert [i["id"] for i in (await creche.json("work", "list", "--all"))["items"]] == [item["id"]]
