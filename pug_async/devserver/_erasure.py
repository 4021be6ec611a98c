"""Delete, DeleteDataSubject and GetDeletionRequest.

The reply to a request says ``PENDING``, as Pug's does, but the person has gone by then.
"""

import secrets
from sqlite3 import Connection
from typing import Any

from pug_async._support.sqlite import transaction
from pug_async.devserver._database import now
from pug_async.devserver._profiles import not_found
from pug_async.devserver._record import Record
from pug_async.devserver._sql import Sql
from pug_async.devserver._store import IDS_OF_PERSON, erase, owner
from pug_async.devserver._values import stamp
from pug_async.errors import Code, RpcError
from pug_proto.shared.profiles.v1 import profiles_pb2 as pb


def delete(record: Record, db: Connection, request: Any, _public: bool) -> Any:
    """Erase whoever has an id, or raise ``not_found``."""
    if (person := owner(db, request.id)) is None:
        raise not_found()
    return pb.DeleteResponse(**_erase(record, db, person, None))


def delete_data_subject(record: Record, db: Connection, request: Any, _public: bool) -> Any:
    """Erase whoever was identified or tracked under an id. An alias or profile id names nobody."""
    given = request.external_id
    found = db.execute(
        "SELECT id FROM people WHERE external_id = :id OR (id = :id AND external_id IS NULL)",
        {"id": given},
    ).fetchone()
    return pb.DeleteDataSubjectResponse(**_erase(record, db, found and found[0], given))


def _erase(
    record: Record, db: Connection, person: str | None, external_id: str | None
) -> dict[str, Any]:
    request_id = secrets.token_hex(10)
    with transaction(db):
        ids = {each for (each,) in db.execute(IDS_OF_PERSON, {"person": person})}
        if external_id and owner(db, external_id) is None:
            ids.add(external_id)  # Refused items may be all that is stored under it.
        profile = db.execute(
            "SELECT external_id, id FROM people WHERE id = ? AND external_id NOT NULL", (person,)
        ).fetchone()
        db.execute(
            "INSERT INTO erasures VALUES (?, ?, ?, ?, ?)",
            (request_id, *(profile or (external_id, None)), erase(db, ids, person), now()),
        )
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The log still holds the erased rows.
    record.forget(ids)
    return {"request_id": request_id, "status": pb.COMPLIANCE_REQUEST_STATUS_PENDING}


def get_deletion_request(sql: Sql, request: Any) -> Any:
    """Return how an erasure went."""
    rows = sql.rows(f"SELECT * FROM erasures WHERE request_id = {sql.bind(request.request_id)}")
    if not rows:
        raise RpcError(Code.NOT_FOUND, "deletion request not found")
    request_id, external_id, profile_id, events, time = rows[0]
    return pb.GetDeletionRequestResponse(
        request_id=request_id,
        external_id=external_id,
        profile_id=profile_id,
        status=pb.COMPLIANCE_REQUEST_STATUS_COMPLETED,
        events_identified=events,
        requested_at=stamp(time),
        completed_at=stamp(time),
    )
