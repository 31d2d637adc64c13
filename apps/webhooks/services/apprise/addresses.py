"""Apprise's URLs. They hold secrets, so no error quotes one, or repeats what Apprise says of it."""

import logging
import re
import socket
from contextlib import suppress
from typing import Any

import httpx

from apps.common.addresses import check_address
from controlplane.core.parsing.errors import BadValue, quote, suggest

# These act on the server itself: its desktop, devices, system log or files.
_LOCAL_SCHEMES = (
    *("blink1", "cups", "cupss", "dbus", "gio", "glib", "gnome", "kde", "macosx", "qt"),
    *("syslog", "vapid", "windows"),
)
_FILE_OPTION = re.compile(r"keyfile|subfile|pgp.*")
# Their own URLs, as their pages hand them out. They would refuse a webhook's JSON.
_NATIVE_HOSTS = re.compile(
    r"hooks\.slack(-gov)?\.com|discord(app)?\.com|chat\.googleapis\.com|.+\.logic\.azure\.com|.+\.api\.powerplatform\.com"
)
_GUIDE = "https://github.com/caronc/apprise"


def is_for_apprise(url: str) -> bool:
    if not url.lower().startswith(("http://", "https://")):
        return True
    with suppress(httpx.InvalidURL, ValueError):
        return bool(_NATIVE_HOSTS.fullmatch(httpx.URL(url).host))
    return False


def load(url: str, incident: str = "") -> Any:
    """Apprise's plugin for this URL, if it may be used. Importing Apprise takes a second, so it is put off."""
    import apprise
    from apprise.plugins import N_MGR, url_to_dict

    logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)  # it logs the URLs that it cannot use
    if not (found := re.match(r"([A-Za-z0-9]{1,32})://", url)):
        raise BadValue("This is not an address. Give one such as https://HOST/PATH, mailtos://... or slack://....")
    if (scheme := found[1].lower()) in _LOCAL_SCHEMES:
        raise BadValue(f"{scheme}:// acts on the server itself. Give a service that is reached over the network.")
    if scheme not in N_MGR and scheme not in ("http", "https"):
        raise BadValue(f"There is no service {quote(scheme)}.{suggest(scheme, N_MGR.schemas())} See {_GUIDE}.")
    unusable = f"Apprise cannot use this {scheme}:// address. Compare it with the service's examples at {_GUIDE}."
    try:
        options = url_to_dict(url)
        service = N_MGR[options["schema"]]
    except Exception:
        raise BadValue(unusable) from None
    _refuse_files(service, options)
    if not service.enabled:
        raise BadValue(f"{service.service_name} needs a Python package that the server lacks. See {_GUIDE}.")
    if incident:
        _name_incident(service, options, incident)
    asset = apprise.AppriseAsset(
        app_id="Mulligan",
        app_desc="Mulligan",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        pgp_autogen=False,
        pem_autogen=False,
    )
    if (plugin := apprise.Apprise.instantiate(options | {"redirect": False}, asset)) is None:
        raise BadValue(unusable)
    return plugin


def _refuse_files(service: Any, options: dict[str, Any]) -> None:
    """For some services a `template` is a file, and for others the name of one that the service keeps."""
    is_path = "Path" in str(service.template_args.get("template", {}).get("name"))
    for name in options.get("qsd", ()):
        if _FILE_OPTION.fullmatch(name) or (name == "template" and is_path):
            raise BadValue(f"The option {quote(name)} reads a file on the server. Leave it out.")


def _name_incident(service: Any, options: dict[str, Any], incident: str) -> None:
    """So that a later message of the type `success` resolves it. What the URL sets itself is kept."""
    for name in ("dedup", "entity_id"):
        if name in service.template_args:
            options[name] = options.get(name) or f"mulligan-{incident}"
            options["action"] = options.get("action") or "map"


def check(url: str) -> str:
    """Returns the service in words. A host's name is checked only when something is sent, as for a webhook."""
    plugin = load(url)
    for host in filter(None, (plugin.host, getattr(plugin, "smtp_host", None))):
        with suppress(OSError, UnicodeError):
            for info in socket.getaddrinfo(host.strip("[]").partition("%")[0], None, flags=socket.AI_NUMERICHOST):
                check_address(str(info[4][0]))
    if not hasattr(plugin, "smtp_host"):
        return str(plugin.service_name)
    if not plugin.targets:
        raise BadValue("It has no valid recipient. Add one, as in ?to=ops@example.com.")
    return f"{plugin.service_name} to {', '.join(address for _, address in plugin.targets)}"[:300]
