"""``pug.profiles``."""

# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from pug_async.reads import _erasure
from pug_async.reads._blocking import BlockingReads, Reads, blocking, iterating
from pug_async.reads._identity import BY_EXTERNAL_ID, BY_ID, find_profile, latest_events
from pug_async.reads._listing import Listing
from pug_async.reads._pages import StreamedPages

if TYPE_CHECKING:
    from pug_async.encoding import Id
    from pug_async.reads import arguments as a
    from pug_proto.shared.profiles.v1 import profiles_pb2 as pb


class Profiles(Reads):
    """People and their traits.

    Each call takes its request's fields as keywords, or a whole request first. It waits for Pug,
    and retries passing faults, for ``timeout`` seconds, by default the client's. It raises
    ``RpcError`` if Pug fails, and ``TypeError`` or ``ValueError`` for a wrong argument.
    """

    async def get(
        self,
        id: Id | pb.GetRequest,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.ProfilesGet],
    ) -> pb.Profile:
        """Return the person with this profile id, alias or anonymous id, or raise ``not_found``."""
        reply = await self._reader.call(BY_ID, id, fields, timeout)
        return reply.profile

    async def get_by_external_id(
        self,
        external_id: Id | pb.GetByExternalIdRequest,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.ProfilesGetByExternalId],
    ) -> pb.Profile:
        """Return the person that ``identify`` gave this id, or raise ``not_found``."""
        reply = await self._reader.call(BY_EXTERNAL_ID, external_id, fields, timeout)
        return reply.profile

    def list(
        self,
        request: pb.ListRequest | None = None,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.ProfilesList],
    ) -> Listing[pb.Profile]:
        """Stream every matching profile, newest first, in flat memory.

        A broken stream is resumed with nobody repeated. The loop raises ``RpcError`` unless the
        list is whole. ``timeout`` covers the whole loop, and by default there is none.
        """
        return Listing(StreamedPages(self._reader, "profiles.list", request, fields, timeout))

    async def exists(self, id: Id, *, timeout: float | None = None) -> bool:
        """Say whether Pug holds a profile or an event under this id, of whatever sort it is."""
        deadline = self._reader.deadline(timeout)
        if await find_profile(self._reader, id, (BY_EXTERNAL_ID, BY_ID), deadline):
            return True
        return bool(await latest_events(self._reader, id, 1, deadline))

    async def delete(
        self, id: Id | pb.DeleteRequest, *, timeout: float | None = None
    ) -> pb.DeleteResponse:
        """Start erasing the person with this profile id, external id, alias or anonymous id.

        What this machine has queued for them is discarded first, even if the call then fails.
        Raises ``not_found`` if Pug knows no such person. It is safe to repeat.
        """
        return await _erasure.erase(
            self._reader, "profiles.delete", id, (BY_ID, BY_EXTERNAL_ID), timeout
        )

    async def delete_data_subject(
        self, external_id: Id | pb.DeleteDataSubjectRequest, *, timeout: float | None = None
    ) -> pb.DeleteDataSubjectResponse:
        """Start erasing by your own id, as ``delete`` does. An unknown person is no error."""
        return await _erasure.erase(
            self._reader, _erasure.BY_DATA_SUBJECT, external_id, (BY_EXTERNAL_ID,), timeout
        )

    async def get_deletion_request(
        self, request_id: Id | pb.GetDeletionRequestRequest, *, timeout: float | None = None
    ) -> pb.GetDeletionRequestResponse:
        """Return how far an erasure has come, or raise ``not_found``."""
        return await self._reader.call("profiles.get_deletion_request", request_id, {}, timeout)

    async def wait_for_deletion(
        self, request_id: Id, *, timeout: float = 600.0
    ) -> pb.GetDeletionRequestResponse:
        """Return once an erasure is complete.

        Raises ``aborted`` if it failed, and ``deadline_exceeded`` if it is still going on after
        ``timeout`` seconds. Giving up does not stop it.
        """
        return await _erasure.wait_for_deletion(self._reader, request_id, timeout)


class SyncProfiles(BlockingReads):
    """``Profiles`` without ``await``."""

    _of = Profiles
    get = blocking(Profiles.get)
    get_by_external_id = blocking(Profiles.get_by_external_id)
    list = iterating(Profiles.list)
    exists = blocking(Profiles.exists)
    delete = blocking(Profiles.delete)
    delete_data_subject = blocking(Profiles.delete_data_subject)
    get_deletion_request = blocking(Profiles.get_deletion_request)
    wait_for_deletion = blocking(Profiles.wait_for_deletion)
