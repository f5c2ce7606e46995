"""Makes the manual's pictures from a running demo: .venv/bin/python .ci/screenshots.py ADDRESS PASSWORD"""

import argparse
import shutil
import subprocess
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import Page, sync_playwright

CHECKOUT = Path(__file__).resolve().parents[1]
WIDTH, HEIGHT = 1360, 860
STUDY = "Simulated AML study"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", help="as `./run demo` prints it")
    parser.add_argument("password", help="of admin")
    given = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=given.address, viewport={"width": WIDTH, "height": HEIGHT})
        page.set_default_timeout(120_000)
        page.goto("/admin/login/?next=/admin/")
        page.fill("[name=username]", "admin")
        page.fill("[name=password]", given.password)
        with page.expect_navigation():
            page.press("[name=password]", "Enter")
        photograph_results(page)
        photograph_preview(page)


def photograph_results(page: Page) -> None:
    open_row(page, "/admin/cohorts/cohort/", STUDY)
    save(page, "cohort")

    for kind, name in {"cross_validate": "result", "train": "training"}.items():
        open_row(page, f"/admin/jobs/job/?kind={kind}")
        save(page, name)

    open_row(page, "/admin/jobs/job/?kind=bayes_abc")
    page.get_by_role("heading", name="Subgroups", exact=True).evaluate("heading => heading.scrollIntoView()")
    save(page, "subgroups")

    open_row(page, "/admin/jobs/job/?kind=find_populations")
    page.wait_for_selector("#explorer-maps canvas")
    save(page, "explorer")

    open_row(page, "/admin/jobs/job/?kind=residual_disease")
    page.locator(".cp-table a").first.click()
    save(page, "course")

    page.goto("/admin/cases/case/")
    save(page, "worklist", height=620)
    page.locator("#result_list tbody tr", has_text="aml").locator("a").first.click()
    save(page, "case")


def photograph_preview(page: Page) -> None:
    """The demo's imports are all committed, so this makes one more, and discards it."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "marrows")
        subprocess.run([CHECKOUT / "run", "simulate_flow", folder, "--patients=40", "--events=1000"], check=True)
        page.goto("/admin/imports/import/add/")
        page.fill("#cohort_name", "Marrows")
        page.get_by_label("Data folder").set_input_files(folder)
        page.get_by_role("button", name="Upload and preview").click()
        page.wait_for_selector("[data-commit]")
    save(page, "preview")
    page.get_by_text("Discard…").click()
    with page.expect_navigation():
        page.get_by_role("button", name="Discard this import").click()


def open_row(page: Page, address: str, text: str = "") -> None:
    page.goto(address)
    page.locator("#result_list tbody tr", has_text=text).locator("a").last.click()


def save(page: Page, name: str, height: int = HEIGHT) -> None:
    page.wait_for_load_state("networkidle")
    page.mouse.move(0, 0)
    picture = Image.open(BytesIO(page.screenshot())).convert("RGB").crop((0, 0, WIDTH, height))
    small = picture.quantize(128, Image.Quantize.FASTOCTREE)  # a third of the bytes of full colour
    small.save(CHECKOUT / "docs/images" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
