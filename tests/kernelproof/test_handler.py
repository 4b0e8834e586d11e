"""What the WSGI handler does around the middleware."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections
from django.http import HttpResponse, StreamingHttpResponse
from django.test import RequestFactory

from catalog.db.lending import warmest_connection
from kernelproof.http.handler import Handler

pytestmark = [pytest.mark.embedded, pytest.mark.django_db]


def lent_to_a_new_thread():
    def borrow():
        own = connections["default"]
        with warmest_connection():
            lent = connections["default"]
            with lent.cursor() as cursor:
                assert cursor.execute("SELECT 1").fetchone() == (1,)
        assert connections["default"] is own
        return lent

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(borrow).result()


def test_threads_in_turn_share_a_connection_and_threads_at_once_do_not():
    first = lent_to_a_new_thread()
    assert lent_to_a_new_thread() is first
    with pytest.raises(KeyError), warmest_connection():
        assert connections["default"] is first
        assert lent_to_a_new_thread() is not first
        raise KeyError
    assert lent_to_a_new_thread() is first


def test_a_whole_answer_is_closed_and_a_stream_is_left_to_the_server(monkeypatch):
    whole, stream = HttpResponse(b"whole"), StreamingHttpResponse([b"a", b"b"])
    handler, environ = Handler(), RequestFactory().get("/").environ
    answers = iter([whole, stream])
    monkeypatch.setattr(handler, "get_response", lambda request: next(answers))
    assert handler(environ, lambda *_: None) == [b"whole"]
    assert handler(environ, lambda *_: None) is stream
    assert (whole.closed, stream.closed) == (True, False)
