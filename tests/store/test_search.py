"""GET /search"""

from contextlib import closing

import pytest

from store import database
from store.tables import conversation, search
from store.tables.conversation import Entry


def store(home, session, *texts):
    with closing(database.open_writer(home / "creche.db")) as db:
        db.execute("BEGIN")
        for text in texts:
            conversation.append(db, session.id, None, [Entry("assistant", text)], 1)
        db.execute("COMMIT")


async def pages(api, query, **more):
    found = [await api.get("/search", query=query, **more)]
    while token := found[-1]["next"]:
        found.append(await api.get("/search", query=query, next=token, **more))
    return [[hit["excerpt"] for hit in page["items"]] for page in found]


async def test_a_conversation_is_found_newest_first_until_it_is_deleted(api, session, model):
    sent = await session.send("Why is the Café lexer failing?")
    await (await model.asked()).answer("The lexer fails\non tabs.")
    await session.settled(sent)
    answer, question = (await api.get("/search", query="failed LEXER"))["items"]
    assert (answer["kind"], answer["excerpt"]) == ("assistant", "The lexer fails on tabs.")
    read, first = await session.read(), (await session.entries())[0]
    assert question == {
        "session_id": session.id,
        "session_name": read["name"],
        "workspace": read["workspace"],
        "position": first["position"],
        "kind": "user",
        "excerpt": "Why is the Café lexer failing?",
        "created_at": first["created_at"],
    }
    assert await pages(api, "cafe") == [[question["excerpt"]]]
    assert await pages(api, '"lexer fails on"') == [[answer["excerpt"]]]
    assert await pages(api, '"fails lexer"') == await pages(api, session.id) == [[]]
    await session.delete()
    assert await pages(api, "lexer") == [[]]


async def test_no_query_is_read_as_the_syntax_of_the_index(api, session, home):
    store(home, session, "this or that", "this alone")
    for query in ("this OR", 'this "that', "(that*", "^that -this", "that\0", "_ that"):
        assert await pages(api, query) == [["this or that"]], query
    assert await pages(api, '*"') == await pages(api, "text: this") == [[]]
    for query in ("", "word " * 17):
        assert (await api.request("GET", "/search", query=query)).status == 400


async def test_pages_meet_and_each_examines_a_bounded_number_of_matches(
    api, session, home, elsewhere, monkeypatch
):
    other = await api.create(elsewhere)
    store(home, other, "pin a")
    store(home, session, "pin b", "pin c", "pin d")
    assert await pages(api, "pin", limit=2) == [["pin d", "pin c"], ["pin b", "pin a"]]
    monkeypatch.setattr(search, "MATCHES_EXAMINED_MAX", 2)
    assert await pages(api, "pin", workspace=str(elsewhere)) == [[], ["pin a"]]


@pytest.mark.parametrize("query", ["needle", "needles", '"sharp needle"'])
async def test_the_excerpt_of_a_long_entry_is_from_where_the_word_is(api, session, home, query):
    store(home, session, "hay " * 50_000 + "sharp needle " * 50_000)
    ((excerpt,),) = await pages(api, query)
    assert excerpt.startswith("…hay ") and "sharp needle" in excerpt[:60] and excerpt[-1] == "…"


async def test_a_larger_store_takes_no_more_steps_to_search(session, home):
    def steps():
        counted = []
        with closing(database.open_writer(home / "creche.db")) as db:
            db.set_progress_handler(lambda: counted.append(1), 1)
            assert len(search.find_everywhere(db, ["common"], None, None, 10)[0]) == 10
        return len(counted)

    store(home, session, *["a common word"] * 20)
    few = steps()
    store(home, session, *["a common word"] * 1000)
    assert steps() < 2 * few
