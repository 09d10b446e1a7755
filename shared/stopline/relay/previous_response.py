"""Finding the account that has a request's `previous_response_id`, if another replica relayed that response.

Each is asked for the response itself. Sending the request to each would not do: a server that stores
nothing may ignore the id, and answer with no history.
"""

import asyncio
import re
from collections.abc import Sequence
from itertools import compress

import aiohttp

from stopline.relay.choices import UpstreamChoice
from stopline.relay.inbound import Inbound
from stopline.relay.outbound import BROKEN, as_relayed

LOOKUP_SECONDS = 5.0
_SEARCHED_BYTES = 16 << 10  # a response begins with its id
_PLAIN_ID = re.compile(r"[\w=-]{1,1000}", re.ASCII)  # it goes into a path, beside a stored key


async def find_holders(
    session: aiohttp.ClientSession, inbound: Inbound, choices: Sequence[UpstreamChoice]
) -> list[UpstreamChoice]:
    id = inbound.fields.get("previous_response_id")
    if type(id) is not str or not _PLAIN_ID.fullmatch(id):
        return []
    held = await asyncio.gather(*(_holds(session, inbound, choice, id) for choice in choices))
    return list(compress(choices, held))


async def _holds(session: aiohttp.ClientSession, inbound: Inbound, choice: UpstreamChoice, id: str) -> bool:
    request = as_relayed(inbound, choice)
    path = f"{request.url.raw_path.rpartition('/responses')[0]}/responses/{id}"
    lookup = request._replace(url=request.url.with_path(path, encoded=True, keep_query=True), body=[])
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            async with await lookup.send(session, "GET", choice.upstream.proxy) as answer:
                start = await answer.content.readexactly(_SEARCHED_BYTES)
    except asyncio.IncompleteReadError as short:
        start = short.partial
    except BROKEN:
        return False
    return answer.status == 200 and b'"%b"' % id.encode() in start  # some servers give any GET a 200
