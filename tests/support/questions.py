"""Answering the pages' questions through Django's test client."""

import html
import re

_FIELD = re.compile(r'<(?:input type="hidden"|button[^>]*?) name="(\w+)" value="([^"]*)"')


def yes_to(page):
    """What a browser would post from the page that asks."""
    fields = {name: html.unescape(value) for name, value in _FIELD.findall(page.text.partition("<main")[2])}
    assert "confirmed" in fields, page.text.partition("<main")[2]
    return fields


def confirm(browser, path, posted=None):
    """Be asked, and say yes. Returns the page that follows."""
    return browser.post(path, yes_to(browser.post(path, posted or {})), follow=True)


def form_of(page, action):
    """The hidden fields of the form that posts to this path."""
    form = page.text.partition(f'action="{action}')[2].partition("</form>")[0]
    assert form, f"No form posts to {action}."
    return {name: html.unescape(value) for name, value in _FIELD.findall(form)}


def told(page):
    return " ".join(map(str, page.context["messages"]))


def link(page, element_id):
    return html.unescape(re.search(f'id="{element_id}"[^>]*? href="([^"]*)"', page.text)[1])
