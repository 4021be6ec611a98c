"""Each contender runs in a fresh process with one worker, against the same local Redis (no
persistence) or RabbitMQ (a durable quorum queue, persistent messages). A task is a no-op with a
small dict. pug-async has its defaults, so it records every status and result; on RabbitMQ the
default is no store, and a second row adds one in Redis. The peers acknowledge each task, keep no
results where that is their default, and have their logging off and up to 100 tasks at once. A drain
is timed from the first handler call to the last, on a queue that was filled beforehand. Latency is
from the call to `submit` until the handler starts in a worker in another process, on an idle queue.
The relay sends a backlog of the client's batches to the loopback sink, and is set beside the same
client sending straight to that sink. arq and saq need an older redis-py, so they take part only if
`OLD_REDIS_PYTHON` names the Python of an environment that has them. Behind a million waiting tasks,
the bulk submit passes 2^20 keys, where Redis doubles its tables. The rates on Redis are medians of
three runs in turns, and the rest are single runs.
"""
