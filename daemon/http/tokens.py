"""Page tokens: a place, signed together with the query that it is a place in."""

from typing import Any

import orjson
from itsdangerous import BadData, URLSafeSerializer

from daemon.http.call import Daemon
from owners.common.refusal import invalid


class Tokens:
    def __init__(self, daemon: Daemon, *query: object) -> None:
        self._serializer = URLSafeSerializer(daemon.claim.key, salt=orjson.dumps(query))

    def issue(self, place: object) -> str:
        return self._serializer.dumps(place)

    def redeem(self, token: str) -> Any:
        try:
            return self._serializer.loads(token)
        except BadData:
            raise invalid("This token is from another query. Repeat that one exactly.") from None
