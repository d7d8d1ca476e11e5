"""What tokens cost."""

from attrs import frozen

from owners.runtime.models.events import Tokens


@frozen
class Rates:
    """US dollars per million tokens. A cache rate that is None is the `input` one."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None

    @classmethod
    def if_known(
        cls, input: float | None, output: float | None, *cache: float | None
    ) -> "Rates | None":
        return None if input is None or output is None else cls(input, output, *cache)

    def cost_usd(self, tokens: Tokens) -> float | None:
        if tokens.prompt is None and tokens.completion is None:
            return None
        cached, written = tokens.cached_prompt or 0, tokens.cache_write or 0
        fresh = max((tokens.prompt or 0) - cached - written, 0)
        return (
            fresh * self.input
            + cached * (self.input if self.cached_input is None else self.cached_input)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + (tokens.completion or 0) * self.output  # reasoning is part of it
        ) / 1e6
