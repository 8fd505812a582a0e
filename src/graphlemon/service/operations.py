"""Installing, inspecting and removing a home's service."""

import sys
import time

from graphlemon.client.hub_client import HubClient, NoHub
from graphlemon.domain.errors import Unavailable
from graphlemon.domain.values import Json
from graphlemon.files import write_whole
from graphlemon.home import Home
from graphlemon.service.definition import Definition, name_for
from graphlemon.service.launchd import Launchd
from graphlemon.service.manager import Manager
from graphlemon.service.systemd import Systemd

_START_SECONDS = 60


def manager_for(home: Home) -> Manager:
    return (Launchd if sys.platform == "darwin" else Systemd)(name_for(home))


def install(home: Home, manager: Manager, definition: Definition) -> None:
    """Installing the same again disturbs nothing. A hub that the service did not start is left alone."""
    if absence := manager.absence():
        raise Unavailable(f"Nothing was installed. {absence}", code="NO_SERVICE_MANAGER")
    home.create()
    content = manager.render(definition)
    changed = not manager.file.is_file() or manager.file.read_bytes() != content
    if changed:
        manager.file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(manager.file, content, mode=0o644)  # launchd refuses a file that others may write.
    manager.enable()
    state = manager.state()
    if state == "running" and not changed:
        return
    if state != "stopped":
        manager.stop()
    if _hub_url(home):
        return
    logged = home.hub_log.stat().st_size if home.hub_log.exists() else 0
    manager.start()
    deadline = time.monotonic() + _START_SECONDS
    while not _hub_url(home) and time.monotonic() < deadline:
        if manager.state() == "failing":
            manager.stop()
            said = home.hub_log.read_bytes()[logged:][-2000:] if home.hub_log.exists() else b""
            raise Unavailable(
                f"The service is installed, but its hub did not start. {home.hub_log} ends:\n"
                f"{said.decode(errors='replace').strip()}\nMend that, then install it again."
            )
        time.sleep(0.2)


def uninstall(manager: Manager) -> bool:
    """False if there was none. The home stays as it is."""
    installed = manager.file.exists()
    if not manager.absence() and (installed or manager.state() != "stopped"):
        manager.stop()
    if installed:
        manager.remove()
    return installed


def status(home: Home, manager: Manager) -> Json:
    installed, absence, url = manager.file.is_file(), manager.absence(), _hub_url(home)
    state = "unknown" if absence else manager.state()
    advice = [absence]
    if installed and not absence:
        if state == "failing":
            advice.append(f"The hub keeps ending. {home.hub_log} says why.")
        if state != "running" and url:
            advice.append(
                "A hub that the service did not start holds this home. To hand over now: "
                "`graphlemon stop`, then `graphlemon service install` again."
            )
        elif state == "stopped":
            advice.append("It starts at the next login, or now if you install it again.")
        elif state == "running" and not url:
            advice.append(f"The hub does not answer yet. {home.hub_log} shows how far it is.")
        advice.append(manager.after_logout())
    return {
        "manager": manager.kind,
        "file": str(manager.file),
        "installed": installed,
        "state": state,
        "url": url,
        "log": str(home.hub_log),
        "advice": list(filter(None, advice)),
    }


def _hub_url(home: Home) -> str | None:
    try:
        return HubClient.connect(home, start=False).url
    except NoHub:
        return None
