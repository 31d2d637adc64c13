"""Pages that must not send a member where they cannot go."""

import re

import pytest

from tests.support.teams import browser_of, member


@pytest.mark.parametrize("path", ["/", "/jobs/", "/apps/"])
def test_a_member_of_no_team_is_told_so(api, path):
    member(api, "ana", default="viewer")
    assert "Ask an admin to add you" not in browser_of("ana").get(path).text
    api.patch("teams/ana/", {"members": []})
    assert "Ask an admin to add you" in browser_of("ana").get(path).text


@pytest.mark.parametrize("path", ["/policies/app:hello/", "/policies/queue:etl.daily/", "/queues/etl.daily/delete/"])
def test_every_link_opens(api, path):
    api.queue("etl.daily")
    member(api, "ana", **{"etl.daily": "operator"})
    browser = browser_of("ana")
    links = re.findall(r'<a [^>]*href="(/[^"]*)"', browser.get(path).text.partition("<main")[2])
    assert links
    assert [link for link in links if browser.get(link).status_code >= 400] == []
