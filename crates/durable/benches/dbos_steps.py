"""The `steps` benchmark of durable.rs, with DBOS Transact.

    pip install dbos
    .ci/with-postgres python crates/durable/benches/dbos_steps.py

Both commit each step with the server's own durability settings. This tries
DBOS on threads and on asyncio, so that the better can be compared.
"""

import asyncio
import os
import statistics
import time
from collections.abc import Awaitable, Callable

from dbos import DBOS

ROUNDS = 3


@DBOS.step()
def step(number: int) -> str:
    return "x" * 250


@DBOS.workflow()
def one_by_one(steps: int) -> None:
    for number in range(steps):
        step(number)


@DBOS.step()
async def async_step(number: int) -> str:
    return "x" * 250


@DBOS.workflow()
async def async_one_by_one(steps: int) -> None:
    for number in range(steps):
        await async_step(number)


async def on_threads(runs: int, steps: int) -> None:
    def start_and_wait() -> None:
        for handle in [DBOS.start_workflow(one_by_one, steps) for _ in range(runs)]:
            handle.get_result()

    await asyncio.to_thread(start_and_wait)


async def on_asyncio(runs: int, steps: int) -> None:
    await asyncio.gather(*(async_one_by_one(steps) for _ in range(runs)))


async def median_rate(work: Callable[[int, int], Awaitable[None]], runs: int, steps: int) -> float:
    rates = []
    for _ in range(1 + ROUNDS):
        began = time.perf_counter()
        await work(runs, steps)
        rates.append(runs * steps / (time.perf_counter() - began))
    # The first round only warms up.
    return statistics.median(rates[1:])


async def main() -> None:
    url = os.environ["TOWER_REPLAY_POSTGRES"].replace("postgres://", "postgresql://", 1)
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR", "enable_otlp": False})
    DBOS.launch()
    for runs, steps in [(1, 1000), (100, 50)]:
        for work in [on_threads, on_asyncio]:
            rate = await median_rate(work, runs, steps)
            print(f"{runs:>3} at once, {steps:>4} steps each: {rate:>6.0f} steps/s {work.__name__}", flush=True)
    DBOS.destroy()


if __name__ == "__main__":
    asyncio.run(main())
