"""The most that the service takes. `docs/service.md` lists these for users."""

HEAD_BYTES = 64 * 2**10  # of a request's line and headers, give or take two reads
BODY_BYTES = 256 * 2**10  # one payment, or any other small request
BATCH_BYTES = 4 * 2**20
BATCH_ROWS = 1000
FIELDS = 10_000  # of one payment: as many as a model's table may have columns
NAME_CHARACTERS = 200  # of an id, and of the account, counterparty and bank that search reads
QUEUE = 4096  # payments and other changes that wait for the store
STALL_SECONDS = 5.0  # while a write has taken longer than this, new work is refused
PAGE_ROWS = 200
BACKTEST_ROWS = 100_000
READERS = 64  # open WebSockets
READER_BACKLOG = 2048  # messages kept for each; older ones are dropped
