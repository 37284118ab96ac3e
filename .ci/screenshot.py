"""Makes docs/jaeger.png: the checkout example's failure in Jaeger's UI, with the step that broke opened.

    pip install playwright
    cargo build --example checkout
    .ci/with-servers python3 .ci/screenshot.py target/debug/examples/checkout

It needs `chromium` and conda-forge's `jaeger-all-in-one` 1.31 on the PATH. Jaeger 2 as CI builds it has no UI, and 1.31
takes no OTLP. So Jaeger 2 stores the run and answers the page's queries, and 1.31 serves the page.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from playwright.sync_api import Route, sync_playwright

PICTURE = Path(__file__).resolve().parent.parent / "docs" / "jaeger.png"
ORDER = {"cart_id": 1, "promo": "FREE100", "email": "customer@example.com", "card_number": "4242424242424242"}
LISTENERS = [
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
    "query.http-server.host-port",
]


def fetch(request: str | Request) -> bytes:
    with build_opener(ProxyHandler({})).open(request, timeout=10) as response:
        return bytes(response.read())


def eventually(attempt: Callable[[], str]) -> str:
    for _ in range(150):
        try:
            return attempt()
        except (URLError, IndexError):
            time.sleep(0.2)
    return attempt()


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def running(command: list[str], variables: dict[str, str]) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def record_failure(checkout: str, otlp: str, query: str) -> str:
    """Has the checkout example fail once, and gives the id of the trace."""
    began = time.time_ns() // 1000
    variables = {"OTEL_SERVICE_NAME": "checkout", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{otlp}/v1/traces"}
    with running([checkout, "serve", "--port", "0"], variables) as shop:
        assert shop.stdout
        url = shop.stdout.readline().split()[-1]
        try:
            fetch(Request(f"{url}/checkout", json.dumps(ORDER).encode(), {"content-type": "application/json"}))
        except HTTPError as error:
            if error.code != 502:
                raise
    search = urlencode({"service": "checkout", "start": began, "tags": json.dumps({"replay.outcome": "failure"})})
    return eventually(lambda: str(json.loads(fetch(f"{query}/api/traces?{search}"))["data"][0]["traceID"]))


@contextmanager
def jaeger_ui() -> Iterator[str]:
    addresses = {listener: free_address() for listener in LISTENERS}
    addresses["reporter.grpc.host-port"] = addresses["collector.grpc-server.host-port"]
    flags = [f"--{name}={address}" for name, address in addresses.items()]
    # Without the variable, it sends traces of itself to a default address.
    with running(["jaeger-all-in-one", "--log-level=error", *flags], {"JAEGER_DISABLED": "true"}):
        url = f"http://{addresses['query.http-server.host-port']}"
        eventually(lambda: fetch(url).decode())
        yield url


def photograph(ui: str, query: str, trace: str) -> None:
    def answer(route: Route) -> None:
        url = route.request.url
        if url.startswith(f"{ui}/api/"):
            route.fulfill(body=fetch(query + url.removeprefix(ui)), content_type="application/json")
        elif url.startswith(f"{ui}/"):
            route.continue_()
        else:
            route.abort()

    chromium = shutil.which("chromium") or sys.exit("chromium is not on the PATH")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        page = browser.new_page(viewport={"width": 1180, "height": 850}, device_scale_factor=1.5, timezone_id="UTC")
        page.route("**/*", answer)
        page.goto(f"{ui}/trace/{trace}")
        # These icons are in a font on another host, and would be drawn as empty boxes.
        page.add_style_tag(content=".anticon { visibility: hidden }")
        page.locator(".span-name", has_text="charge_card").last.click()
        page.locator(".AccordianKeyValues--header", has_text="Tags").click()
        page.get_by_text("the amount must be positive").first.wait_for()
        page.mouse.move(0, 0)
        page.screenshot(path=PICTURE, animations="disabled")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    otlp, query = os.environ["TOWER_REPLAY_JAEGER_OTLP_HTTP"], os.environ["TOWER_REPLAY_JAEGER_QUERY"]
    trace = record_failure(sys.argv[1], otlp, query)
    with jaeger_ui() as ui:
        photograph(ui, query, trace)
    print(PICTURE)


if __name__ == "__main__":
    main()
