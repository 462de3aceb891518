"""The two classes that FLARE may load. All they do is carry bytes."""

import logging
import os
import threading
from collections import ChainMap, defaultdict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

import msgspec
from nvflare.apis.controller_spec import Task
from nvflare.apis.event_type import EventType
from nvflare.apis.executor import Executor
from nvflare.apis.fl_constant import ReturnCode
from nvflare.apis.fl_context import FLContext
from nvflare.apis.impl.controller import Controller
from nvflare.apis.shareable import Shareable, make_reply
from nvflare.apis.signal import Signal

from ringfence.consortium.checkpoints import Checkpoint
from ringfence.consortium.conductor import Conductor
from ringfence.consortium.flare_settings import KIT_VARIABLE, SITE_VARIABLE, TOPIC
from ringfence.consortium.kits import Kit
from ringfence.consortium.member import Member
from ringfence.consortium.messages import Reply
from ringfence.consortium.site import Site
from ringfence.errors import FederationError

_BUSY_AFTER = 1.5  # seconds, after which a bank says that it is still working
_REPLY_TIMEOUT = 5.0
_START_TIMEOUT = 120
_MOST_SENDERS = 32


class RingfenceController(Controller):
    def __init__(self, run: str) -> None:
        super().__init__()
        self._checkpoint = Checkpoint(Kit(Path(os.environ[KIT_VARIABLE])).runs / Path(run).name)

    def start_controller(self, fl_ctx: FLContext) -> None:
        pass

    def stop_controller(self, fl_ctx: FLContext) -> None:
        pass

    def control_flow(self, abort_signal: Signal, fl_ctx: FLContext) -> None:
        # One task waits until the banks' processes are up. Tasks are polled for, and cost seconds
        # each, so all else travels in aux messages.
        barrier = Task(name=TOPIC, data=Shareable(), timeout=_START_TIMEOUT)
        self.broadcast_and_wait(barrier, fl_ctx, min_responses=0, abort_signal=abort_signal)
        engine = fl_ctx.get_engine()

        def send(message: bytes, banks: list[str]) -> dict[str, object]:
            request = Shareable({TOPIC: message})
            replies = engine.send_aux_request(banks, TOPIC, request, _REPLY_TIMEOUT, fl_ctx, True)
            return {bank: reply.get(TOPIC) for bank, reply in (replies or {}).items()}

        def line(messages: Mapping[str, bytes]) -> dict[str, bytes]:
            if abort_signal.triggered:
                raise FederationError("The run was stopped.")
            # FLARE sends nothing at all if one of the targets is unknown to it.
            known = {client.name for client in engine.get_clients()}
            by_message = defaultdict(list)
            for bank in messages.keys() & known:
                by_message[messages[bank]].append(bank)
            # Its multicast of different messages fails in 2.9, so they go side by side instead.
            found = ChainMap(*senders.map(send, by_message, by_message.values()))
            return {bank: reply for bank, reply in found.items() if isinstance(reply, bytes)}

        with ThreadPoolExecutor(_MOST_SENDERS) as senders:
            Conductor(self._checkpoint, line).run()


class RingfenceExecutor(Executor):
    """It takes no arguments: the bank's own command says which kit and which file."""

    def __init__(self) -> None:
        super().__init__()
        site = Site.from_json(os.environ[SITE_VARIABLE])
        self._member = Member(site)
        self._worker = ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._latest: tuple[bytes, Future[Reply]] | None = None
        _log_at_the_bank(site.kit)

    def execute(
        self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal
    ) -> Shareable:
        fl_ctx.get_engine().register_aux_message_handler(TOPIC, self._receive)
        return make_reply(ReturnCode.OK)

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        if event_type == EventType.END_RUN:
            self._worker.submit(self._member.close)

    def _receive(self, topic: str, request: Shareable, fl_ctx: FLContext) -> Shareable:
        """A message that comes again waits on the work that the first one began."""
        envelope = request[TOPIC]
        with self._lock:
            if self._latest is None or self._latest[0] != envelope:
                self._latest = envelope, self._worker.submit(self._member.handle, envelope)
            work = self._latest[1]
        reply = work.result() if wait([work], _BUSY_AFTER).done else Reply()
        return Shareable({TOPIC: msgspec.msgpack.encode(reply)})


def _log_at_the_bank(kit: Kit) -> None:
    """Apart from FLARE's logs, which FLARE can be asked to send on."""
    logger = logging.getLogger("ringfence")
    logger.propagate = False
    logger.setLevel(logging.INFO)
    for handler in (logging.StreamHandler(), logging.FileHandler(kit.folder / "bank.log")):
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logger.addHandler(handler)
