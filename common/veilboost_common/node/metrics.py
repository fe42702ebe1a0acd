"""The Prometheus metrics. Their labels come from our own code, never from a caller."""

from prometheus_client import Counter, Gauge, Histogram

JOBS_RUNNING = Gauge("veilboost_jobs_running", "Jobs that are running or retrying.")
JOBS_QUEUED = Gauge("veilboost_jobs_queued", "Jobs that wait for room.")
JOBS_ENDED = Counter("veilboost_jobs_ended", "Jobs that have ended.", ["kind", "state"])
RETRIES = Counter("veilboost_retries", "Attempts that lost a partner or found it busy.")
TREES = Counter("veilboost_trees", "Trees checkpointed.")
PHASE_SECONDS = Counter("veilboost_phase_seconds", "Wall time of jobs.", ["phase"])
TRAFFIC = Counter("veilboost_traffic_bytes", "Bytes to and from partners.", ["phase"])
ONLINE_CALLS = Counter("veilboost_online_calls", "Online scores asked for.", ["status"])
ONLINE_SECONDS = Histogram("veilboost_online_seconds", "Wall time of online scores.")
CALLS_REFUSED = Counter("veilboost_calls_refused", "Calls by a certificate that may not make them.")
