"""The way of a pending connection through a browser: link, callback, confirmation."""

from collections.abc import Mapping

from sqlalchemy import select

from hotplug import wire
from hotplug.errors import Conflict, Forbidden, Gone, NotFound
from hotplug.store import connections, outbox
from hotplug.store.database import Tx
from hotplug.store.tables import Connection
from hotplug.store.vault import fingerprint, same

_CONSENT_SECONDS = 30 * 60


def open_once(tx: Tx, id: str, browser: str) -> Connection:
    """Spend the link, and bind what follows to the browser that holds the secret `browser`."""
    connection = connections.lock_row(tx, id)
    if connection and not connection.browser_hash and connection.link_expires_at <= tx.now:
        raise Gone("link_expired", "This link has expired. Ask for a new one")
    if connection is None or connection.status != "pending" or connection.browser_hash:
        raise _used()
    connection.browser_hash = fingerprint(browser)
    connection.link_expires_at = tx.now + _CONSENT_SECONDS
    return connection


def expect(tx: Tx, id: str, state: str, account: str | None = None, auth_config: str | None = None) -> None:
    """Note the value by which the provider's callback names this connection."""
    connection = connections.lock_row(tx, id)
    if connection is None or connection.status != "pending":
        raise _used()
    connection.state_hash, connection.account, connection.auth_config = fingerprint(state), account, auth_config
    if account:
        event = wire.ConnectionEvent(kind="connect", connection=id, toolkit=connection.toolkit, pending=True)
        outbox.announce(tx, event)


def awaited(tx: Tx, id: str) -> Connection | None:
    """The connection, while its link lives and it waits for the provider's word."""
    connection = connections.get(tx, id)
    if connection is None or connection.status != "pending" or connection.link_expires_at <= tx.now:
        return None
    return connection if connection.confirmed or not connection.returned else None


def opened_by(tx: Tx, browsers: Mapping[str, str]) -> list[Connection]:
    """The links with an account that this browser has yet to finish: pending ones first, then the newest."""
    query = select(Connection).where(Connection.id.in_(browsers), Connection.account.is_not(None), ~Connection.returned)
    opened = [c for c in tx.scalars(query) if same(fingerprint(browsers[c.id]), c.browser_hash or "")]
    return sorted(opened, key=lambda connection: (connection.status != "pending", -connection.link_expires_at))


def vouch(tx: Tx, id: str) -> None:
    if connection := connections.lock_row(tx, id):
        connection.confirmed = True


def by_state(tx: Tx, state: str) -> Connection:
    connection = tx.scalar(select(Connection).where(Connection.state_hash == fingerprint(state)))
    if connection is None:
        raise NotFound("unknown_state", "This callback belongs to no authorisation that was started here")
    return connection


def check_browser(connection: Connection, browser: str | None) -> None:
    if not same(fingerprint(browser or ""), connection.browser_hash or ""):
        raise Forbidden("wrong_browser", "Finish connecting in the browser that opened the link")


def check_unfinished(connection: Connection) -> None:
    if connection.status != "pending" or connection.confirm_hash:
        raise _replayed()


def check_not_returned(connection: Connection) -> None:
    """For an account that is polled, whose connection may be settled before its browser is back."""
    if connection.returned or connection.status == "revoked":
        raise _replayed()


def authorised(tx: Tx, id: str, *, token: str | None, renew_at: float | None, confirm_code: str | None) -> bool:
    """The provider has said yes. Returns False if the connection was withdrawn meanwhile."""
    locked = connections.lock(tx, id)
    if locked is None or locked.connection.status in ("revoked", "failed"):
        connections.discard(tx, id)
        return False
    connection = locked.connection
    (check_not_returned if connection.account else check_unfinished)(connection)
    connection.token, connection.renew_at, connection.returned = token, renew_at, True
    if confirm_code:
        connection.confirm_hash = fingerprint(confirm_code)
        return True
    return connection.status == "active" or connections.activate(tx, id)


def confirm(tx: Tx, id: str, user: str, code: str) -> Connection | None:
    """Activate the connection if `user` asked for it. If someone else did, the link was forwarded: fail it."""
    locked = connections.lock(tx, id)
    if locked is None:
        return None
    connection = locked.connection
    genuine = same(fingerprint(code), connection.confirm_hash or "")
    if connection.user_id != user:
        if genuine:
            connections.fail(tx, id, "wrong_user", "Someone other than the user who asked for the link opened it")
        return None
    if not genuine:
        raise Forbidden("wrong_code", "This is not the code that was passed to confirm_url for this connection")
    if connection.status != "active" and not connections.activate(tx, id):
        raise connections.not_active()
    return connection


def lapsed(tx: Tx, limit: int) -> list[str]:
    pending = select(Connection.id).where(Connection.status == "pending", Connection.link_expires_at <= tx.now)
    return list(tx.scalars(pending.limit(limit)))


def _replayed() -> Conflict:
    return Conflict("callback_replayed", "This authorisation has already been completed or withdrawn")


def _used() -> Gone:
    return Gone("link_used", "This link has been used or withdrawn. Ask for a new one")
