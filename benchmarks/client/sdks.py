"""An adapter for each SDK. ``track`` and ``identify`` are plain unless ``awaited`` is set."""

import asyncio

from benchmarks.harness import API_KEY

ROOMY = 2_000_000


class PugAsync:
    awaited = True

    def __init__(self, url, **options):
        import pug_async

        self.client = pug_async.Client(API_KEY, endpoint=url, **options)
        self.track, self.identify = self.client.track, self.client.identify

    async def flush(self):
        await self.client.flush()


class PugNowait(PugAsync):
    awaited = False

    def __init__(self, url, **options):
        super().__init__(url, **options)
        self.track, self.identify = self.client.track_nowait, self.client.identify_nowait


class Blocking:
    awaited = False

    async def flush(self):
        await asyncio.to_thread(self.client.flush)


class PugSync(Blocking):
    def __init__(self, url, **options):
        import pug_async

        self.client = pug_async.SyncClient(API_KEY, endpoint=url, **options)
        self.track, self.identify = self.client.track, self.client.identify


class PostHog(Blocking):
    name = "Posthog"

    def __init__(self, url, **options):
        import posthog

        self.client = getattr(posthog, self.name)("phc_key", url, max_queue_size=ROOMY, **options)

    def track(self, user, kind, properties):
        self.client.capture(kind, distinct_id=user, properties=properties)

    def identify(self, user, traits):
        self.client.set(distinct_id=user, properties=traits)

    async def flush(self):
        await asyncio.to_thread(self.client.flush, None)


class PostHogAsync(PostHog):
    name = "AsyncPosthog"

    async def flush(self):
        await self.client.flush(None)


class Segment(Blocking):
    def __init__(self, url):
        from segment.analytics import Client

        self.client = Client("key", host=url, max_queue_size=ROOMY)
        self.track, self.identify = self.client.track, self.client.identify


class Amplitude(Blocking):
    def __init__(self, url):
        import amplitude

        self.sdk = amplitude
        self.client = amplitude.Amplitude("key", amplitude.Config(server_url=f"{url}/2/httpapi"))

    def track(self, user, kind, properties):
        self.client.track(self.sdk.BaseEvent(kind, user_id=user, event_properties=properties))

    def identify(self, user, traits):
        self.client.track(self.sdk.IdentifyEvent(user_id=user, user_properties={"$set": traits}))


class Mixpanel(Blocking):
    def __init__(self, url):
        import mixpanel

        self.client = mixpanel.BufferedConsumer(
            events_url=f"{url}/track", people_url=f"{url}/engage"
        )
        front = mixpanel.Mixpanel("token", self.client)
        self.track, self.identify = front.track, front.people_set


OURS = {"pug-async": PugAsync, "track_nowait": PugNowait, "SyncClient": PugSync}
PEERS = {
    "PostHog async": PostHogAsync,
    "PostHog": PostHog,
    "Segment": Segment,
    "Amplitude": Amplitude,
    "Mixpanel": Mixpanel,
}
