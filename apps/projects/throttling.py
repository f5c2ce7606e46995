"""One allowance of requests a minute for each user, counted in Redis across all web processes."""

import time
from functools import cache
from typing import TYPE_CHECKING

from django.conf import settings
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

if TYPE_CHECKING:
    from redis import Redis
    from rest_framework.views import APIView


def over_allowance(user_id: int) -> bool:
    from redis import RedisError

    key = f"requests:{user_id}:{_minute()}"
    try:
        together = _redis(settings.REDIS_URL).pipeline()
        together.incr(key)
        together.expire(key, 120)
        count, _ = together.execute()
    except RedisError:  # the site stays up while Redis restarts
        return False
    return count > settings.REQUESTS_PER_MINUTE


class UserThrottle(BaseThrottle):
    def allow_request(self, request: Request, view: "APIView") -> bool:
        return not (request.user.is_authenticated and over_allowance(request.user.pk))

    def wait(self) -> float:
        return 60 - time.time() % 60


def _minute() -> int:
    return int(time.time() // 60)


@cache
def _redis(url: str) -> "Redis":
    from redis import ConnectionPool, Redis

    # First requests may each make a client, and only one is cached. A client that owned its pool would close it
    # when collected, under the request that is still using it.
    pool = ConnectionPool.from_url(url.replace("redis+socket://", "unix://"), socket_timeout=1, retry=None)
    return Redis(connection_pool=pool)
