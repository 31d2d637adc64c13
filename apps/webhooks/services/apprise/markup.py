"""Puts a message in the form that a service takes, so that users' text cannot become markup or a mention."""

import html
import re
from typing import Any

# Apprise sends these plain text, and they show it as Markdown.
_RENDER_TEXT = ("NotifyDiscord", "NotifyGuilded", "NotifyFluxer", "NotifyMattermost", "NotifyRevolt", "NotifyZulip")
_VERBATIM = ("NotifyEmail", "NotifyJSON", "NotifyXML", "NotifyForm", "NotifyPagerDuty")
_MARKDOWN = re.compile(r"[\\`*_~|\[\]<>#&]")
_MENTION = re.compile(r"(?<=@)(?=\S)|(?<=<)(?=\S)")
_ZERO_WIDTH_SPACE = "\u200b"
_LINK = "Open in Mulligan"


def render(plugin: Any, title: str, body: str, link: str) -> dict[str, Any]:
    """The arguments for the plugin's `notify`."""
    service, form = type(plugin).__name__, plugin.resolve_format("text")
    if service not in _VERBATIM:
        title, body = (_MENTION.sub(_ZERO_WIDTH_SPACE, text) for text in (title, body))
    if service == "NotifyPagerDuty":
        plugin.click = plugin.click or link
    if form == "html":
        body = "<br>\n".join([*map(html.escape, body.splitlines()), f'<a href="{html.escape(link)}">{_LINK}</a>'])
    elif form == "markdown":
        body = "\n\n".join([*map(_escape, body.splitlines()), f"[{_LINK}]({link})"])
    else:
        body = f"{_escape(body) if service in _RENDER_TEXT else body}\n{link}"
    if plugin.title_maxlen <= 0 and (form == "markdown" or service in _RENDER_TEXT):  # it becomes the first line
        title = _escape(title)
    return {"title": title, "body": body, "body_format": form}


def _escape(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)
