"""What Prometheus reads at /metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ringfence.service.feed import Feed
from ringfence.service.journal import Journal
from ringfence.service.tally import ACTIONS

_SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.012, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self, journal: Journal, feed: Feed) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        decisions = Counter("ringfence_decisions", "New decisions.", ["action"], registry=registry)
        self.decisions = {action: decisions.labels(action) for action in ACTIONS}
        self.refusals = Counter(
            "ringfence_refusals", "Requests that were refused.", ["status"], registry=registry
        )
        self.seconds = Histogram(
            "ringfence_decision_seconds",
            "From a single payment's request to its answer.",
            buckets=_SECONDS,
            registry=registry,
        )
        state = journal.state
        for name, meaning, read in (
            ("queue", "Work that waits for the store.", lambda: journal.waiting),
            ("store_up", "1 if the last write succeeded.", lambda: not journal.failing),
            (
                "open_reviews",
                "Flagged decisions with no verdict.",
                lambda: state.tally.open_reviews,
            ),
            ("log_entries", "The length of the log.", lambda: state.head.seq),
            ("release", "The log entry of the present release.", lambda: state.release.seq),
            ("stream_readers", "Open WebSockets.", lambda: len(feed.readers)),
        ):
            Gauge(f"ringfence_{name}", meaning, registry=registry).set_function(read)
