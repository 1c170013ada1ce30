"""A push to many sites: a few first, then the rest, and no further after a refusal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ampcast.bundle.archive import read_bundle
from ampcast.bundle.manifest import Manifest
from ampcast_deploy.control.delivery import Refused, Unanswered, deliver
from ampcast_deploy.control.options import Access
from ampcast_deploy.control.orders import load_shipment
from ampcast_deploy.fleet.each import for_each
from ampcast_deploy.fleet.health import LOOKS_AT_ONCE, Health, read_health
from ampcast_deploy.fleet.sites import Member
from ampcast_deploy.fleet.summary import Row
from ampcast_deploy.retrain.staging import BUNDLE

AT_ONCE = 8


def triage(name: str, manifest: Manifest, health: Health, now: datetime) -> Row:
    """A site that should get the bundle is `waiting` or `offline`. Any other state is its last."""
    row = partial(Row, site=name, model=manifest.id)
    control, absence = health.control, health.absence(now)
    if control and control.active == manifest.id:
        return row(state="active", is_repeat=True)
    if control and any(
        each.model == manifest.id and each.result in ("active", "withdrawn") for each in control.outcomes
    ):
        return row(state="skipped", detail="the site ran this model and has left it; `ampcast push` sends it anyway")
    if health.status and (until := health.status.trained_until) and until.timestamp() > manifest.trained_until_s:
        return row(state="skipped", detail="the site's model has later data; `ampcast push` sends this one anyway")
    return row(state="offline", detail=absence) if absence else row(state="waiting")


@dataclass(frozen=True)
class Rollout:
    out_dir: Path
    key: Ed25519PrivateKey
    access: Access
    _halts: list[str] = field(default_factory=list)

    def run(self, members: Sequence[Member], first: int, leave_for_offline: bool, now: datetime) -> Iterator[Row]:
        """Orders are left for offline sites last, and only once some site has shown that it takes such a model."""
        rows = {row.site: row for row in for_each(members, partial(self._triage, now), LOOKS_AT_ONCE)}
        online = [member for member in members if rows[member.name].state == "waiting"]
        offline = [member for member in members if rows[member.name].state == "offline" and leave_for_offline]
        is_proven = bool(online) or any(row.state == "active" for row in rows.values())
        sent = {member.name for member in (*online, *offline)}
        yield from (row for row in rows.values() if row.site not in sent)
        for row in for_each(online[:first], self._push, AT_ONCE):
            if row.state != "active":
                self._halts.append(f'"{row.site}", one of the first, did not take its model')
            yield row
        yield from for_each(online[first:], self._push, AT_ONCE)
        if not is_proven:
            self._halts.append("no site is online to go first")
        yield from for_each(offline, partial(self._push, wait=False), AT_ONCE)

    def _triage(self, now: datetime, member: Member) -> Row:
        path = self.out_dir / member.name / BUNDLE
        if not path.exists():
            return Row(site=member.name, state="skipped", detail=f"there is no {path}")
        load_shipment(path, member.site)
        return triage(member.name, read_bundle(path).manifest, read_health(member.site, self.access), now)

    def _push(self, member: Member, wait: bool = True) -> Row:
        if self._halts:
            return Row(site=member.name, state="halted", detail=f"not sent, since {self._halts[0]}")
        shipment = load_shipment(self.out_dir / member.name / BUNDLE, member.site)
        row = partial(Row, site=member.name, model=shipment.parcel.model)
        try:
            with self.access.session(member.site) as session:
                deliver(
                    session, member.site.site.id, self.key, shipment, wait_s=self.access.timeout_s if wait else None
                )
        except Refused as refusal:
            self._halts.append(f'"{member.name}" refused its model')
            return row(state="refused", detail=str(refusal))
        except Unanswered as silence:
            return row(state="unanswered", detail=str(silence))
        return row(state="active") if wait else row(state="waiting", detail="the order waits at the broker")
